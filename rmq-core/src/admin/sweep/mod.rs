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
use crate::client::{Client, Outgoing, SendError};
use crate::message::{Message, check_short, names};
use crate::retry::Placement;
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
    #[cfg_attr(
        not(any(feature = "cli", feature = "http")),
        allow(dead_code, reason = "the test kit only replays")
    )]
    Look(&'a mut (dyn FnMut(&DeadLetter) + Send)),
    /// Sends it to the work queue, or an orphan where it was bound, so many a second at most.
    Replay(Option<NonZeroU32>),
    #[cfg(any(feature = "cli", feature = "http"))]
    Purge,
}

/// Each look counts towards a quorum queue's delivery limit, and sending a letter to its queue anew
/// starts the count again. From the first letter that needs that, all get it, to keep their order.
#[derive(Clone, Copy)]
#[cfg_attr(
    not(any(feature = "cli", feature = "http")),
    allow(dead_code, reason = "only a look needs it")
)]
pub(crate) struct Renewal {
    pub(crate) after_looks: u32,
    /// A longer queue is left as it is.
    pub(crate) up_to: u64,
}

pub(crate) struct Sweep<'a> {
    pub(crate) client: &'a Client,
    pub(crate) work_queue: &'a str,
    pub(crate) dead_queue: String,
    pub(crate) wanted: &'a (dyn Fn(&DeadLetter) -> bool + Sync),
    /// Only these, with the bodies given.
    #[cfg(any(feature = "cli", feature = "http"))]
    pub(crate) named: Option<super::named::Named>,
    /// The most letters to act on.
    pub(crate) limit: Option<u64>,
    pub(crate) renewal: Option<Renewal>,
    pub(crate) watch: &'a Watch,
}

impl<'a> Sweep<'a> {
    pub(crate) fn new(
        client: &'a Client,
        work_queue: &'a str,
        wanted: &'a (dyn Fn(&DeadLetter) -> bool + Sync),
        watch: &'a Watch,
    ) -> Self {
        Self {
            client,
            work_queue,
            dead_queue: dead_queue_name(work_queue),
            wanted,
            #[cfg(any(feature = "cli", feature = "http"))]
            named: None,
            limit: None,
            renewal: None,
            watch,
        }
    }

    /// However this ends, the [`Watch`] says how much was done.
    pub(crate) async fn run(mut self, mut action: Action<'_>) -> Result<(), SweepError> {
        let opening = self
            .watch
            .stop
            .run_until_cancelled(self.open(action.rate()));
        let Some(mut pass) = opening.await.transpose()? else {
            return Ok(());
        };
        self.renewal.take_if(|renewal| pass.total > renewal.up_to);
        let result = self.act(&mut pass, &mut action).await;
        pass.finish().await;
        result
    }

    async fn open(&self, replay: Option<Option<NonZeroU32>>) -> Result<Pass, SweepError> {
        let (dead, consuming) = (self.dead_queue.clone(), &self.client.consuming);
        check_short("name of the dead queue", &dead).map_err(SweepError::Failed)?;
        let Ok(Some(link)) = timeout(self.client.settings.connect_timeout, consuming.link()).await
        else {
            let why = consuming.trouble().unwrap_or_default();
            return Err(SweepError::Unavailable(why));
        };
        let mut depths = Depths::new(link);
        require(&mut depths, "dead", &dead).await?;
        let mut largest = LARGEST_PAGE;
        if let Some(rate) = replay {
            require(&mut depths, "work", self.work_queue).await?;
            let paced = rate.map(|rate| LONGEST_PAGE.saturating_mul(rate.get() as usize));
            largest = largest.min(paced.unwrap_or(largest));
        }
        Pass::open(depths, dead, largest).await
    }

    /// The letter as it is to be acted on, if it is.
    fn choose(&mut self, letter: &DeadLetter) -> Option<DeadLetter> {
        if !(self.wanted)(letter) {
            return None;
        }
        #[cfg(any(feature = "cli", feature = "http"))]
        if let Some(named) = &mut self.named {
            return named.take(letter);
        }
        Some(letter.clone())
    }

    async fn act(&mut self, pass: &mut Pass, action: &mut Action<'_>) -> Result<(), SweepError> {
        let rate = action.rate().flatten();
        let step = rate.map_or(LARGEST_STEP, |rate| {
            (rate.get() as usize / 10).clamp(1, LARGEST_STEP)
        });
        let (mut room, mut due, mut unsendable) =
            (self.limit.unwrap_or(u64::MAX), Instant::now(), None);
        #[cfg(any(feature = "cli", feature = "http"))]
        if let Some(named) = &self.named {
            room = room.min(named.count);
        }
        let (mut unrenewed, mut failure) = (false, None);
        self.note(pass, 0, 0);
        while (room > 0 || self.renewal.is_some()) && !self.watch.stop.is_cancelled() {
            let before = pass.read;
            let Some(mut page) = pass.next().await? else {
                break;
            };
            let chosen = page.iter().filter_map(|Held { tag, letter }| {
                Some(Held {
                    tag: *tag,
                    letter: self.choose(letter)?,
                })
            });
            let chosen: Vec<_> = chosen.take(room.try_into().unwrap_or(usize::MAX)).collect();
            room -= chosen.len() as u64;
            for letters in chosen.chunks(step) {
                if let Some(rate) = rate {
                    self.watch.stop.run_until_cancelled(sleep_until(due)).await;
                    // Counting from now, a stall is not made up for with a burst.
                    due = Instant::now() + Duration::from_secs(letters.len() as u64) / rate.get();
                }
                if self.watch.stop.is_cancelled() || failure.is_some() {
                    break;
                }
                let (done, removed, errors) = self.step(action, letters).await;
                pass.remove(&removed).await?;
                page.retain(|held| removed.binary_search(&held.tag).is_err());
                self.note(pass, before + letters[letters.len() - 1].tag, done);
                // One letter that can never be sent must not stand in the way of the others.
                for error in errors {
                    match error {
                        SendError::Invalid(_) => unsendable = Some(error),
                        SendError::Unroutable(_) if self.work_queue == delay::READY => {
                            unsendable = Some(error)
                        }
                        _ => failure = failure.or(Some(error)),
                    }
                }
            }
            // Even a sweep that ends here has looked at these.
            unrenewed |= !self.renew(pass, page).await?;
            match failure {
                Some(error) => return Err(error.into()),
                None if self.watch.stop.is_cancelled() => break,
                None => self.note(pass, pass.read, 0),
            }
        }
        if unrenewed {
            let queue = &self.dead_queue;
            let why = format!(
                "{queue:?} does not take its letters anew, so more looks could reach a delivery limit"
            );
            return Err(SweepError::Failed(why));
        }
        unsendable.map_or(Ok(()), |error| {
            let why = format!("at least one letter was left where it is, because {error}");
            Err(SweepError::Failed(why))
        })
    }

    /// Gives how many of the letters are done, the tags of those to remove, and why others are not.
    async fn step(
        &self,
        action: &mut Action<'_>,
        letters: &[Held],
    ) -> (usize, Vec<u64>, Vec<SendError>) {
        let (mut tags, mut errors) = (Vec::new(), Vec::new());
        match action {
            Action::Look(look) => {
                letters.iter().for_each(|held| look(&held.letter));
                // The console shares its threads with the listeners.
                tokio::task::yield_now().await;
                return (letters.len(), tags, errors);
            }
            Action::Replay(_) => {
                let send = |held: &Held| {
                    let orphan_of = delay::destination(held.letter.message());
                    let orphan_of = orphan_of.filter(|_| self.work_queue == delay::READY);
                    let (exchange, key) = orphan_of.unwrap_or(("", self.work_queue));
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
            #[cfg(any(feature = "cli", feature = "http"))]
            Action::Purge => tags.extend(letters.iter().map(|held| held.tag)),
        }
        (tags.len(), tags, errors)
    }

    /// Gives whether all that needed it were renewed.
    async fn renew(&mut self, pass: &mut Pass, kept: Vec<Held>) -> Result<bool, SweepError> {
        let Some(renewal) = &mut self.renewal else {
            return Ok(true);
        };
        let looks = |held: &Held| held.letter.message().attempt(names::DELIVERY_COUNT) - 1;
        if !kept.iter().any(|held| looks(held) >= renewal.after_looks) {
            return Ok(true);
        }
        renewal.after_looks = 0;
        let (queue, frame_max) = (&*self.dead_queue, pass.frame_max());
        let renew = async |held: &Held| {
            Placement::renew_letter(
                queue,
                held.letter.message(),
                &self.client.publisher,
                frame_max,
            )
            .await
            .then_some(held.tag)
        };
        let tags: Vec<_> = join_all(kept.iter().map(renew))
            .await
            .into_iter()
            .flatten()
            .collect();
        pass.remove(&tags).await?;
        Ok(tags.len() == kept.len())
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
    /// For a replay, its rate.
    fn rate(&self) -> Option<Option<NonZeroU32>> {
        match self {
            Self::Replay(rate) => Some(*rate),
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
