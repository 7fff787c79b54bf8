//! Reads a dead queue once, a page at a time, and gives back in order all that was not removed.
//!
//! AMQP cannot peek, so a letter that has been read stays unacknowledged until the pass ends.
//! However the pass ends, the broker then has it again.
//!
//! What RabbitMQ 3.13 and 4.2 do with a quorum queue decides the shape:
//! - `basic.get` and `basic.nack` shuffle what they return, and so does closing a channel with
//!   several consumers. Closing one with a single consumer does not. So each page has a channel.
//! - Returned messages go behind those returned earlier, and ahead of those never delivered. So
//!   a pass may end early only once it has met a message that was never delivered.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::{Depths, SweepError};
use crate::admin::DeadLetter;
use crate::admin::lock::{Attempt, Lock};
use crate::amqp::{CallError, Channel, Delivery, Link, Settlement};
use crate::message::Message;

/// Nothing is known yet of how large the letters are.
const FIRST_PAGE: usize = 64;
pub(super) const LARGEST_PAGE: usize = 2000;
/// Pages are sized to about this many bytes, and one that passes four times that is put back.
const PAGE_BYTES: usize = 16 << 20;
/// A quarter of the channels that RabbitMQ allows a connection.
const MOST_PAGES: usize = 512;
/// RabbitMQ takes messages back after 30 minutes, and this pass would then meet them twice.
const LONGEST_HOLD: Duration = Duration::from_secs(20 * 60);
/// After this long without a delivery, ask whether someone else has emptied the queue.
const SILENCE: Duration = Duration::from_secs(5);
const SILENCES: u32 = 6;
/// How long a closed page may take to show in the queue's count.
const RETURN_TIME: Duration = Duration::from_secs(5);

/// How long another reader is waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// A letter of the latest page.
pub(super) struct Held {
    /// Its place in the page, from 1.
    pub(super) tag: u64,
    pub(super) letter: DeadLetter,
}

struct Page {
    channel: Channel,
    held: u64,
    since: Instant,
    transactional: bool,
}

pub(super) struct Pass {
    link: Arc<Link>,
    depths: Depths,
    queue: String,
    lock: Option<Lock>,
    /// The letters that were there at the start. Later ones are not read.
    pub(super) total: u64,
    pub(super) read: u64,
    next_size: usize,
    largest: usize,
    pages: Vec<Page>,
    past_returned: bool,
}

impl Pass {
    /// `largest` is the most letters that a page may have.
    pub(super) async fn open(
        mut depths: Depths,
        queue: String,
        largest: usize,
    ) -> Result<Self, SweepError> {
        let link = depths.link.clone();
        let lock = take_turn(&link, &queue).await?;
        Ok(Self {
            total: depths.surely_of(&queue).await?,
            link,
            depths,
            queue,
            lock,
            read: 0,
            next_size: FIRST_PAGE,
            largest,
            pages: Vec::new(),
            past_returned: false,
        })
    }

    pub(super) fn frame_max(&self) -> usize {
        self.link.frame_max()
    }

    /// The next page; none at the end.
    pub(super) async fn next(&mut self) -> Result<Option<Vec<Held>>, SweepError> {
        if let Some(page) = self.pages.pop_if(|page| page.held == 0) {
            self.close(&page).await?;
        }
        while self.read < self.total {
            self.check_hold()?;
            let size = (self.next_size.min(self.largest) as u64).min(self.total - self.read);
            let (page, letters, bytes) = self.fetch(size).await?;
            if (letters.len() as u64) < page.held {
                self.next_size = (letters.len() / 4).max(1);
                self.give_back(page).await;
                continue;
            }
            let fitting = PAGE_BYTES * letters.len() / bytes.max(1);
            self.next_size = fitting.clamp(1, 8 * size as usize);
            self.read += page.held;
            if page.held < size {
                self.total = self.read;
            }
            self.pages.push(page);
            return Ok(Some(letters));
        }
        Ok(None)
    }

    fn check_hold(&self) -> Result<(), SweepError> {
        let stop = |why: &str| {
            let Self { read, total, .. } = self;
            format!("stopped after {read} of {total} letters: {why}")
        };
        let pages = &self.pages;
        if !pages.iter().all(|page| page.channel.is_open()) {
            let why = stop("the broker took back those that had been passed over");
            Err(SweepError::Unavailable(why))
        } else if pages.len() >= MOST_PAGES {
            Err(SweepError::Failed(stop(
                "no more can be passed over at once; replay or purge some first",
            )))
        } else if pages.iter().any(|p| p.since.elapsed() > LONGEST_HOLD) {
            Err(SweepError::Failed(stop(
                "letters can be passed over for 20 minutes at most; run it again for the rest",
            )))
        } else {
            Ok(())
        }
    }

    /// Takes up to `size` letters, and gives those that fit in memory, with their bytes.
    async fn fetch(&mut self, size: u64) -> Result<(Page, Vec<Held>, usize), CallError> {
        let mut page = Page {
            channel: self.link.channel().await?,
            held: 0,
            since: Instant::now(),
            transactional: false,
        };
        page.channel.qos(size as u16).await?;
        let consumer = page.channel.consume(&self.queue).await?;
        let (mut letters, mut bytes) = (Vec::new(), 0);
        while page.held < size {
            let Some(delivery) = self.receive(&page.channel).await? else {
                break;
            };
            page.held += 1;
            if bytes < 4 * PAGE_BYTES {
                bytes += delivery.body.len() + delivery.properties.frame_size();
                self.past_returned = !delivery.redelivered;
                letters.push(Held {
                    tag: delivery.tag,
                    letter: DeadLetter::new(Message::received(delivery.body, delivery.properties)),
                });
            }
        }
        // Otherwise each letter removed from this page would draw another into it.
        page.channel.cancel(consumer).await?;
        Ok((page, letters, bytes))
    }

    async fn receive(&mut self, channel: &Channel) -> Result<Option<Delivery>, CallError> {
        for _ in 0..SILENCES {
            match timeout(SILENCE, channel.next_delivery()).await {
                Ok(delivery) => return delivery.map(Some),
                // A queue that counts not even this consumer is only busy.
                Err(_) if matches!(self.depths.counts(&self.queue).await?, (0, 1..)) => {
                    return Ok(None);
                }
                Err(_) => {}
            }
        }
        let why = format!("{:?} has messages, but delivers none", self.queue);
        Err(CallError::Lost(why))
    }

    /// Removes letters of the latest page for good.
    ///
    /// A transaction makes the acks one command to the queue. Sent singly, they pile up in the
    /// channel, which forgets them if it closes first.
    pub(super) async fn remove(&mut self, tags: &[u64]) -> Result<(), CallError> {
        let Some(page) = self.pages.last_mut().filter(|_| !tags.is_empty()) else {
            return Ok(());
        };
        if !std::mem::replace(&mut page.transactional, true) {
            page.channel.select_transactions().await?;
        }
        page.channel
            .settle(tags.iter().copied().map(Settlement::Ack));
        page.channel.commit().await?;
        page.held -= tags.len() as u64;
        Ok(())
    }

    /// Returns once the queue has its letters again, so that the next reader finds them all.
    pub(super) async fn finish(mut self) {
        while !self.past_returned && self.pages.iter().any(|page| page.held > 0) {
            let Ok(Some(_)) = self.next().await else {
                break;
            };
        }
        for page in std::mem::take(&mut self.pages) {
            self.give_back(page).await;
        }
        if let Some(lock) = self.lock {
            lock.release().await;
        }
    }

    /// The queue learns of a closed channel a little later, and pages must not overtake each other.
    async fn give_back(&mut self, page: Page) {
        if !page.channel.is_open() {
            return;
        }
        let before = self.depths.of(&self.queue).await;
        let (Ok(before), Ok(())) = (before, self.close(&page).await) else {
            return;
        };
        let deadline = Instant::now() + RETURN_TIME;
        let is_short = |ready: u64| ready < before + page.held && Instant::now() < deadline;
        while self.depths.of(&self.queue).await.is_ok_and(is_short) {
            sleep(Duration::from_millis(2)).await;
        }
    }

    /// Giving back a full page can take a busy queue a while.
    async fn close(&self, page: &Page) -> Result<(), CallError> {
        page.channel.close_within(6 * RETURN_TIME).await
    }
}

async fn take_turn(link: &Arc<Link>, queue: &str) -> Result<Option<Lock>, SweepError> {
    let deadline = Instant::now() + LONGEST_WAIT;
    while Instant::now() < deadline {
        match Lock::attempt(link, queue).await? {
            Attempt::Won(lock) => return Ok(Some(lock)),
            Attempt::Forbidden => return Ok(None),
            Attempt::Taken => sleep(Duration::from_millis(250)).await,
        }
    }
    Err(SweepError::Unavailable(format!(
        "another command or console has been going through {queue:?} for more than \
         {LONGEST_WAIT:?}; try again when it has finished"
    )))
}
