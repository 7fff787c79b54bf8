//! `RabbitTemplate`: sends, requests and receives.

mod destination;
mod intercept;
mod receive;
pub(crate) mod reply;
mod request;
mod send_all;
mod sending;

use std::fmt;
use std::sync::Arc;

use tokio::time::Instant;

pub use destination::Destination;
#[cfg(feature = "database")]
pub(crate) use intercept::Outbox;
pub use intercept::{SendInterceptor, SendNext};
pub use receive::ReceiveError;
pub use request::RequestError;
pub use send_all::SendAllError;
use sending::Options;
pub use sending::{OneWay, Sending};

use crate::client::{Client, Patience};
use crate::client::{Outgoing, SendError};
use crate::config::{Settings, Target};
use crate::error::Error;
use crate::message::propagated::Sender;
use crate::message::{Converter, Converters, HeaderValue, Message, ToMessage};
use crate::retry::forward_due_messages;
use crate::support::threads;

/// Sends messages. It is cheap to clone, and any number of tasks can share it.
///
/// `Ok` from a send means that the broker has confirmed the message and routed it to a queue.
/// In an outage a send waits for the connection, for up to `rmq.template.send-timeout`.
///
/// ```
/// # use rmq_core::prelude::*;
/// # #[tokio::main] async fn main() -> Result<(), rmq_core::Error> {
/// let app = App::new().set("rmq.url", "embedded").register(Queue::new("q.sums")).start().await?;
/// let rabbit = app.rabbit();
/// rabbit.convert_and_send("q.sums", &[1, 2]).header("unit", "kg").await?;
/// assert_eq!(rabbit.receive_and_convert("q.sums").await?, Some([1, 2]));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RabbitTemplate(Arc<Parts>);

#[derive(Clone)]
pub(super) struct Parts {
    client: Arc<Owner>,
    converters: Converters,
    interceptors: Vec<Arc<dyn SendInterceptor>>,
    sender: Sender,
    packed: bool,
    gzip: bool,
}

/// Ends the connections with the last template, though background tasks still have the client.
struct Owner(Arc<Client>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.kill();
    }
}

impl RabbitTemplate {
    /// A template without an [`App`](crate::App), with default settings.
    ///
    /// `url` is what `rmq.url` takes. This fails if no broker answers now; later outages are
    /// ridden out. The connections close when the last clone is dropped.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, Error> {
        let target = Target::parse(url.as_ref()).map_err(|why| Error::Setup(vec![why]))?;
        let client = Client::new(
            Settings {
                target,
                ..Settings::default()
            },
            Arc::default(),
        )
        .await?;
        client
            .publisher
            .connector
            .first_link(Patience::OneRound)
            .await?;
        Ok(Self::new(client, Converters::default(), Vec::new()))
    }

    pub(crate) fn new(
        client: Client,
        converters: Converters,
        interceptors: Vec<Arc<dyn SendInterceptor>>,
    ) -> Self {
        let client = Arc::new(client);
        (client.publisher.tasks).spawn_on(threads::watch(), forward_due_messages(client.clone()));
        Self(Arc::new(Parts {
            client: Arc::new(Owner(client)),
            converters,
            interceptors,
            sender: Sender::default(),
            packed: false,
            gzip: false,
        }))
    }

    /// A template on the same connections that writes this format, and can read it.
    #[must_use]
    pub fn with_converter(&self, converter: impl Converter) -> Self {
        self.with(|parts| parts.converters.add(converter))
    }

    /// A template on the same connections with one more interceptor, innermost.
    #[must_use]
    pub fn with_interceptor(&self, interceptor: impl SendInterceptor) -> Self {
        self.with(|parts| parts.interceptors.push(Arc::new(interceptor)))
    }

    /// A template on the same connections that adds this header to each message that lacks it,
    /// as to begin in a web handler what `rmq.propagate` then passes on.
    #[must_use]
    pub fn with_header(&self, name: impl Into<String>, value: impl Into<HeaderValue>) -> Self {
        self.with(|parts| parts.sender = parts.sender.with_header(name.into(), value.into()))
    }

    /// Keeps the propagated headers of the call that is running, for the tasks that it spawns.
    pub(crate) fn for_this_call(&self) -> Self {
        match self.0.sender.for_this_call() {
            Some(sender) => self.with(|parts| parts.sender = sender),
            None => self.clone(),
        }
    }

    /// A template on the same connections that packs sends which are waiting together, and agree
    /// in route and properties, into one message in Spring's batch format. Only rmq and Spring
    /// listeners unpack that.
    ///
    /// A lone message leaves at once, as it is. Each sender still gets its own outcome, and each
    /// message keeps its id, and is retried and parked alone.
    #[must_use]
    pub fn packed(&self) -> Self {
        self.with(|parts| parts.packed = true)
    }

    /// A template on the same connections that compresses bodies, as Spring's `GZipPostProcessor`
    /// does. With [`packed`](Self::packed), a batch is compressed whole.
    #[must_use]
    pub fn gzip(&self) -> Self {
        self.with(|parts| parts.gzip = true)
    }

    #[cfg(feature = "testing")]
    pub(crate) fn with_only(&self, interceptors: Vec<Arc<dyn SendInterceptor>>) -> Self {
        self.with(|parts| parts.interceptors = interceptors)
    }

    fn with(&self, change: impl FnOnce(&mut Parts)) -> Self {
        let mut parts = Parts::clone(&self.0);
        change(&mut parts);
        Self(Arc::new(parts))
    }

    /// Sends a value as JSON: persistent, with a unique id and a timestamp.
    pub fn convert_and_send(
        &self,
        to: impl Into<Destination>,
        value: &(impl ToMessage + ?Sized),
    ) -> Sending<'static, Result<(), SendError>> {
        let message = self.0.converters.preferred().encode(value);
        self.sending(message.map(|message| to.into().into_outgoing(message)))
    }

    /// Sends a message as it is, but persistent, and with an id and a timestamp if it has none.
    ///
    /// A message that a listener received starts afresh: it loses its retry count, its original
    /// route, `CC`, `user_id` and `expiration`.
    pub fn send(
        &self,
        to: impl Into<Destination>,
        message: Message,
    ) -> Sending<'static, Result<(), SendError>> {
        self.sending(Ok(to.into().into_outgoing(message)))
    }

    fn sending(
        &self,
        outgoing: Result<Outgoing, String>,
    ) -> Sending<'static, Result<(), SendError>> {
        let this = self.clone();
        Sending::new(self.0.sender.headers(), move |options| async move {
            this.dispatch(outgoing.map_err(SendError::Invalid)?, &options)
                .await
        })
    }

    /// A send that ends in `outbox` instead of on the broker.
    #[cfg(feature = "database")]
    pub(crate) fn sending_to<'a>(
        &'a self,
        outbox: impl Outbox + 'a,
        sender: &Sender,
        outgoing: Result<Outgoing, String>,
    ) -> Sending<'a, Result<(), SendError>> {
        Sending::new(sender.headers(), move |options| async move {
            let outgoing = options.apply(outgoing.map_err(SendError::Invalid)?, None);
            let mut chain = self.chain_from_now(&options);
            chain.outbox = Some(&outbox);
            chain.run(outgoing).await
        })
    }

    fn dispatch<'a>(
        &'a self,
        outgoing: Outgoing,
        options: &Options,
    ) -> impl Future<Output = Result<(), SendError>> + use<'a> {
        self.chain_from_now(options)
            .run(options.apply(outgoing, None))
    }

    fn chain_from_now(&self, options: &Options) -> SendNext<'_> {
        let timeout = (options.timeout).unwrap_or(self.client().settings.send_timeout);
        self.chain(Instant::now() + timeout, options)
    }

    /// Sends a listener's reply like any message, but mandatory only if `reply` says so.
    pub(crate) async fn reply(&self, reply: Outgoing) -> Result<(), SendError> {
        self.dispatch(reply, &Options::default()).await
    }

    fn chain(&self, deadline: Instant, options: &Options) -> SendNext<'_> {
        SendNext {
            chain: &self.0.interceptors,
            parts: &self.0,
            deadline,
            delay: options.delay,
            turn: None,
            outbox: None,
        }
    }

    pub(crate) fn client(&self) -> &Client {
        &self.0.client.0
    }

    pub(crate) fn converters(&self) -> &Converters {
        &self.0.converters
    }
}

impl fmt::Debug for RabbitTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RabbitTemplate").finish_non_exhaustive()
    }
}
