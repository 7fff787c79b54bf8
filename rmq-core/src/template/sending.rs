//! A send that has not started yet, and the options that it takes until then.

use std::pin::Pin;
use std::slice;
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use pin_project_lite::pin_project;

use super::SendAllError;
use crate::amqp::Property;
use crate::client::{Outgoing, SendError};
use crate::message::propagated::Propagated;
use crate::message::{HeaderValue, Message, PERSISTENT, TRANSIENT, numbered_id, unique_id_bytes};

/// RabbitMQ refuses an expiration of more than ten years.
const LONGEST_TTL: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

#[derive(Clone, Default)]
pub(super) struct Options {
    headers: Vec<(String, HeaderValue)>,
    propagated: Propagated,
    correlation_id: Option<String>,
    priority: Option<u8>,
    ttl: Option<Duration>,
    message_id: Option<String>,
    transient: bool,
    allow_unroutable: bool,
    pub(super) delay: Option<Duration>,
    pub(super) timeout: Option<Duration>,
}

impl Options {
    /// Gives the message its options, and the id and timestamp that it lacks. One of several
    /// has a `number`, which keeps a given id from being that of all.
    pub(super) fn apply(&self, outgoing: Outgoing, number: Option<usize>) -> Outgoing {
        let mut message: Message = outgoing.message;
        if message.received {
            message = message.afresh(&[]);
        }
        if !self.headers.is_empty() {
            message = message.with_headers(&self.headers);
        }
        message = self.propagated.fill(message);
        if let Some(id) = &self.correlation_id {
            message = message.with_correlation_id(id);
        }
        if let Some(id) = &self.message_id {
            message = message.with_message_id(id);
            if let Some(number) = number {
                message = message.with_message_id(numbered_id(id, number));
            }
        }
        let mode = [if self.transient {
            TRANSIENT
        } else {
            PERSISTENT
        }];
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let (id, now) = (unique_id_bytes(), now.as_secs().to_be_bytes());
        let ttl = (self.ttl).map(|ttl| ttl.min(LONGEST_TTL).as_millis().to_string());
        let own = |property| message.raw(property);
        let properties = message.properties().with(&[
            (Property::DeliveryMode, Some(&mode)),
            (Property::MessageId, own(Property::MessageId).or(Some(&id))),
            (Property::Timestamp, own(Property::Timestamp).or(Some(&now))),
            (
                Property::Priority,
                (self.priority.as_ref().map(slice::from_ref)).or(own(Property::Priority)),
            ),
            (
                Property::Expiration,
                (ttl.as_deref().map(str::as_bytes)).or(own(Property::Expiration)),
            ),
        ]);
        Outgoing {
            message: message.with_properties(properties),
            mandatory: outgoing.mandatory && !self.allow_unroutable,
            ..outgoing
        }
    }
}

/// The outcome of a send that waits for no reply.
#[diagnostic::on_unimplemented(
    message = "a request can have neither a delay nor a correlation id of its own",
    label = "not for a request",
    note = "its reply is matched by an id of rmq's, and must come while the caller waits; \
            use `convert_and_send`, and a listener with `send_to`"
)]
pub trait OneWay {}

#[diagnostic::do_not_recommend]
impl OneWay for Result<(), SendError> {}

#[diagnostic::do_not_recommend]
impl OneWay for Result<(), SendAllError> {}

pin_project! {
    /// One allocation holds a send from beginning to end.
    #[project = Stage]
    enum Stages<S, F> {
        Unstarted { options: Options, start: Option<S> },
        Running { #[pin] running: F },
    }
}

trait Staged: Future {
    /// `None` once it has started.
    fn options(self: Pin<&mut Self>) -> Option<&mut Options>;
}

impl<S: FnOnce(Options) -> F, F: Future> Staged for Stages<S, F> {
    fn options(self: Pin<&mut Self>) -> Option<&mut Options> {
        match self.project() {
            Stage::Unstarted { options, .. } => Some(options),
            Stage::Running { .. } => None,
        }
    }
}

impl<S: FnOnce(Options) -> F, F: Future> Future for Stages<S, F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        if let Stage::Unstarted { options, start } = self.as_mut().project()
            && let Some(start) = start.take()
        {
            let running = start(std::mem::take(options));
            self.set(Self::Running { running });
        }
        match self.project() {
            Stage::Running { running } => running.poll(cx),
            Stage::Unstarted { .. } => Poll::Pending,
        }
    }
}

/// A send that starts when it is awaited. Until then it takes options.
#[must_use = "nothing is sent until this is awaited"]
pub struct Sending<'a, T>(Pin<Box<dyn Staged<Output = T> + Send + 'a>>);

impl<'a, T> Sending<'a, T> {
    pub(super) fn new<F>(
        propagated: Propagated,
        start: impl FnOnce(Options) -> F + Send + 'a,
    ) -> Self
    where
        F: Future<Output = T> + Send + 'a,
    {
        let options = Options {
            propagated,
            ..Options::default()
        };
        let start = Some(start);
        Self(Box::pin(Stages::Unstarted { options, start }))
    }

    fn with(mut self, set: impl FnOnce(&mut Options)) -> Self {
        if let Some(options) = self.0.as_mut().options() {
            set(options);
        }
        self
    }

    /// Adds a header.
    pub fn header(self, name: impl Into<String>, value: impl Into<HeaderValue>) -> Self {
        self.with(|options| options.headers.push((name.into(), value.into())))
    }

    /// Sets the priority, which counts in a queue with `max_priority`.
    pub fn priority(self, priority: u8) -> Self {
        self.with(|options| options.priority = Some(priority))
    }

    /// Lets the broker drop the message if it waits in a queue for longer than this.
    pub fn ttl(self, ttl: Duration) -> Self {
        self.with(|options| options.ttl = Some(ttl))
    }

    /// Uses this id instead of a generated one. The messages of a
    /// [`convert_and_send_all`](crate::RabbitTemplate::convert_and_send_all) get `id#1`, `id#2` and so on.
    pub fn message_id(self, id: impl Into<String>) -> Self {
        self.with(|options| options.message_id = Some(id.into()))
    }

    /// Sets the correlation id, which a reply to this message carries too.
    pub fn correlation_id(self, id: impl Into<String>) -> Self
    where
        T: OneWay,
    {
        self.with(|options| options.correlation_id = Some(id.into()))
    }

    /// The message need not survive a broker restart.
    pub fn transient(self) -> Self {
        self.with(|options| options.transient = true)
    }

    /// Reaching no queue is not an error, as for an event that nobody has subscribed to.
    pub fn allow_unroutable(self) -> Self {
        self.with(|options| options.allow_unroutable = true)
    }

    /// The broker holds the message for this long, up to 49 days, before it routes it.
    pub fn delay(self, delay: Duration) -> Self
    where
        T: OneWay,
    {
        self.with(|options| options.delay = Some(delay).filter(|delay| !delay.is_zero()))
    }

    /// Replaces `rmq.template.send-timeout`, or for a request `rmq.template.reply-timeout`.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|options| options.timeout = Some(timeout.min(LONGEST_TTL)))
    }
}

impl<T> Future for Sending<'_, T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.get_mut().0.as_mut().poll(cx)
    }
}
