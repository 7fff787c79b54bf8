//! A listener as it was written, by `#[listener]` or by hand.

use std::any::type_name;
use std::sync::Arc;
use std::time::Duration;

use crate::config::options::{Written, exact};
use crate::handler::{Callable, Extractor, Interceptor, ListenerFn, Origin, Output};
use crate::message::shape::Schema;
use crate::message::{HeaderValue, Payload};

/// What `#[listener]` says, said at run time. Each method is the option of the same name.
///
/// ```
/// # use rmq_core::prelude::*;
/// let mut app = App::new();
/// for region in ["eu", "us"] {
///     let print = move |text: String| async move { println!("{region}: {text}") };
///     app = app.register(Listener::new(print).queue(format!("q.{region}")).concurrency(4));
/// }
/// ```
#[derive(Clone)]
#[must_use = "a listener does nothing until it is registered"]
pub struct Listener {
    pub(super) origin: Origin,
    pub(super) callable: Callable,
    pub(super) takes_batches: bool,
    /// The id that the payload's type states.
    pub(super) payload_type_id: Option<&'static str>,
    pub(super) options: Written,
    pub(super) keys: Vec<String>,
    pub(super) headers: Vec<(String, HeaderValue)>,
    pub(super) type_ids: Vec<String>,
    pub(super) interceptors: Vec<Arc<dyn Interceptor>>,
    pub(super) description: String,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($value:ident: $type:ty) => $text:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(self, $value: $type) -> Self {
            self.option(stringify!($name), $text)
        }
    )*};
}

impl Listener {
    /// A listener that calls `function` with each message.
    #[track_caller]
    pub fn new<F, P, E>(function: F) -> Self
    where
        F: ListenerFn<P, E, Output: Output>,
        P: Payload,
        E: Extractor,
    {
        let callable = Callable::listener(move |payload, rest| function.call(payload, rest));
        Self::of::<P>(type_name::<F>(), callable, false)
    }

    /// A listener that calls `function` with up to `size` messages at once.
    #[track_caller]
    pub fn batch<F, P, E>(size: u16, function: F) -> Self
    where
        F: ListenerFn<Vec<P>, E, Output: Output>,
        P: Payload,
        E: Extractor,
    {
        let callable = Callable::batch(move |payloads, rest| function.call(payloads, rest));
        Self::of::<P>(type_name::<F>(), callable, true).option("batch", size)
    }

    #[track_caller]
    pub(crate) fn of<P: Payload>(path: &str, callable: Callable, takes_batches: bool) -> Self {
        let (options, keys, headers, type_ids, interceptors, description) = Default::default();
        let (origin, payload_type_id) = (Origin::here(path), P::stated_type_id());
        Self {
            origin,
            callable,
            takes_batches,
            payload_type_id,
            options,
            keys,
            headers,
            type_ids,
            interceptors,
            description,
        }
    }

    pub(crate) fn with_schemas(mut self, payload: Option<Schema>, reply: Option<Schema>) -> Self {
        let shapes = [
            (Some(&mut self.callable.payload), payload),
            (self.callable.reply.as_mut(), reply),
        ];
        for (shape, schema) in shapes {
            shape
                .into_iter()
                .for_each(|shape| shape.schema = schema.or(shape.schema));
        }
        self
    }

    /// What the contract says of it. The attribute gives the function's doc comment.
    pub fn description(mut self, text: &str) -> Self {
        self.description = text.into();
        self
    }

    /// Gives its payload the schema of `T` in the contract. The attribute finds that by itself.
    #[cfg(feature = "asyncapi")]
    pub fn payload_schema<T: schemars::JsonSchema>(self) -> Self {
        self.with_schemas(crate::message::shape::Probe::<T>::OWN, None)
    }

    /// The same for its reply.
    #[cfg(feature = "asyncapi")]
    pub fn reply_schema<T: schemars::JsonSchema>(self) -> Self {
        self.with_schemas(None, crate::message::shape::Probe::<T>::OWN)
    }

    /// Sets an option from text, which may hold `${key:default}` placeholders.
    pub fn option(mut self, name: &str, value: impl ToString) -> Self {
        self.options.insert(name.to_owned(), value.to_string());
        self
    }

    /// Adds a binding key.
    pub fn key(mut self, key: impl ToString) -> Self {
        self.keys.push(key.to_string());
        self
    }

    /// Adds a header for a headers exchange to match. `x-match` may be `"any"` or `"all"`.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<HeaderValue>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Adds a type of message that this function takes, among those on a shared queue.
    pub fn type_id(mut self, type_id: impl ToString) -> Self {
        self.type_ids.push(type_id.to_string());
        self
    }

    /// Adds code around this function alone, inside the application's. The first is the outermost.
    pub fn interceptor(mut self, interceptor: impl Interceptor) -> Self {
        self.interceptors.push(Arc::new(interceptor));
        self
    }

    setters! {
        /// The queue to consume. Without one, `exchange` gets a private temporary queue.
        queue(name: impl ToString) => name;
        /// The exchange to bind the queue to.
        exchange(name: impl ToString) => name;
        /// `"topic"`, `"direct"`, `"fanout"`, `"headers"`, or a plugin's, as `"x-consistent-hash"`.
        exchange_type(name: &str) => name;
        /// How many calls run at once.
        concurrency(calls: u16) => calls;
        /// Fixes how many unacknowledged messages the listener holds, instead of `"auto"`.
        prefetch(messages: u16) => messages;
        /// The waits between attempts, as `"1s, 2s, 4s"`, or `"none"`.
        retry(waits: &str) => waits;
        /// `"off"`, or how many messages in a row must fail to slow the listener to probes.
        breaker(failures: impl ToString) => failures;
        /// The most calls over all replicas together, as `"50/s"` or `"600/m"`.
        rate(calls: &str) => calls;
        /// The limit on one call.
        timeout(limit: Duration) => exact(limit);
        /// `"classic"` or `"quorum"`.
        queue_type(name: &str) => name;
        /// The queue's highest priority.
        max_priority(priority: u8) => priority;
        /// How long a message may wait in the queue.
        ttl(ttl: Duration) => exact(ttl);
        /// The delivery limit that the quorum queue has from a policy or another program.
        delivery_limit(limit: u16) => limit;
        /// Names the listener in the configuration and to [`Listeners`](crate::Listeners).
        id(id: impl ToString) => id;
        /// Whether it starts with the application.
        auto_start(on: bool) => on;
        /// Whether it declares its queues, exchange and bindings.
        declare(on: bool) => on;
        /// Keeps queue order across failures and replicas.
        ordered(on: bool) => on;
        /// Keeps order within each key: `"routing_key"`, `"header:NAME"` or a JSON pointer.
        ordered_by(key: &str) => key;
        /// What a function with a `Tx` knows a repeat by: such a key, `"message_id"`, or `"none"`.
        dedupe_by(key: &str) => key;
        /// For an ordered listener: `"park"`, or `"hold"` to keep trying at the last wait.
        on_exhausted(action: &str) => action;
        /// The longest that a batch waits to fill.
        batch_wait(limit: Duration) => exact(limit);
        /// Where a reply goes if the request names no `reply_to`: `"queue"` or `"exchange/key"`.
        send_to(address: impl ToString) => address;
        /// `"auto"`, or `"manual"` for a function that takes an [`Ack`](crate::Ack).
        ack(mode: &str) => mode;
        /// Takes the messages on a shared queue whose type no other function takes.
        default_handler(on: bool) => on;
    }
}
