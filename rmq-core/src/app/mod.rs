//! `App`: collects state, listeners, jobs and topology, then starts them.

mod blueprint;
mod brokers;
#[cfg(feature = "database")]
mod database;
mod describe;
pub(crate) mod discovery;
mod register;
mod run;
mod running;
#[cfg(feature = "http")]
mod serve;
mod start;
mod summary;

use std::panic::Location;
use std::sync::Arc;

pub(crate) use blueprint::Blueprint;
pub use discovery::Components;
pub use register::Register;
pub use running::RunningApp;

use crate::config::Sources;
use crate::contract::{Declaration, Place, Sends};
use crate::error::Error;
use crate::handler::{Interceptor, States};
use crate::listener::Listener;
use crate::message::{Converter, Converters};
use crate::schedule::Job;
use crate::service::Upkeep;
use crate::template::SendInterceptor;

/// A service: its state, listeners, jobs and topology.
///
/// ```no_run
/// use rmq_core::prelude::*;
///
/// #[listener(queue = "q.greetings")]
/// async fn greet(name: String) {
///     println!("hello, {name}");
/// }
///
/// #[tokio::main]
/// async fn main() -> Result<(), rmq_core::Error> {
///     App::new().register(greet).run().await
/// }
/// ```
#[derive(Default)]
#[must_use = "an App does nothing until it is run or started"]
pub struct App {
    states: States,
    listeners: Vec<Listener>,
    jobs: Vec<Job>,
    declarations: Vec<(Declaration, Place)>,
    sends: Vec<Sends>,
    /// The annotated functions that are in, so that none gets in twice.
    discovered: Vec<std::any::TypeId>,
    interceptors: Vec<Arc<dyn Interceptor>>,
    send_interceptors: Vec<Arc<dyn SendInterceptor>>,
    converters: Converters,
    database: Option<Arc<dyn Upkeep>>,
    pub(crate) brokers: Vec<App>,
    pub(crate) sources: Sources,
    mistakes: Vec<String>,
}

impl App {
    /// An application with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shares a value as `State<T>`, or as the instance of a `#[component]`. It replaces an
    /// earlier one of its type. An `Arc<T>` serves as `T`, if you keep a handle on it yourself.
    pub fn state<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.states.insert(value);
        self
    }

    /// Adds an annotated function by name, `components!()`, [`sends!`](crate::sends), or a [`Listener`],
    /// [`Job`], [`Queue`](crate::Queue), [`Exchange`](crate::Exchange) or [`Binding`](crate::Binding).
    #[track_caller]
    pub fn register<M>(mut self, item: impl Register<M>) -> Self {
        item.add_to(&mut self, Location::caller());
        self
    }

    /// Sets a configuration key, over files and the environment.
    pub fn set(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.sources.overrides.push((key.into(), value.to_string()));
        self
    }

    /// Sets a configuration key, unless a file or the environment does.
    pub fn set_default(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.sources.defaults.push((key.into(), value.to_string()));
        self
    }

    /// Adds a source of configuration, such as a secret store: any [`figment::Provider`]. It wins
    /// over files and earlier providers, but not over the environment. Its text is taken as written.
    ///
    /// ```
    /// use rmq_core::{App, figment::providers::Serialized};
    ///
    /// # let from_the_vault = "007";
    /// let app = App::new().provider(Serialized::default("rmq.password", from_the_vault));
    /// ```
    pub fn provider(mut self, provider: impl figment::Provider) -> Self {
        self.sources
            .providers
            .push(figment::Figment::from(provider));
        self
    }

    /// Sets `rmq.propagate`: the headers that pass from a delivery to every send, reply and outbox
    /// row that it causes, and show on rmq's log lines about it.
    pub fn propagate(self, headers: impl IntoIterator<Item: Into<String>>) -> Self {
        let headers: Vec<String> = headers.into_iter().map(Into::into).collect();
        self.set("rmq.propagate", headers.join(", "))
    }

    /// Adds code around every listener. The first added is the outermost.
    pub fn interceptor(mut self, interceptor: impl Interceptor) -> Self {
        self.interceptors.push(Arc::new(interceptor));
        self
    }

    /// Adds code around every send, request and reply. The first added is the outermost.
    pub fn send_interceptor(mut self, interceptor: impl SendInterceptor) -> Self {
        self.send_interceptors.push(Arc::new(interceptor));
        self
    }

    /// Reads messages of the converter's content type with it, and sends in its format. Replies
    /// keep the format of their request, and JSON can still be read.
    pub fn converter(mut self, converter: impl Converter) -> Self {
        self.converters.add(converter);
        self
    }

    /// Starts the application and returns, for life beside a web server.
    ///
    /// This waits for a broker that is not up yet, or is at a limit of connections. It fails on a
    /// mistake in the application, a refused login or certificate, or a refused declaration.
    ///
    /// With a database, which can take sends meanwhile, it returns after 2 s with no connection,
    /// and the start goes on behind it.
    pub async fn start(self) -> Result<RunningApp, Error> {
        RunningApp::start(self.blueprints()?).await
    }
}
