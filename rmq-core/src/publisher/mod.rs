//! Confirmed publishing: every sender learns the outcome of its own message, by its deadline.
//!
//! Messages for one exchange share a lane, and so a channel: they stay in order, and a missing
//! exchange, which closes the channel, harms no message for another.

mod error;
mod flight;
mod lane;
mod parcel;
mod replies;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

pub use error::SendError;
pub use parcel::Outgoing;
use parcel::{Entry, Parcel};
pub(crate) use replies::DIRECT_REPLY_TO;
use replies::Replies;

use crate::connection::{CallError, Connector, Link};
use crate::message::size::FRAME_MAX;
use crate::sync::{Tasks, lock};
use crate::topology::Topology;

/// The bytes of messages that may be waiting or unconfirmed at once.
const ROOM: usize = 64 << 20;
/// What the smallest message counts as, which bounds their number at 8,192.
const LEAST_ROOM: usize = 8 << 10;
const BRIEFLY: Duration = Duration::from_secs(5);

pub(crate) struct Publisher {
    pub(crate) connector: Connector,
    pub(crate) replies: Replies,
    pub(crate) send_timeout: Duration,
    /// Declared before the first send on each link, and again if one of its exchanges is gone.
    topology: Arc<Topology>,
    declared_on: tokio::sync::Mutex<u64>,
    room: Arc<Semaphore>,
    /// By exchange: lanes for sends, then lanes for requests.
    lanes: [Mutex<HashMap<String, mpsc::UnboundedSender<Entry>>>; 2],
    tasks: Tasks,
}

impl Publisher {
    pub(crate) fn new(connector: Connector, topology: Arc<Topology>, timeout: Duration) -> Self {
        Self {
            connector,
            replies: Replies::default(),
            send_timeout: timeout,
            topology,
            declared_on: tokio::sync::Mutex::new(0),
            room: Arc::new(Semaphore::new(ROOM)),
            lanes: Default::default(),
            tasks: Tasks::default(),
        }
    }

    /// Sends one message within the send timeout.
    pub(crate) async fn publish(self: &Arc<Self>, outgoing: Outgoing) -> Result<(), SendError> {
        self.submit(outgoing, Instant::now() + self.send_timeout)
            .await?
            .outcome()
            .await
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
    pub(crate) async fn submit(
        self: &Arc<Self>,
        outgoing: Outgoing,
        deadline: Instant,
    ) -> Result<Receipt<'_>, SendError> {
        outgoing.check(FRAME_MAX).map_err(SendError::Invalid)?;
        let headers = crate::message::size::header_frame(&outgoing.message.properties);
        let size = (outgoing.message.body.len() + headers).clamp(LEAST_ROOM, ROOM) as u32;
        let room = match self.room.clone().try_acquire_many_owned(size) {
            Ok(room) => room,
            Err(_) => {
                // Boxed, to keep a rare wait out of the future of every send.
                let wait = timeout_at(deadline, self.room.clone().acquire_many_owned(size));
                match Box::pin(wait).await {
                    Ok(Ok(room)) => room,
                    _ => {
                        return Err(SendError::NotSent(
                            self.trouble("too many sends are unconfirmed"),
                        ));
                    }
                }
            }
        };
        let parcel = Arc::new(Parcel::new(outgoing));
        let (sender, outcome) = oneshot::channel();
        let entry = Entry {
            parcel: parcel.clone(),
            outcome: sender,
            _room: room,
            maybe_delivered: false,
        };
        self.enqueue(entry);
        Ok(Receipt {
            publisher: self,
            parcel,
            outcome,
            deadline,
        })
    }

    fn enqueue(self: &Arc<Self>, entry: Entry) {
        let Outgoing {
            exchange, reply_by, ..
        } = &entry.parcel.outgoing;
        let requests = reply_by.is_some();
        let mut lanes = lock(&self.lanes[usize::from(requests)]);
        // A lane that has ended drops the entry, and its sender hears that it was not sent.
        if let Some(lane) = lanes.get(exchange) {
            let _ = lane.send(entry);
            return;
        }
        let (lane, inbox) = mpsc::unbounded_channel();
        self.tasks
            .spawn(lane::Lane::new(self.clone(), exchange.clone(), requests, inbox).run());
        let _ = lanes.entry(exchange.clone()).or_insert(lane).send(entry);
    }

    /// Declares the application's topology, unless that has been done on this link.
    pub(crate) async fn declare_once(&self, link: &Link) -> Result<(), CallError> {
        let mut declared_on = self.declared_on.lock().await;
        if *declared_on == link.id() {
            return Ok(());
        }
        let result = self.topology.declare(link).await;
        if !matches!(result, Err(CallError::Lost(_))) {
            *declared_on = link.id();
        }
        result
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

/// A submitted message. Dropping this withdraws the message, if it has not left yet.
pub(crate) struct Receipt<'a> {
    publisher: &'a Publisher,
    parcel: Arc<Parcel>,
    outcome: oneshot::Receiver<Result<(), SendError>>,
    deadline: Instant,
}

impl Receipt<'_> {
    pub(crate) async fn outcome(mut self) -> Result<(), SendError> {
        if let Ok(Ok(outcome)) = timeout_at(self.deadline, &mut self.outcome).await {
            return outcome;
        }
        let why = self.publisher.trouble("the broker did not answer in time");
        Err(match self.parcel.abandon() {
            true => SendError::OutcomeUnknown(why),
            false => SendError::NotSent(why),
        })
    }
}

impl Drop for Receipt<'_> {
    fn drop(&mut self) {
        self.parcel.abandon();
    }
}
