//! Takes pages of the outbox to the broker, oldest first, and deletes what is confirmed.
//!
//! There is no cursor, as ids commit out of order. A message that fails is held, and so are later
//! ones for its destination, which keeps their order. The held ones are tried again in passes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::backend::Argument::{Integer, Text};
use super::backend::Backend;
use super::row::{Row, text};
use super::statements;
use super::store::Store;
use crate::client::{Client, Outgoing, SendError};
use crate::message::propagated::logged;
use crate::support::clock::Clock;
use crate::support::sync::lock;
use crate::support::text::{LONGEST_ERROR, Printable, shorten};
use crate::template::reply;

/// Nothing is known yet of how large the messages are.
const FIRST_PAGE: usize = 64;
const LARGEST_PAGE: usize = 4096;
/// Pages are sized to half of this, and cut short at it.
const PAGE_BYTES: usize = 16 << 20;
/// The least and the most time between passes. Within that, those in vain take a tenth of the time.
const RETRY: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(30)];
/// Past this many, a new message may overtake those that are held for its destination.
const MOST_DESTINATIONS: usize = 10_000;
const BEHIND: &str = "it waits behind an earlier message for its destination";

/// An exchange and a routing key.
type Destination = (String, String);

pub(super) struct Courier<'a, DB: Backend> {
    store: &'a Store<DB>,
    clock: &'a Clock,
    page: usize,
    /// Rows that the broker has, and that are yet to be deleted.
    confirmed: Vec<i64>,
    /// The destinations that have held messages, each with whether a try that fails may still leave
    /// a copy in some queue.
    held: HashMap<Destination, bool>,
    /// Another replica may have held messages since.
    is_stale: bool,
    /// The last page of new messages ran out of time, though the broker seemed well.
    was_late: bool,
    pass: Option<Pass>,
}

#[derive(Default)]
struct Sent {
    confirmed: usize,
    failed: HashSet<Destination>,
    is_late: bool,
}

#[derive(Default)]
struct Pass {
    after: i64,
    in_vain: Duration,
    /// Those that have failed on an earlier page, and are passed over.
    failed: HashSet<Destination>,
}

impl<'a, DB: Backend> Courier<'a, DB> {
    pub(super) fn new(store: &'a Store<DB>, clock: &'a Clock) -> Self {
        Self {
            store,
            clock,
            page: FIRST_PAGE,
            confirmed: Vec::new(),
            held: HashMap::new(),
            is_stale: true,
            was_late: false,
            pass: None,
        }
    }

    pub(super) async fn has_work(&self) -> sqlx::Result<bool> {
        has_work(self.store, self.clock).await
    }

    /// This replica has just become the one to relay.
    pub(super) fn take_over(&mut self) {
        (self.is_stale, self.pass) = (true, None);
    }

    async fn find_held(&mut self) -> sqlx::Result<()> {
        let mut held = HashMap::new();
        let add = |row: &DB::Row| {
            let destination = (text::<DB>(row, 0)?, text::<DB>(row, 1)?);
            let leaves_copies = self.held.get(&destination) == Some(&true);
            held.insert(destination, leaves_copies);
            Ok(true)
        };
        let most = [Integer(MOST_DESTINATIONS as i64)];
        self.store
            .fetch(&self.store.sql.held_destinations, &most, add)
            .await?;
        (self.held, self.is_stale) = (held, false);
        Ok(())
    }

    /// One page of new messages, and one of held ones if they are due. Gives how many were sent, and
    /// whether there may be more.
    pub(super) async fn deliver(&mut self) -> sqlx::Result<(usize, bool)> {
        self.delete_confirmed().await?;
        if self.is_stale {
            self.find_held().await?;
        }
        let (rows, is_full) = self.read(None).await?;
        let is_behind =
            |row: &Row| !self.held.is_empty() && self.held.contains_key(&destination(row));
        let (behind, rows): (Vec<_>, _) = rows.into_iter().partition(is_behind);
        // An outage that has only just ended looks like a queue that is silent, but only once.
        let mut sent = self.send(rows, self.was_late).await?;
        self.was_late = sent.is_late;
        self.hold(behind.iter().map(|row| row.id).collect(), BEHIND)
            .await?;
        if !self.held.is_empty() && *lock(&self.store.retry_at) <= self.clock.now() {
            sent.confirmed += self.retry().await?;
        }
        Ok((sent.confirmed, is_full || self.pass.is_some()))
    }

    async fn retry(&mut self) -> sqlx::Result<usize> {
        let (mut pass, start) = (self.pass.take().unwrap_or_default(), Instant::now());
        let (mut rows, is_full) = self.read(Some(pass.after)).await?;
        pass.after = rows.last().map_or(0, |last| last.id);
        rows.retain(|row| !pass.failed.contains(&destination(row)));
        // Where failures leave copies, one row goes first, then two, then four, until one fails.
        let (mut confirmed, mut share) = (0, 1);
        while !rows.is_empty() {
            let mut counts = HashMap::<_, usize>::new();
            let is_next = |row: &mut Row| {
                let count = counts.entry(destination(row)).or_default();
                *count += 1;
                *count <= share || self.held.get(&destination(row)) != Some(&true)
            };
            let next = Vec::from_iter(rows.extract_if(.., is_next));
            let sent = self.send(next, true).await?;
            rows.retain(|row| !sent.failed.contains(&destination(row)));
            let room = MOST_DESTINATIONS - pass.failed.len();
            pass.failed.extend(sent.failed.into_iter().take(room));
            (confirmed, share) = (confirmed + sent.confirmed, 2 * share);
        }
        if confirmed == 0 {
            pass.in_vain += start.elapsed();
        }
        if is_full {
            self.pass = Some(pass);
        } else {
            self.find_held().await?;
            let pause = (10 * pass.in_vain).clamp(RETRY[0], RETRY[1]);
            *lock(&self.store.retry_at) = self.clock.now() + pause;
        }
        Ok(confirmed)
    }

    /// New rows, or the held ones after an id. Gives too whether there may be more.
    async fn read(&mut self, held_after: Option<i64>) -> sqlx::Result<(Vec<Row>, bool)> {
        let (mut rows, mut bytes, sql) = (Vec::new(), 0, &self.store.sql);
        let add = |row: &DB::Row| {
            let row = Row::read::<DB>(row)?;
            bytes += row.outgoing.message.size();
            rows.push(row);
            Ok(bytes < PAGE_BYTES)
        };
        let limit = Integer(self.page as i64);
        match held_after {
            None => self.store.fetch(&sql.fresh, &[limit], add).await?,
            Some(id) => {
                self.store
                    .fetch(&sql.held, &[Integer(id), limit], add)
                    .await?
            }
        }
        let is_full = rows.len() == self.page || bytes >= PAGE_BYTES;
        if is_full {
            let fitting = PAGE_BYTES / 2 * rows.len() / bytes.max(1);
            self.page = fitting.clamp(1, LARGEST_PAGE.min(8 * self.page));
        } else if rows.is_empty() && held_after.is_none() {
            self.page = FIRST_PAGE;
        }
        Ok((rows, is_full))
    }

    /// Holds those that fail, but not for an outage, nor for lateness unless it `holds_late` ones.
    async fn send(&mut self, rows: Vec<Row>, holds_late: bool) -> sqlx::Result<Sent> {
        let client = self.store.rabbit().client();
        // Time enough for a slow broker, and not so much that a silent queue holds up the rest.
        let micros = rows
            .iter()
            .map(|row| 2000 + row.outgoing.message.size() as u64);
        let deadline =
            Instant::now() + Duration::from_secs(5) + Duration::from_micros(micros.sum());
        let outcomes = join_all(rows.iter().map(|row| publish(client, row, deadline))).await;
        let (mut errors, mut sent) = (BTreeMap::<_, Vec<_>>::new(), Sent::default());
        let is_outage = client.publisher.connector.trouble().is_some();
        for (row, outcome) in rows.iter().zip(outcomes) {
            let Err(error) = outcome else {
                self.confirmed.push(row.id);
                continue;
            };
            sent.failed.insert(destination(row));
            sent.is_late |= error.is_outage() && !is_outage;
            if !error.is_outage() || holds_late && !is_outage {
                errors.entry(error.to_string()).or_default().push(row.id);
                self.note_held(row, &error);
            }
        }
        sent.confirmed = self.confirmed.len();
        for (error, ids) in errors {
            self.hold(ids, &shorten(&error, LONGEST_ERROR)).await?;
        }
        self.delete_confirmed().await?;
        Ok(sent)
    }

    fn note_held(&mut self, row: &Row, error: &SendError) {
        let leaves_copies = matches!(error, SendError::Refused(_) | SendError::OutcomeUnknown(_));
        if let Some(known) = self.held.get_mut(&destination(row)) {
            *known = leaves_copies || *known && matches!(error, SendError::NotSent(_));
        } else if self.held.len() < MOST_DESTINATIONS {
            self.held.insert(destination(row), leaves_copies);
            let error = Printable(&error.to_string()).to_string();
            let propagate = &self.store.rabbit().client().settings.propagate;
            let headers = logged(propagate, &row.outgoing.message);
            tracing::warn!(
                headers,
                "the outbox holds a message, and will try again: {error}"
            );
        }
    }

    async fn hold(&self, ids: Vec<i64>, error: &str) -> sqlx::Result<()> {
        if !ids.is_empty() {
            self.store
                .execute(
                    statements::for_ids(&DB::DIALECT, DB::DIALECT.hold, &ids),
                    &[Text(error)],
                )
                .await?;
        }
        Ok(())
    }

    async fn delete_confirmed(&mut self) -> sqlx::Result<()> {
        if !self.confirmed.is_empty() {
            self.store
                .execute(
                    statements::for_ids(&DB::DIALECT, DB::DIALECT.delete, &self.confirmed),
                    &[],
                )
                .await?;
            self.confirmed.clear();
        }
        Ok(())
    }
}

pub(super) async fn has_work<DB: Backend>(store: &Store<DB>, clock: &Clock) -> sqlx::Result<bool> {
    let is_due = *lock(&store.retry_at) <= clock.now();
    let [fresh, held] = store.integers(&store.sql.firsts, &[]).await?;
    Ok(fresh > 0 || held > 0 && is_due)
}

fn destination(Row { outgoing, .. }: &Row) -> Destination {
    (outgoing.exchange.clone(), outgoing.routing_key.clone())
}

async fn publish(client: &Client, row: &Row, deadline: Instant) -> Result<(), SendError> {
    let send = |outgoing: Outgoing| async move {
        let receipt = match row.delay {
            Some(delay) => Box::pin(client.submit_delayed(outgoing, delay, deadline)).await?,
            None => client.publisher.submit(outgoing, deadline).await?,
        };
        client.outcome(&receipt).await
    };
    match row.outgoing.to_caller {
        true => {
            Box::pin(reply::deliver(
                row.outgoing.clone(),
                &client.settings.propagate,
                send,
            ))
            .await
        }
        false => send(row.outgoing.clone()).await,
    }
}
