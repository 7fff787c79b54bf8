//! Chooses the schedules to try: every single fault, and then more and more together.

use std::collections::BTreeSet;

use super::fault::{Fault, Kind, Schedule};

/// The most faults in a schedule that is made at random.
const LONGEST_WALK: usize = 6;

pub(super) struct Search {
    known: BTreeSet<Schedule>,
    /// Those that are known and untried: by size, reorderings before others, and then by lot.
    /// Of single faults, the plainest and earliest go first.
    untried: BTreeSet<(usize, bool, u32, Schedule)>,
    /// The last schedule that was made at random, with one more fault.
    walk: Option<Schedule>,
    is_walking: bool,
    dice: fastrand::Rng,
}

impl Search {
    pub(super) fn new() -> Self {
        let (known, untried, walk, is_walking) = Default::default();
        Self {
            known,
            untried,
            walk,
            is_walking,
            dice: fastrand::Rng::with_seed(1),
        }
    }

    /// Takes in the faults that could have been added to a schedule that was tried.
    pub(super) fn learn(&mut self, tried: &Schedule, mut chances: Vec<Fault>) {
        chances.sort_by_key(|fault| (fault.restarts, fault.count, fault.kind));
        let is_free = |new: &&Fault| {
            !tried
                .iter()
                .any(|old| (old.kind, old.target) == (new.kind, new.target))
        };
        let longer = |fault: &Fault| Schedule::from_iter(tried.iter().chain([fault]).copied());
        let mut fresh = Vec::from_iter(chances.iter().filter(is_free).map(longer));
        fresh.retain(|schedule| self.known.insert(schedule.clone()));
        if (self.is_walking || self.walk.is_none())
            && tried.len() < LONGEST_WALK
            && !tried.is_empty()
            && !fresh.is_empty()
        {
            self.walk = Some(fresh[self.dice.usize(..fresh.len())].clone());
        }
        for (schedule, place) in fresh.into_iter().zip(0..) {
            let reorders = schedule.iter().all(|fault| fault.kind == Kind::Overtaken);
            let (is_later, lot) = if tried.is_empty() {
                (false, place)
            } else {
                (!reorders, self.dice.u32(..))
            };
            self.untried
                .insert((schedule.len(), is_later, lot, schedule));
        }
    }

    /// Once the single faults are through, every other one is a long one.
    pub(super) fn next(&mut self) -> Option<Schedule> {
        self.is_walking = !self.is_walking && self.complete() > 0;
        if let Some(walk) = self.walk.take_if(|_| self.is_walking) {
            let before = self.untried.len();
            self.untried.retain(|(.., schedule)| *schedule != walk);
            if self.untried.len() < before {
                return Some(walk);
            }
        }
        Some(self.untried.pop_first()?.3)
    }

    /// Every schedule of up to so many faults has been tried.
    pub(super) fn complete(&self) -> usize {
        (self.untried.first()).map_or(usize::MAX, |(size, ..)| size - 1)
    }
}

/// Those with one fault less, and then those with one that is milder.
pub(super) fn simpler(schedule: &Schedule) -> Vec<Schedule> {
    let (mut fewer, mut milder) = (Vec::new(), Vec::new());
    for old in schedule {
        let others = || schedule.iter().copied().filter(|other| other != old);
        // Without a fault that repeats a delivery, its later calls each come one sooner.
        let sooner = |other: Fault| match other.target.wrapping_sub(old.target) {
            1..16 => Fault {
                target: other.target.wrapping_sub(1),
                ..other
            },
            _ => other,
        };
        fewer.extend([
            others().collect(),
            others().map(sooner).collect::<Schedule>(),
        ]);
        milder.extend(old.milder().map(|new| others().chain([new]).collect()));
    }
    fewer.dedup();
    fewer
        .into_iter()
        .filter(|schedule| !schedule.is_empty())
        .chain(milder)
        .collect()
}
