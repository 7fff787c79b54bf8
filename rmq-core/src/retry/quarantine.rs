//! Records the deaths of a listener's processes, in a small queue beside the work queue.
//!
//! Before it runs redelivered messages, a process puts a marker there and holds it unacknowledged.
//! The broker takes back the marker of one that dies, and flags it as redelivered: on a quorum
//! queue, nothing else does. Readers put such markers back, so that every replica sees them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use lapin::Channel;
use lapin::options::BasicNackOptions;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Evidence, Unplaced};
use crate::backoff::Backoff;
use crate::connection::{CallError, Connector, Link};
use crate::message::{Fingerprint, Format, PERSISTENT, unique_id};
use crate::publisher::{Outgoing, Publisher, SendError};
use crate::topology::{Queue, Topology};

/// Messages run without a marker rather than wait longer than this for one.
const PATIENCE: Duration = Duration::from_secs(5);
/// The most markers that one reading takes.
const MOST_MARKERS: usize = 256;

/// Stored data.
#[derive(Default, Serialize, Deserialize)]
struct Marker {
    id: String,
    process: String,
    suspect: Option<Fingerprint>,
}

pub(crate) struct Quarantine {
    queue: Queue,
    /// Whether the queue may be declared.
    declare: bool,
    consuming: Connector,
    publisher: Arc<Publisher>,
    process: String,
    channel: Option<(Arc<Link>, Channel)>,
    /// The delivery tag of this process's marker.
    held: Option<u64>,
    /// Markers that name no message, and have been reported as evidence.
    reported: HashSet<String>,
    /// Suspects whose deaths no longer count.
    forgotten: HashSet<Fingerprint>,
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
            declared: false,
            warned: false,
        }
    }

    /// Reads the evidence. A marker of this process came back through a lost connection and not a
    /// death, so every reading removes those.
    pub(crate) async fn look(&mut self) -> Evidence {
        let read = timeout(PATIENCE, self.read(None, false)).await;
        self.close().await;
        self.or_none(read.unwrap_or_else(|_| Err(CallError::lost().into())))
    }

    /// Holds a marker, in place of any other, and reads the evidence. Messages must flow even
    /// under an alarm or without the queue, so this then returns with none held.
    pub(crate) async fn mark(&mut self, suspect: Option<Fingerprint>) -> Evidence {
        match timeout(PATIENCE, self.hold(suspect)).await {
            Ok(Ok(evidence)) => evidence,
            failed => {
                self.close().await;
                self.or_none(failed.unwrap_or_else(|_| Err(CallError::lost().into())))
            }
        }
    }

    /// Gives up the marker.
    pub(crate) async fn unmark(&mut self) {
        if let (Some(tag), Some((link, channel))) = (self.held.take(), &self.channel) {
            link.parting(channel.basic_ack(tag, Default::default()))
                .await;
        }
    }

    pub(crate) fn forget(&mut self, suspect: Fingerprint) {
        self.forgotten.insert(suspect);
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
            let _ = timeout(PATIENCE, self.read(None, true)).await;
            self.reported.clear();
            self.forgotten.clear();
        }
        self.close().await;
    }

    fn has_spent_evidence(&self) -> bool {
        !self.reported.is_empty() || !self.forgotten.is_empty()
    }

    async fn close(&mut self) {
        self.unmark().await;
        if let Some((link, channel)) = self.channel.take() {
            link.close_channel(&channel).await;
        }
    }

    async fn hold(&mut self, suspect: Option<Fingerprint>) -> Result<Evidence, Unplaced> {
        self.unmark().await;
        let (mut backoff, mut unexplained) = (Backoff::new(), false);
        loop {
            let marker = Marker {
                id: unique_id(),
                process: self.process.clone(),
                suspect,
            };
            self.open().await?;
            let mut message = (Format::default().encode(&marker)).map_err(SendError::Invalid)?;
            *message.properties = message.properties.with_delivery_mode(PERSISTENT);
            let outgoing = Outgoing::to_queue(&self.queue.name, message);
            self.publisher.try_publish(outgoing).await?;
            let mut evidence = self.read(Some(&marker.id), false).await?;
            unexplained |= evidence.unexplained;
            if self.held.is_some() {
                evidence.unexplained = unexplained;
                return Ok(evidence);
            }
            // Another replica was reading, and took it.
            backoff.pause().await;
        }
    }

    async fn open(&mut self) -> Result<(Arc<Link>, Channel), Unplaced> {
        self.channel
            .take_if(|(_, channel)| !channel.status().connected());
        if let Some(open) = &self.channel {
            return Ok(open.clone());
        }
        self.queue.check().map_err(SendError::Invalid)?;
        let link = self.consuming.current().ok_or_else(CallError::lost)?;
        if self.declare && !self.declared {
            Topology::of_queue(self.queue.clone())
                .declare(&link)
                .await?;
            self.declared = true;
        }
        let channel = link.channel().await?;
        Ok(self.channel.insert((link, channel)).clone())
    }

    /// Takes every marker, keeps the one with the id `own`, and puts back those that still count.
    async fn read(&mut self, own: Option<&str>, tidying: bool) -> Result<Evidence, Unplaced> {
        let (link, channel) = self.open().await?;
        let (mut evidence, mut kept, mut keeps_unnamed) = (Evidence::default(), Vec::new(), false);
        for _ in 0..MOST_MARKERS {
            let get = channel.basic_get(self.queue.name.as_str().into(), Default::default());
            let Some(got) = link.call(get).await? else {
                break;
            };
            let marker: Marker = serde_json::from_slice(&got.data).unwrap_or_default();
            let is_death = got.redelivered && marker.process != self.process;
            let keep = match marker.suspect.filter(|_| is_death) {
                Some(suspect) if self.forgotten.contains(&suspect) => false,
                Some(suspect) => {
                    *evidence.deaths.entry(suspect).or_default() += 1;
                    true
                }
                None if is_death && tidying => !self.reported.contains(&marker.id),
                None if is_death => {
                    evidence.unexplained |= self.reported.insert(marker.id.clone());
                    !std::mem::replace(&mut keeps_unnamed, true)
                }
                None => false,
            };
            if own == Some(&marker.id) && self.held.is_none() {
                self.held = Some(got.delivery_tag);
            } else if keep {
                kept.push(got.delivery_tag);
            } else {
                link.call(channel.basic_ack(got.delivery_tag, Default::default()))
                    .await?;
            }
            if got.message_count == 0 {
                break;
            }
        }
        let options = BasicNackOptions {
            multiple: false,
            requeue: true,
        };
        for tag in kept {
            link.call(channel.basic_nack(tag, options)).await?;
        }
        Ok(evidence)
    }

    /// Says once if the queue cannot be used, as opposed to the broker being out of reach.
    fn or_none(&mut self, result: Result<Evidence, Unplaced>) -> Evidence {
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
