//! Confirmed publishing: every sender learns the outcome of its own message, by its deadline.
//!
//! Messages for one exchange share a lane, and so a channel: they stay in order, and a missing
//! exchange, which closes the channel, harms no message for another.

mod crowd;
mod error;
mod flight;
mod lane;
mod outgoing;
mod packing;
mod publish;
mod replies;
mod silence;

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flate2::Compression;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{Instant, timeout_at};

use crowd::Crowd;
pub use error::SendError;
pub use outgoing::Outgoing;
pub(crate) use packing::{Packer, can_be_packed};
use publish::Publish;
pub(crate) use replies::DIRECT_REPLY_TO;
use replies::Replies;
use silence::Silence;

use super::Connector;
use crate::amqp::{CallError, FRAME_MAX, Link};
use crate::config::Settings;
use crate::support::sync::{Tasks, lock};
use crate::support::threads;
use crate::topology::Topology;

const SHUT_DOWN: &str = "the application has shut down";
/// The bytes of messages that may be waiting or unconfirmed at once.
const ROOM: usize = 64 << 20;
/// What the smallest message counts as, which bounds their number at 8,192.
const LEAST_ROOM: usize = 8 << 10;
const BRIEFLY: Duration = Duration::from_secs(5);

pub(crate) struct Publisher {
    pub(crate) connector: Connector,
    pub(crate) replies: Replies,
    pub(crate) send_timeout: Duration,
    max_message_size: usize,
    /// Declared before the first send on each link, and again if one of its exchanges is gone.
    pub(crate) topology: Arc<Topology>,
    declared_on: tokio::sync::Mutex<u64>,
    room: Arc<Semaphore>,
    /// By exchange: lanes for sends, then lanes for requests.
    lanes: [Mutex<HashMap<String, mpsc::UnboundedSender<Arc<Publish>>>>; 2],
    crowd: Crowd,
    silence: Silence,
    pub(crate) tasks: Tasks,
}

impl Publisher {
    pub(crate) fn new(connector: Connector, topology: Arc<Topology>, settings: &Settings) -> Self {
        Self {
            connector,
            replies: Replies::default(),
            send_timeout: settings.send_timeout,
            max_message_size: settings.max_message_size,
            topology,
            declared_on: tokio::sync::Mutex::new(0),
            room: Arc::new(Semaphore::new(ROOM)),
            lanes: Default::default(),
            crowd: Crowd::default(),
            silence: Silence::default(),
            tasks: Tasks::on(threads::io()),
        }
    }

    /// Sends one message within the send timeout.
    pub(crate) async fn publish(self: &Arc<Self>, outgoing: Outgoing) -> Result<(), SendError> {
        let deadline = Instant::now() + self.send_timeout;
        self.submit(outgoing, deadline).await?.outcome().await
    }

    /// Sends a message that is only worth sending now: not under an alarm, nor after a long wait.
    pub(crate) async fn try_publish(self: &Arc<Self>, outgoing: Outgoing) -> Result<(), SendError> {
        let blocked = async {
            if let Some(link) = self.connector.link().await {
                link.until_blocked_is(true).await;
            }
        };
        let deadline = Instant::now() + self.send_timeout.min(BRIEFLY);
        tokio::select! {
            biased;
            () = blocked => Err(SendError::OutcomeUnknown(self.trouble("it was interrupted"))),
            sent = async { self.submit(outgoing, deadline).await?.outcome().await } => sent,
        }
    }

    /// Waits for room, then queues the message behind all submitted before for its exchange.
    ///
    /// This is not `async`, so that the future of a send holds a pointer and not the message.
    pub(crate) fn submit<'a>(
        self: &'a Arc<Self>,
        mut outgoing: Outgoing,
        deadline: Instant,
    ) -> impl Future<Output = Result<Receipt<'a>, SendError>> {
        outgoing.packed = outgoing.packed && can_be_packed(&outgoing.message);
        // A batch is compressed whole. The thread of the lanes has no time for anything larger.
        if outgoing.gzip && !outgoing.packed {
            outgoing.message = outgoing.message.gzipped(Compression::fast());
        }
        let publish = Publish::new(outgoing, Vec::new());
        async move {
            (publish.outgoing.check(FRAME_MAX)).map_err(SendError::Invalid)?;
            let size = publish.outgoing.message.size().clamp(LEAST_ROOM, ROOM) as u32;
            publish.set_room(match self.room.clone().try_acquire_many_owned(size) {
                Ok(room) => room,
                Err(_) => Box::pin(self.until_room(size, deadline)).await?,
            });
            self.enqueue(publish.clone());
            self.crowd.join();
            Ok(Receipt {
                publisher: self,
                publish,
                deadline,
            })
        }
    }

    async fn until_room(
        &self,
        size: u32,
        deadline: Instant,
    ) -> Result<OwnedSemaphorePermit, SendError> {
        let room = timeout_at(deadline, self.room.clone().acquire_many_owned(size)).await;
        let full = || SendError::NotSent(self.trouble("too many sends are unconfirmed"));
        room.ok().and_then(Result::ok).ok_or_else(full)
    }

    fn enqueue(self: &Arc<Self>, publish: Arc<Publish>) {
        let Outgoing {
            exchange, reply_by, ..
        } = &publish.outgoing;
        let requests = reply_by.is_some();
        let mut lanes = lock(&self.lanes[usize::from(requests)]);
        let sent = match lanes.get(exchange) {
            Some(lane) => lane.send(publish),
            None => {
                let (lane, inbox) = mpsc::unbounded_channel();
                self.tasks
                    .spawn(lane::Lane::new(self.clone(), exchange.clone(), requests, inbox).run());
                lanes.entry(exchange.clone()).or_insert(lane).send(publish)
            }
        };
        if let Err(unsent) = sent {
            unsent.0.cut_short(SHUT_DOWN);
        }
    }

    /// Each destination that does not confirm, in words.
    #[cfg(feature = "http")]
    pub(crate) fn silent(&self) -> Vec<String> {
        self.silence.report(None)
    }

    /// Declares the application's topology, as at start.
    pub(crate) async fn declare(&self, link: &Arc<Link>) -> Result<(), CallError> {
        let mut declared_on = self.declared_on.lock().await;
        self.topology.declare(link).await?;
        *declared_on = link.id();
        Ok(())
    }

    /// The same once for each later link. A queue that is silent holds up sends only briefly.
    async fn declare_before_sending(&self, link: &Arc<Link>) {
        let mut declared_on = self.declared_on.lock().await;
        if *declared_on == link.id() {
            return;
        }
        tokio::select! {
            declared = self.topology.declare(link) => match declared {
                Ok(()) => {}
                Err(CallError::Lost(_)) => return,
                Err(refusal) => tracing::error!("{refusal}"),
            },
            () = link.until_unanswered_for(BRIEFLY) => {}
        }
        *declared_on = link.id();
    }

    /// Waits until no message is waiting or unconfirmed, or until none can be confirmed.
    pub(crate) async fn flush(&self) {
        // Asking for all the room would hold up the sends that are to be waited for.
        while !self.is_idle() && self.connector.trouble().is_none() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.room.available_permits() == ROOM
    }

    /// Fails every send that is still waiting, and all later ones.
    pub(crate) fn stop(&self) {
        self.room.close();
        self.tasks.abort();
    }

    fn trouble(&self, otherwise: &str) -> String {
        self.connector
            .trouble()
            .unwrap_or_else(|| otherwise.to_owned())
    }
}

/// The sender's hold on a message. Dropping it withdraws the message, if that has not left yet.
pub(crate) struct Receipt<'a> {
    publisher: &'a Publisher,
    publish: Arc<Publish>,
    deadline: Instant,
}

impl Receipt<'_> {
    pub(super) fn outgoing(&self) -> &Outgoing {
        &self.publish.outgoing
    }

    pub(crate) async fn outcome(&self) -> Result<(), SendError> {
        let Self {
            publisher,
            publish,
            deadline,
        } = self;
        let outcome = timeout_at(*deadline, poll_fn(|cx| publish.poll_outcome(cx))).await;
        outcome.unwrap_or_else(|_| {
            let silent = publisher.silence.report(Some(&publish.outgoing)).pop();
            let why =
                silent.unwrap_or_else(|| publisher.trouble("the broker did not answer in time"));
            Err(publish.abandon()(why))
        })
    }
}

impl Drop for Receipt<'_> {
    fn drop(&mut self) {
        self.publish.abandon();
        self.publisher.crowd.leave();
    }
}
