//! A channel. Dropping the last clone closes it, which gives back whatever is unacknowledged.
//!
//! Every name that is given here has been checked to fit AMQP.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lapin::ExchangeKind;
use lapin::options::{BasicConsumeOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use lapin::types::parsing::parse_field_table;

use super::inbox::Inbox;
use super::link::{CALL_TIMEOUT, PARTING_TIMEOUT};
use super::transport::quietly;
use super::{CallError, Delivery, Event, Field, Frames, Link, Table};
use crate::support::sync::lock;
use crate::support::threads;

/// The prefetch from which deliveries may be gathered.
const WIDE: u16 = 1000;

/// A queue or an exchange to declare, or with `passive` to find.
#[derive(Default)]
pub(crate) struct Declaration<'a> {
    pub(crate) name: &'a str,
    pub(crate) passive: bool,
    pub(crate) durable: bool,
    pub(crate) exclusive: bool,
    pub(crate) auto_delete: bool,
    pub(crate) arguments: Table,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Settlement {
    AckUpTo(u64),
    Ack(u64),
    Requeue(u64),
    /// To the queue's dead-letter exchange.
    Reject(u64),
}

#[derive(Clone)]
pub(super) struct Opened {
    control: lapin::Channel,
    inbox: Arc<Inbox>,
    /// lapin cancels a consumer whose handle is dropped.
    consumers: Arc<Mutex<Vec<lapin::Consumer>>>,
}

impl Opened {
    pub(super) fn new(control: lapin::Channel, inbox: Arc<Inbox>) -> Self {
        let consumers = Arc::default();
        Self {
            control,
            inbox,
            consumers,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Channel {
    // Before the link, so that lapin is done with the channel by the time that the socket goes.
    opened: Opened,
    pub(crate) link: Arc<Link>,
    frame_max: usize,
}

impl Channel {
    pub(super) fn new(link: Arc<Link>, opened: Opened) -> Self {
        let frame_max = link.frame_max();
        Self {
            opened,
            link,
            frame_max,
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.opened.inbox.why_closed().is_none() && self.link.is_alive()
    }

    pub(crate) fn frame_max(&self) -> usize {
        self.frame_max
    }

    /// Leaves a channel that has only declared for the link's next user.
    pub(crate) fn into_spare(self) {
        if self.is_open() {
            lock(&self.link.spare).get_or_insert(self.opened);
        }
    }

    /// Its failure only means that the broker tidies up instead.
    pub(crate) async fn close(&self) {
        let _ = self.close_within(PARTING_TIMEOUT).await;
    }

    pub(crate) async fn close_within(&self, limit: Duration) -> Result<(), CallError> {
        (self
            .link
            .call(limit, self.opened.control.close(200, "OK".into())))
        .await
    }

    /// Adds frames behind all that were written before. On a closed channel they go nowhere.
    pub(crate) fn write(&self, write: impl FnOnce(&mut Frames<'_>)) {
        let socket = &self.link.socket;
        let mut unwritten = lock(&socket.unwritten);
        if self.opened.inbox.why_closed().is_none() {
            write(&mut Frames {
                out: &mut unwritten,
                channel: self.opened.control.id(),
                frame_max: self.frame_max,
            });
            drop(unwritten);
            socket.has_unwritten.notify_one();
        }
    }

    pub(crate) fn settle(&self, settlements: impl IntoIterator<Item = Settlement>) {
        self.write(|frames| {
            for settlement in settlements {
                match settlement {
                    Settlement::AckUpTo(tag) => frames.ack(tag, true),
                    Settlement::Ack(tag) => frames.ack(tag, false),
                    Settlement::Requeue(tag) => frames.nack(tag, true),
                    Settlement::Reject(tag) => frames.nack(tag, false),
                }
            }
        });
    }

    pub(crate) fn ack(&self, tag: u64) {
        self.settle([Settlement::Ack(tag)]);
    }

    /// Past this many bytes that have not been taken, deliveries come as [`Event::Shed`].
    pub(crate) fn shed_past(&self, bytes: usize) {
        self.opened.inbox.set_limit(bytes);
    }

    /// Waits until there is an event to take, or the channel is closed and there is none.
    pub(crate) async fn wait(&self) -> Result<(), CallError> {
        self.opened.inbox.wait().await
    }

    pub(crate) fn take_events(&self, into: &mut VecDeque<Event>) {
        self.opened.inbox.take_all(into);
    }

    /// The next delivery on a channel that only consumes. Cancelling this loses nothing.
    pub(crate) async fn next_delivery(&self) -> Result<Delivery, CallError> {
        match self.next_event().await? {
            Event::Deliver(delivery) => Ok(delivery),
            _ => Err(CallError::Lost("the broker cancelled the consumer".into())),
        }
    }

    /// The next message of a queue, and how many more are ready, on a channel that only gets.
    pub(crate) async fn get(&self, queue: &str) -> Result<Option<(Delivery, u32)>, CallError> {
        self.write(|frames| frames.get(queue));
        match self
            .link
            .call(CALL_TIMEOUT, async { Ok(self.next_event().await) })
            .await??
        {
            Event::Got(got) => Ok(got),
            _ => Err(CallError::lost()),
        }
    }

    async fn next_event(&self) -> Result<Event, CallError> {
        loop {
            match self.opened.inbox.take_one() {
                Some(event) => return Ok(event),
                None => self.wait().await?,
            }
        }
    }

    /// Gives how many messages are ready, and how many consumers there are. A quorum queue that
    /// is too busy to answer within 250 ms gives none of either.
    pub(crate) async fn declare_queue(
        &self,
        queue: Declaration<'_>,
    ) -> Result<(u32, u32), CallError> {
        let options = QueueDeclareOptions {
            passive: queue.passive,
            durable: queue.durable,
            exclusive: queue.exclusive,
            auto_delete: queue.auto_delete,
            nowait: false,
        };
        let arguments = fields(&queue.arguments)?;
        let found = self.call(|c| c.queue_declare(queue.name.into(), options, arguments));
        (found.await).map(|found| (found.message_count(), found.consumer_count()))
    }

    /// The same counts of a queue that exists. If it does not, the channel is closed.
    pub(crate) async fn inspect(&self, name: &str) -> Result<(u32, u32), CallError> {
        let passive = true;
        (self.declare_queue(Declaration {
            name,
            passive,
            ..Default::default()
        }))
        .await
    }

    pub(crate) async fn delete_queue(&self, name: &str) -> Result<(), CallError> {
        (self
            .call(|c| c.queue_delete(name.into(), Default::default()))
            .await)
            .map(drop)
    }

    pub(crate) async fn declare_exchange(
        &self,
        x: Declaration<'_>,
        kind: &str,
    ) -> Result<(), CallError> {
        let options = ExchangeDeclareOptions {
            passive: x.passive,
            durable: x.durable,
            ..Default::default()
        };
        let (kind, arguments) = (ExchangeKind::Custom(kind.into()), fields(&x.arguments)?);
        (self.call(|c| c.exchange_declare(x.name.into(), kind, options, arguments))).await
    }

    /// Binds a queue, or else an exchange, to the exchange `source`.
    pub(crate) async fn bind(
        &self,
        (target, is_queue): (&str, bool),
        source: &str,
        key: &str,
        arguments: &Table,
    ) -> Result<(), CallError> {
        let (target, source, key, arguments) =
            (target.into(), source.into(), key.into(), fields(arguments)?);
        match is_queue {
            true => {
                (self.call(|c| c.queue_bind(target, source, key, Default::default(), arguments)))
                    .await
            }
            false => {
                (self.call(|c| c.exchange_bind(target, source, key, Default::default(), arguments)))
                    .await
            }
        }
    }

    /// Sets the prefetch of the consumers that start from now on.
    pub(crate) async fn qos(&self, prefetch: u16) -> Result<(), CallError> {
        (self.opened.inbox.is_wide).store(prefetch >= WIDE, Ordering::Relaxed);
        self.call(|c| c.basic_qos(prefetch, Default::default()))
            .await
    }

    /// Returns once the channel answers, however long that takes.
    pub(crate) async fn ping(&self) -> Result<(), CallError> {
        let ping = self.opened.control.basic_qos(0, Default::default());
        self.link.call(Duration::MAX, ping).await
    }

    /// Gives the number that this consumer's deliveries carry.
    pub(crate) async fn consume(&self, queue: &str) -> Result<u64, CallError> {
        self.consume_with(queue, false, false).await
    }

    pub(crate) async fn consume_with(
        &self,
        queue: &str,
        no_ack: bool,
        exclusive: bool,
    ) -> Result<u64, CallError> {
        static CONSUMERS: AtomicU64 = AtomicU64::new(1);
        let number = CONSUMERS.fetch_add(1, Ordering::Relaxed);
        let options = BasicConsumeOptions {
            no_ack,
            exclusive,
            ..Default::default()
        };
        let (queue, tag) = (queue.into(), consumer_tag(number).into());
        // The default priority changes nothing, but a stream refuses to be given any.
        let mut arguments = FieldTable::default();
        if !no_ack {
            arguments.insert("x-priority".into(), 0.into());
        }
        let opened = self.opened.clone();
        // If nobody took its consumer, lapin would keep that and the channel open for ever.
        let started = threads::io().spawn(quietly(async move {
            let consumer = (opened.control).basic_consume(queue, tag, options, arguments);
            let consumer = consumer.await?;
            lock(&opened.consumers).push(consumer);
            Ok(())
        }));
        let started = async { started.await.map_err(io::Error::other)? };
        self.call(|_| started).await?;
        Ok(number)
    }

    pub(crate) async fn cancel(&self, consumer: u64) -> Result<(), CallError> {
        let tag = consumer_tag(consumer);
        (self.call(|c| c.basic_cancel(tag.as_str().into(), Default::default()))).await?;
        lock(&self.opened.consumers).retain(|other| other.tag().as_str() != tag);
        Ok(())
    }

    pub(crate) async fn select_confirms(&self) -> Result<(), CallError> {
        self.call(|c| c.confirm_select(Default::default())).await
    }

    pub(crate) async fn select_transactions(&self) -> Result<(), CallError> {
        self.call(|c| c.tx_select()).await
    }

    pub(crate) async fn commit(&self) -> Result<(), CallError> {
        self.call(|c| c.tx_commit()).await
    }

    /// A call on a channel that the broker has closed fails with the broker's reason.
    async fn call<'a, T, F: Future<Output = lapin::Result<T>>>(
        &'a self,
        call: impl FnOnce(&'a lapin::Channel) -> F,
    ) -> Result<T, CallError> {
        let result = self
            .link
            .call(CALL_TIMEOUT, call(&self.opened.control))
            .await;
        result.map_err(|error| match self.opened.inbox.why_closed() {
            Some(refusal @ CallError::Refused(..)) => refusal.clone(),
            _ => error,
        })
    }
}

/// A quorum queue takes a closed channel's messages back in the order of their consumers' tags.
fn consumer_tag(number: u64) -> String {
    format!("rmq-{number:010}")
}

fn fields(table: &Table) -> Result<FieldTable, CallError> {
    let unfit = |_| {
        CallError::Refused(
            CallError::PRECONDITION_FAILED,
            "an argument is nested too deeply".into(),
        )
    };
    Ok(parse_field_table(&Field::sized(b'F', &table.0)[1..])
        .map_err(unfit)?
        .1)
}
