//! The one place where a channel's deliveries are settled.
//!
//! Whatever has finished is sent together: one `multiple` ack for the unbroken run from the oldest
//! delivery, and single acks for those behind one that is still open. A lone ack goes at once. An
//! ack costs the broker more than a delivery does, so in two cases acks wait a moment for company:
//! when others have only just gone, and behind a delivery that only awaits its copy's confirm.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::time::Duration;

use super::dispatch::Verdict;
use crate::amqp::Settlement;
use crate::support::clock::Time;

/// The longest that acks wait after the last ones.
const SPACING: Duration = Duration::from_millis(2);
/// The longest that acks wait for a confirm.
const PATIENCE: Duration = Duration::from_millis(20);

/// Knows which delivery tags are open. A channel numbers its deliveries from 1, without gaps.
#[derive(Default)]
struct Ledger {
    /// Every tag above this is open.
    highest: u64,
    open_below: BTreeSet<u64>,
    /// The open tags that are worth waiting for.
    soon: BTreeSet<u64>,
}

impl Ledger {
    fn oldest(&self) -> u64 {
        self.open_below
            .first()
            .map_or(self.highest + 1, |open| *open)
    }

    /// Takes from `verdicts` those that are to be sent now.
    fn settle(&mut self, verdicts: &mut Vec<(u64, Verdict)>) -> Vec<Settlement> {
        let soon = verdicts.extract_if(.., |(_, verdict)| *verdict == Verdict::Soon);
        self.soon.extend(soon.map(|(tag, _)| tag));
        verdicts.sort();
        let (mut frames, mut taken) = (Vec::new(), 0);
        for &(tag, verdict) in verdicts.iter() {
            let oldest = self.oldest();
            if tag != oldest && self.soon.contains(&oldest) {
                break;
            }
            taken += 1;
            self.soon.remove(&tag);
            match tag.cmp(&(self.highest + 1)) {
                Ordering::Less => drop(self.open_below.remove(&tag)),
                Ordering::Equal => {}
                Ordering::Greater => self.open_below.extend(self.highest + 1..tag),
            }
            self.highest = self.highest.max(tag);
            match (verdict, frames.last_mut()) {
                (Verdict::Requeue, _) => frames.push(Settlement::Requeue(tag)),
                (_, Some(Settlement::AckUpTo(last))) if tag == oldest => *last = tag,
                _ if tag == oldest => frames.push(Settlement::AckUpTo(tag)),
                _ => frames.push(Settlement::Ack(tag)),
            }
        }
        verdicts.drain(..taken);
        frames
    }
}

/// The verdicts of one channel that have not been sent.
#[derive(Default)]
pub(super) struct Acks {
    ledger: Ledger,
    verdicts: Vec<(u64, Verdict)>,
    /// This many go at once, however soon after the last.
    pub(super) enough: usize,
    /// None may go for now.
    pub(super) paused: bool,
    spaced_until: Time,
    /// Those that are left wait behind a delivery that will soon be acked, until then at most.
    patient_until: Option<Time>,
    /// That delivery has had its verdict.
    unblocked: bool,
}

impl Acks {
    pub(super) fn new(enough: usize) -> Self {
        Self {
            enough,
            ..Self::default()
        }
    }

    /// The next need not wait for company.
    pub(super) fn hurry(&mut self) {
        self.spaced_until = Time::ZERO;
    }

    pub(super) fn add(&mut self, tag: u64, verdict: Verdict) {
        self.unblocked |= self.patient_until.is_some() && tag == self.ledger.oldest();
        self.verdicts.push((tag, verdict));
    }

    /// When [`Self::due`] will next have something, if nothing is added.
    pub(super) fn deadline(&self) -> Option<Time> {
        let waits = self.patient_until.filter(|_| !self.unblocked);
        (!self.verdicts.is_empty() && !self.paused).then(|| waits.unwrap_or(self.spaced_until))
    }

    pub(super) fn due(&mut self, now: Time) -> Vec<Settlement> {
        let is_enough =
            self.verdicts.len() >= self.enough && (self.patient_until.is_none() || self.unblocked);
        if !self.deadline().is_some_and(|at| at <= now || is_enough) {
            return Vec::new();
        }
        if self.patient_until.is_some_and(|until| until <= now) {
            self.ledger.soon.clear();
        }
        let settlements = self.ledger.settle(&mut self.verdicts);
        if !settlements.is_empty() {
            (self.spaced_until, self.patient_until) = (now + SPACING, None);
        }
        let patient_until = self.patient_until.unwrap_or(now + PATIENCE);
        self.patient_until = (!self.verdicts.is_empty()).then_some(patient_until);
        self.unblocked = false;
        settlements
    }

    /// All that are left, as the channel closes.
    pub(super) fn all(mut self) -> Vec<Settlement> {
        self.verdicts
            .retain(|(_, verdict)| *verdict != Verdict::Soon);
        self.ledger.soon.clear();
        self.ledger.settle(&mut self.verdicts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn an_unbroken_run_takes_one_frame() {
        let mut ledger = Ledger::default();
        let mut acks =
            |tags: &[u64]| ledger.settle(&mut tags.iter().map(|t| (*t, Verdict::Ack)).collect());
        assert_eq!(
            acks(&[2, 1, 3, 5]),
            [Settlement::AckUpTo(3), Settlement::Ack(5)]
        );
        assert_eq!(acks(&[6, 4, 7]), [Settlement::AckUpTo(7)]);
    }

    #[test]
    fn acks_wait_for_a_delivery_that_will_soon_be_acked_but_never_cover_it() {
        let mut ledger = Ledger::default();
        let mut verdicts = vec![
            (1, Verdict::Ack),
            (2, Verdict::Soon),
            (3, Verdict::Ack),
            (4, Verdict::Soon),
            (5, Verdict::Ack),
        ];
        assert_eq!(ledger.settle(&mut verdicts), [Settlement::AckUpTo(1)]);
        verdicts.push((2, Verdict::Ack));
        assert_eq!(ledger.settle(&mut verdicts), [Settlement::AckUpTo(3)]);
        ledger.soon.clear();
        assert_eq!(ledger.settle(&mut verdicts), [Settlement::Ack(5)]);
    }

    #[test]
    fn a_lone_ack_goes_at_once_and_the_next_waits_for_company_or_its_time() {
        let (mut acks, now) = (Acks::new(3), Duration::from_secs(1));
        let mut ack = |tag| {
            acks.add(tag, Verdict::Ack);
            acks.due(now)
        };
        let sent = [1, 2, 3, 4, 5].map(&mut ack).concat();
        assert_eq!(sent, [Settlement::AckUpTo(1), Settlement::AckUpTo(4)]);
        assert_eq!(acks.deadline(), Some(now + SPACING));
        assert_eq!(acks.due(now + SPACING), [Settlement::AckUpTo(5)]);
    }

    proptest! {
            #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

            #[test]
            fn exactly_what_has_finished_is_settled(
                order in Just((1..=40u64).collect::<Vec<_>>()).prop_shuffle(),
                step in 1..10usize,
            ) {
                let verdict = |tag: u64| if tag.is_multiple_of(7) { Verdict::Requeue } else { Verdict::Ack };
                let mut open: BTreeSet<u64> = (1..=40).collect();
                let mut ledger = Ledger::default();
                for chunk in order.chunks(step) {
                    let mut expected: Vec<_> = chunk.iter().map(|tag| (*tag, verdict(*tag))).collect();
                    let mut settled = Vec::new();
                    for frame in ledger.settle(&mut expected.clone()) {
                        let (from, to, verdict) = match frame {
                            Settlement::AckUpTo(tag) => (0, tag, Verdict::Ack),
                            Settlement::Ack(tag) => (tag, tag, Verdict::Ack),
                            Settlement::Requeue(tag) => (tag, tag, Verdict::Requeue),
    Settlement::Reject(_) => panic!("a listener rejects nothing"),
                        };
                        prop_assert!(open.contains(&to), "the broker would close the channel");
                        settled.extend(open.extract_if(from..=to, |_| true).map(|tag| (tag, verdict)));
                    }
                    expected.sort();
                    prop_assert_eq!(settled, expected);
                }
            }
        }
}
