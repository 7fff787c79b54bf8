//! Looks at, replays or purges the letters that are in a dead queue when the sweep begins.
//!
//! A letter is removed only after its copy is confirmed, so a crash may repeat one but loses none.

mod depths;
mod error;
mod pass;

use std::num::NonZeroU32;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

pub(crate) use depths::Depths;
pub(crate) use error::SweepError;
use pass::{Held, LARGEST_PAGE, Pass};

use super::DeadLetter;
use crate::amqp::CallError;
use crate::client::Client;
use crate::client::{Outgoing, SendError};
use crate::message::{Message, check_short, names};
use crate::support::sync::lock;
use crate::topology::{dead_queue_name, delay};

/// The most copies that await their confirm at once, and so the most that a crash repeats.
const LARGEST_STEP: usize = 500;
/// At a limited rate, a page lasts no longer than this many seconds.
const LONGEST_PAGE: usize = 300;

/// How far a sweep has come.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Progress {
    /// The letters that were in the queue when it began.
    pub(crate) total: u64,
    pub(crate) read: u64,
    /// Those that were wanted, and have been looked at, replayed or purged.
    pub(crate) done: u64,
}

/// What a sweep shares with whoever started it.
pub(crate) struct Watch {
    /// Ends the sweep after the step that it is in.
    pub(crate) stop: CancellationToken,
    progress: Mutex<Progress>,
}

impl Watch {
    pub(crate) fn until(stop: CancellationToken) -> Self {
        let progress = Mutex::default();
        Self { stop, progress }
    }

    pub(crate) fn progress(&self) -> Progress {
        *lock(&self.progress)
    }
}

/// What to do with each letter that is wanted.
pub(crate) enum Action<'a> {
    #[cfg(any(feature = "cli", feature = "http"))]
    Look(&'a mut (dyn FnMut(&DeadLetter) + Send)),
    /// Sends it to this work queue, or an orphan where it was bound, so many a second at most.
    Replay(&'a str, Option<NonZeroU32>),
    #[cfg(feature = "cli")]
    Purge,
}

pub(crate) struct Sweep<'a> {
    pub(crate) client: &'a Client,
    /// The work queue, whose dead queue is swept.
    pub(crate) queue: &'a str,
    /// The dead queue, if it is another program's and has another name.
    pub(crate) foreign: Option<&'a str>,
    pub(crate) wanted: &'a (dyn Fn(&DeadLetter) -> bool + Sync),
    /// The most letters to act on.
    pub(crate) limit: Option<u64>,
    pub(crate) watch: &'a Watch,
}

impl Sweep<'_> {
    /// However this ends, the [`Watch`] says how much was done.
    pub(crate) async fn run(&self, mut action: Action<'_>) -> Result<(), SweepError> {
        let opening = self.open(action.as_replay());
        let opening = self.watch.stop.run_until_cancelled(opening);
        let Some(mut pass) = opening.await.transpose()? else {
            return Ok(());
        };
        let result = self.act(&mut pass, &mut action).await;
        pass.finish().await;
        result
    }

    async fn open(&self, replay: Option<(&str, Option<NonZeroU32>)>) -> Result<Pass, SweepError> {
        let dead = self
            .foreign
            .map_or_else(|| dead_queue_name(self.queue), String::from);
        let consuming = &self.client.consuming;
        check_short("name of the dead queue", &dead).map_err(SweepError::Failed)?;
        let Ok(Some(link)) = timeout(self.client.settings.connect_timeout, consuming.link()).await
        else {
            let why = consuming.trouble().unwrap_or_default();
            return Err(SweepError::Unavailable(why));
        };
        let mut depths = Depths::new(link);
        require(&mut depths, "dead", &dead).await?;
        let mut largest = LARGEST_PAGE;
        if let Some((work, rate)) = replay {
            require(&mut depths, "work", work).await?;
            let paced = rate.map(|rate| LONGEST_PAGE.saturating_mul(rate.get() as usize));
            largest = largest.min(paced.unwrap_or(largest));
        }
        Pass::open(depths, dead, largest).await
    }

    async fn act(&self, pass: &mut Pass, action: &mut Action<'_>) -> Result<(), SweepError> {
        let rate = action.as_replay().and_then(|(_, rate)| rate);
        let step = rate.map_or(LARGEST_STEP, |rate| {
            (rate.get() as usize / 10).clamp(1, LARGEST_STEP)
        });
        let (mut room, mut due) = (self.limit.unwrap_or(u64::MAX), Instant::now());
        let mut unsendable = None;
        self.note(pass, 0, 0);
        'pages: while (room > 0 || self.foreign.is_some()) && !self.watch.stop.is_cancelled() {
            let before = pass.read;
            let Some(page) = pass.next().await? else {
                break;
            };
            let is_wanted = |held: &mut Held| {
                let is_wanted = room > 0 && (self.wanted)(&held.letter);
                room -= u64::from(is_wanted);
                is_wanted
            };
            let mut kept = page;
            let page: Vec<_> = kept.extract_if(.., is_wanted).collect();
            for letters in page.chunks(step) {
                if let Some(rate) = rate {
                    self.watch.stop.run_until_cancelled(sleep_until(due)).await;
                    // Counting from now, a stall is not made up for with a burst.
                    due = Instant::now() + Duration::from_secs(letters.len() as u64) / rate.get();
                }
                if self.watch.stop.is_cancelled() {
                    break 'pages;
                }
                let (done, errors) = self.step(pass, action, letters).await?;
                self.note(pass, before + letters[letters.len() - 1].tag, done);
                // One letter that can never be sent must not stand in the way of the others.
                for error in errors {
                    match error {
                        SendError::Invalid(_) => unsendable = Some(error),
                        SendError::Unroutable(_) if self.queue == delay::READY => {
                            unsendable = Some(error)
                        }
                        _ => return Err(error.into()),
                    }
                }
            }
            #[cfg(any(feature = "cli", feature = "http"))]
            if let Action::Look(_) = action {
                kept.extend(page);
                kept.sort_by_key(|held| held.tag);
            }
            self.renew(pass, kept).await?;
            self.note(pass, pass.read, 0);
        }
        unsendable.map_or(Ok(()), |error| {
            let why = format!("at least one letter was left where it is, because {error}");
            Err(SweepError::Failed(why))
        })
    }

    /// Gives how many of the letters are done, and why the others are not.
    async fn step(
        &self,
        pass: &mut Pass,
        action: &mut Action<'_>,
        letters: &[Held],
    ) -> Result<(usize, Vec<SendError>), CallError> {
        let (mut tags, mut errors) = (Vec::new(), Vec::new());
        match action {
            #[cfg(any(feature = "cli", feature = "http"))]
            Action::Look(look) => {
                letters.iter().for_each(|held| look(&held.letter));
                // The console shares its threads with the listeners.
                tokio::task::yield_now().await;
                return Ok((letters.len(), errors));
            }
            Action::Replay(work, _) => {
                let send = |held: &Held| {
                    let orphan_of = delay::destination(held.letter.message());
                    let (exchange, key) = orphan_of
                        .filter(|_| *work == delay::READY)
                        .unwrap_or(("", work));
                    let copy = Outgoing::new(exchange.into(), key.into(), fresh_copy(&held.letter));
                    self.client.publisher.publish(copy)
                };
                for (held, sent) in letters.iter().zip(join_all(letters.iter().map(send)).await) {
                    match sent {
                        Ok(()) => tags.push(held.tag),
                        Err(error) => errors.push(error),
                    }
                }
            }
            #[cfg(feature = "cli")]
            Action::Purge => tags.extend(letters.iter().map(|held| held.tag)),
        }
        pass.remove(&tags).await?;
        Ok((tags.len(), errors))
    }

    /// Each look counts towards a quorum queue's delivery limit, and another program's may have one
    /// of 20. So there a letter that was looked at before is sent to the queue anew.
    async fn renew(&self, pass: &mut Pass, mut kept: Vec<Held>) -> Result<(), SweepError> {
        let Some(queue) = self.foreign else {
            return Ok(());
        };
        kept.retain(|held| held.letter.message().attempt(names::DELIVERY_COUNT) > 1);
        let send = |held: &Held| {
            let (message, mut table) =
                (held.letter.message().clone(), held.letter.message().table());
            table.remove(names::DELIVERY_COUNT);
            table.remove(names::CC);
            let copy = Outgoing::new("".into(), queue.into(), message.for_another_sender(&table));
            self.client.publisher.publish(copy)
        };
        let sent = kept.iter().zip(join_all(kept.iter().map(send)).await);
        let tags: Vec<_> = sent
            .filter(|(_, sent)| sent.is_ok())
            .map(|(held, _)| held.tag)
            .collect();
        Ok(pass.remove(&tags).await?)
    }

    fn note(&self, pass: &Pass, read: u64, more_done: usize) {
        let mut progress = lock(&self.watch.progress);
        *progress = Progress {
            total: pass.total,
            read,
            done: progress.done + more_done as u64,
        };
    }
}

impl Action<'_> {
    fn as_replay(&self) -> Option<(&str, Option<NonZeroU32>)> {
        match self {
            Self::Replay(work, rate) => Some((work, *rate)),
            #[cfg(any(feature = "cli", feature = "http"))]
            _ => None,
        }
    }
}

async fn require(depths: &mut Depths, kind: &str, queue: &str) -> Result<(), SweepError> {
    match depths.of(queue).await.map_err(SweepError::from) {
        Err(SweepError::Missing(_)) => Err(SweepError::Missing(format!(
            "there is no {kind} queue {queue:?}"
        ))),
        result => result.map(drop),
    }
}

/// The message with no attempts used, but still with all that it was first sent with.
fn fresh_copy(letter: &DeadLetter) -> Message {
    const KEPT: [&str; 6] = [
        names::ORIGINAL_EXCHANGE,
        names::ORIGINAL_KEY,
        names::ORIGINAL_CC,
        names::ORIGINAL_USER,
        names::ORIGINAL_EXPIRATION,
        names::DROPPED_HEADERS,
    ];
    letter.message().clone().afresh(&KEPT).persistent()
}
