//! One thing that can go wrong in a run, and the seed that a set of them is written as.

use std::collections::BTreeSet;
use std::fmt;

/// Names a call or a send by what caused it, so that it is the same in every run. The calls of one
/// delivery have names that follow each other.
pub(super) type Name = u32;

/// The faults of one run.
pub(super) type Schedule = BTreeSet<Fault>;

/// The plainest come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fault {
    /// The service starts afresh after it. Otherwise, where a message is to come again, it reconnects.
    pub(super) restarts: bool,
    pub(super) count: u8,
    pub(super) kind: Kind,
    pub(super) target: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// The acks of `count` calls, from this one on, are lost.
    LostAcks,
    /// `count` other calls go before this one.
    Overtaken,
    LostConfirm,
    CutBeforeSend,
    CutAfterSend,
    /// The call is cut off when it waits for the `count`th time, sends apart. At 0 it never begins.
    CutAtAwait,
    /// On the way to the function if `count` is 1, and else on the way back.
    CutInInterceptors,
}

const WORDS: [(Kind, &str); 7] = [
    (Kind::LostAcks, "ack"),
    (Kind::Overtaken, "late"),
    (Kind::LostConfirm, "confirm"),
    (Kind::CutBeforeSend, "before"),
    (Kind::CutAfterSend, "after"),
    (Kind::CutAtAwait, "await"),
    (Kind::CutInInterceptors, "around"),
];

impl Fault {
    pub(super) fn new(kind: Kind, count: u8, target: Name) -> Self {
        Self {
            restarts: false,
            count,
            kind,
            target,
        }
    }

    pub(super) fn restarting(self) -> Self {
        Self {
            restarts: true,
            ..self
        }
    }

    /// Those that are one step plainer.
    pub(super) fn milder(self) -> impl Iterator<Item = Self> {
        let fewer = (self.count > 1).then(|| Self {
            count: self.count - 1,
            ..self
        });
        let staying = (self.restarts && self.count > 0).then_some(Self {
            restarts: false,
            ..self
        });
        staying.into_iter().chain(fewer)
    }

    fn parse(text: &str) -> Option<Self> {
        let (rest, target) = text.split_once('@')?;
        let (kind, rest) = WORDS
            .iter()
            .find_map(|(kind, word)| Some((*kind, rest.strip_prefix(word)?)))?;
        let count = rest.strip_suffix('!').unwrap_or(rest).parse().ok()?;
        let fault = Self::new(kind, count, Name::from_str_radix(target, 16).ok()?);
        Some(Self {
            restarts: rest.ends_with('!'),
            ..fault
        })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (word, mark) = (
            WORDS[self.kind as usize].1,
            if self.restarts { "!" } else { "" },
        );
        write!(f, "{word}{}{mark}@{:x}", self.count, self.target)
    }
}

pub(super) fn seed(schedule: &Schedule) -> String {
    Vec::from_iter(schedule.iter().map(Fault::to_string)).join(" ")
}

pub(super) fn parse(seed: &str) -> Option<Schedule> {
    seed.split_whitespace().map(Fault::parse).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_seed_reads_back_as_its_schedule(faults: Vec<(bool, u8, usize, Name)>) {
            let fault = |(restarts, count, kind, target): (_, _, usize, _)| {
                Fault { restarts, count, kind: WORDS[kind % WORDS.len()].0, target }
            };
            let schedule = Schedule::from_iter(faults.into_iter().map(fault));
            prop_assert_eq!(parse(&seed(&schedule)), Some(schedule));
        }
    }
}
