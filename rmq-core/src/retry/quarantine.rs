//! Records the deaths of a listener's processes, in a small queue beside the work queue.
//!
//! Before it runs redelivered messages, a process puts a marker there and holds it unacknowledged.
//! The broker takes back the marker of one that dies, and flags it as redelivered: on a quorum
//! queue, nothing else does. Readers put such markers back, so that every replica sees them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::{Evidence, Unplaced};
use crate::amqp::{CallError, Channel, Settlement};
use crate::client::{Connector, Outgoing, Publisher, SendError};
use crate::message::{Fingerprint, Format, unique_id};
use crate::topology::Queue;

/// Messages run without a marker rather than wait longer than this for the queue to answer.
const PATIENCE: Duration = Duration::from_secs(3);
/// And for this long afterwards, so that a queue that does not answer costs little.
const REST: Duration = Duration::from_mins(1);
/// RabbitMQ waits five seconds for a queue's leader before it deletes the queue by force.
const DELETE_PATIENCE: Duration = Duration::from_secs(15);
/// The most markers that one reading takes.
const MOST_MARKERS: usize = 256;
/// Replicas that mark at the same moment take each other's markers, about every second time.
const MOST_TRIES: usize = 30;

/// Stored data.
#[derive(Default, Serialize, Deserialize)]
struct Marker {
    id: String,
    process: String,
    suspect: Option<Fingerprint>,
}

/// What a reading does with the deaths that name no message.
#[derive(Clone, Copy)]
enum Unnamed {
    Report,
    RemoveReported,
    Leave,
}

pub(crate) struct Quarantine {
    queue: Queue,
    /// Whether the queue may be declared.
    declare: bool,
    consuming: Connector,
    publisher: Arc<Publisher>,
    process: String,
    channel: Option<Channel>,
    /// The delivery tag of this process's marker.
    held: Option<u64>,
    /// Markers that name no message, and have been reported as evidence.
    reported: HashSet<String>,
    /// Suspects whose deaths no longer count.
    forgotten: HashSet<Fingerprint>,
    resting_until: Instant,
    declared: bool,
    warned: bool,
}

impl Quarantine {
    pub(crate) fn new(
        work: &str,
        declare: bool,
        consuming: Connector,
        publisher: Arc<Publisher>,
    ) -> Self {
        Self {
            queue: Queue::quarantine(work),
            declare,
            consuming,
            publisher,
            process: unique_id(),
            channel: None,
            held: None,
            reported: HashSet::new(),
            forgotten: HashSet::new(),
            resting_until: Instant::now(),
            declared: false,
            warned: false,
        }
    }

    /// Reads the evidence. A marker of this process came back through a lost connection and not a
    /// death, so every reading removes those.
    pub(crate) async fn look(&mut self) -> Evidence {
        let read = timeout(PATIENCE, self.read(None, Unnamed::Report))
            .await
            .ok();
        self.close();
        self.or_none(read)
    }

    /// Holds a marker, in place of any other, and reads the evidence. Messages must flow even
    /// under an alarm or without the queue, so this then returns with none held.
    pub(crate) async fn mark(&mut self, suspect: Option<Fingerprint>) -> Evidence {
        self.unmark();
        let mut evidence = Evidence::default();
        for _ in 0..MOST_TRIES {
            let began = Instant::now();
            let read = timeout(PATIENCE, self.offer(suspect)).await.ok();
            let has_failed = !matches!(read, Some(Ok(_)));
            if has_failed {
                self.close();
            }
            if read.is_none() && self.declare && self.is_silent().await {
                let _ = timeout(DELETE_PATIENCE, self.delete()).await;
            }
            evidence.add(self.or_none(read));
            if has_failed || self.held.is_some() {
                break;
            }
            // This only breaks step. Pauses that grew would let a busy replica starve the others.
            sleep(began.elapsed().mul_f64(fastrand::f64())).await;
        }
        evidence
    }

    /// As opposed to slow, or out of the publisher's reach. A `get` cannot tell: RabbitMQ would end
    /// the connection for it.
    async fn is_silent(&self) -> bool {
        let sent = self.send(&Marker::default()).await;
        sent.is_err_and(|error| error.is_outage()) && self.publisher.connector.trouble().is_none()
    }

    /// RabbitMQ leaves a quorum queue without a leader for good if it crashes just after creating
    /// it. Without its markers, a killer only takes more deaths to find.
    async fn delete(&mut self) -> Result<(), CallError> {
        let link = self.consuming.current().ok_or_else(CallError::lost)?;
        self.declared = false;
        link.channel().await?.delete_queue(&self.queue.name).await
    }

    /// Gives up the marker.
    pub(crate) fn unmark(&mut self) {
        if let (Some(tag), Some(channel)) = (self.held.take(), &self.channel) {
            channel.ack(tag);
        }
    }

    /// Removes a suspect's markers. If this process died with them there, no message would come
    /// for them, and for a day every reading would have them to put back.
    pub(crate) async fn forget(&mut self, suspect: Fingerprint) {
        self.forgotten.insert(suspect);
        // On a channel of its own, as a failure must not cost the marker that is held.
        let holding = self.channel.take();
        let _ = timeout(PATIENCE, self.read(None, Unnamed::Leave)).await;
        self.channel = holding;
    }

    /// Whether this process may have left a marker there.
    pub(crate) fn is_in_use(&self) -> bool {
        self.declared
    }

    /// Whether [`Self::tidy`] has anything to do.
    pub(crate) fn is_untidy(&self) -> bool {
        self.held.is_none() && (self.channel.is_some() || self.has_spent_evidence())
    }

    /// Removes the evidence that has been acted on, and frees the channel.
    pub(crate) async fn tidy(&mut self) {
        if self.has_spent_evidence() {
            let _ = timeout(PATIENCE, self.read(None, Unnamed::RemoveReported)).await;
            self.reported.clear();
            self.forgotten.clear();
        }
        self.unmark();
        if let Some(channel) = self.channel.take() {
            channel.close().await;
        }
    }

    fn has_spent_evidence(&self) -> bool {
        !self.reported.is_empty() || !self.forgotten.is_empty()
    }

    fn close(&mut self) {
        self.unmark();
        self.channel = None;
    }

    /// Sends a marker, and holds it unless another replica takes it first.
    async fn offer(&mut self, suspect: Option<Fingerprint>) -> Result<Evidence, Unplaced> {
        let marker = Marker {
            id: unique_id(),
            process: self.process.clone(),
            suspect,
        };
        self.open().await?;
        self.send(&marker).await?;
        self.read(Some(&marker.id), Unnamed::Report).await
    }

    async fn send(&self, marker: &Marker) -> Result<(), SendError> {
        let message = (Format::default().encode(marker)).map_err(SendError::Invalid)?;
        let outgoing = Outgoing::to_queue(&self.queue.name, message.persistent());
        self.publisher.try_publish(outgoing).await
    }

    async fn open(&mut self) -> Result<Channel, Unplaced> {
        if Instant::now() < self.resting_until {
            return Err(CallError::lost().into());
        }
        self.channel.take_if(|channel| !channel.is_open());
        if let Some(open) = &self.channel {
            return Ok(open.clone());
        }
        self.queue.check().map_err(SendError::Invalid)?;
        let link = self.consuming.current().ok_or_else(CallError::lost)?;
        if self.declare && !self.declared {
            self.publisher
                .topology
                .of_queue(self.queue.clone())
                .declare(&link)
                .await?;
            self.declared = true;
        }
        let channel = link.channel().await?;
        Ok(self.channel.insert(channel).clone())
    }

    /// Takes the markers up to the one with the id `own`, keeps that, and puts back those that still
    /// count. Any that came back are ahead of it, and those behind it are other replicas' new ones.
    async fn read(&mut self, own: Option<&str>, unnamed: Unnamed) -> Result<Evidence, Unplaced> {
        let channel = self.open().await?;
        let (mut evidence, mut kept, mut keeps_unnamed) = (Evidence::default(), Vec::new(), false);
        for _ in 0..MOST_MARKERS {
            let Some((got, ready)) = channel.get(&self.queue.name).await? else {
                break;
            };
            let marker: Marker = serde_json::from_slice(&got.body).unwrap_or_default();
            if own == Some(&marker.id) {
                self.held = Some(got.tag);
                break;
            }
            let is_death = got.redelivered && marker.process != self.process;
            let keep = match marker.suspect.filter(|_| is_death) {
                Some(suspect) if self.forgotten.contains(&suspect) => false,
                Some(suspect) => {
                    *evidence.deaths.entry(suspect).or_default() += 1;
                    true
                }
                None if !is_death => false,
                None => match unnamed {
                    Unnamed::Report => {
                        evidence.unexplained |= self.reported.insert(marker.id.clone());
                        !std::mem::replace(&mut keeps_unnamed, true)
                    }
                    Unnamed::RemoveReported => !self.reported.contains(&marker.id),
                    Unnamed::Leave => true,
                },
            };
            if keep {
                kept.push(got.tag);
            } else {
                channel.ack(got.tag);
            }
            if ready == 0 {
                break;
            }
        }
        channel.settle(kept.into_iter().map(Settlement::Requeue));
        Ok(evidence)
    }

    /// Says once if the queue cannot be used, as opposed to the broker being out of reach.
    fn or_none(&mut self, result: Option<Result<Evidence, Unplaced>>) -> Evidence {
        let Some(result) = result else {
            let queue = &self.queue.name;
            tracing::warn!("the queue {queue:?} does not answer; messages run without it for now");
            self.resting_until = Instant::now() + REST;
            return Evidence::default();
        };
        let why = match result {
            Ok(evidence) => return evidence,
            Err(Unplaced::Declare(CallError::Lost(_))) => return Evidence::default(),
            Err(Unplaced::Send(error)) if error.is_outage() => return Evidence::default(),
            Err(why) => why,
        };
        // If it was deleted, the next marker brings it back.
        if !std::mem::take(&mut self.declared) && !std::mem::replace(&mut self.warned, true) {
            let queue = &self.queue;
            tracing::warn!(
                "a message that kills the process cannot be singled out and parked; for that, \
                 create the {queue} ({why})"
            );
        }
        Evidence::default()
    }
}
