//! The one place where a channel's deliveries are settled.
//!
//! Whatever has finished is sent together: one `multiple` ack for the unbroken run from the oldest
//! delivery, and single acks for those behind one that is still open. A lone ack goes at once. An
//! ack costs the broker more than a delivery does, so in two cases acks wait a moment for company:
//! when others have only just gone, and behind a delivery that only awaits its copy's confirm.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::try_join_all;
use lapin::Channel;
use lapin::options::{BasicAckOptions, BasicNackOptions};
use tokio::sync::{Mutex, mpsc};
use tokio::time::{Instant, timeout_at};

use super::dispatch::Verdict;
use crate::connection::{CallError, Link};

/// The longest that acks wait after the last ones.
pub(super) const SPACING: Duration = Duration::from_millis(2);
/// The longest that acks wait for a confirm.
const PATIENCE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Frame {
    AckUpTo(u64),
    Ack(u64),
    Requeue(u64),
}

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
    /// Takes from `verdicts` those that are to be sent now.
    fn settle(&mut self, verdicts: &mut Vec<(u64, Verdict)>) -> Vec<Frame> {
        let soon = verdicts.extract_if(.., |(_, verdict)| *verdict == Verdict::Soon);
        self.soon.extend(soon.map(|(tag, _)| tag));
        verdicts.sort();
        let (mut frames, mut taken) = (Vec::new(), 0);
        for &(tag, verdict) in verdicts.iter() {
            let oldest = self
                .open_below
                .first()
                .map_or(self.highest + 1, |open| *open);
            if tag != oldest && self.soon.contains(&oldest) {
                break;
            }
            taken += 1;
            self.soon.remove(&tag);
            self.open_below.remove(&tag);
            self.open_below.extend(self.highest + 1..tag);
            self.highest = self.highest.max(tag);
            match (verdict, frames.last_mut()) {
                (Verdict::Requeue, _) => frames.push(Frame::Requeue(tag)),
                (_, Some(Frame::AckUpTo(last))) if tag == oldest => *last = tag,
                _ if tag == oldest => frames.push(Frame::AckUpTo(tag)),
                _ => frames.push(Frame::Ack(tag)),
            }
        }
        verdicts.drain(..taken);
        frames
    }
}

/// Settles until there can be no more verdicts, or the channel is gone. `enough` acks go at once,
/// however soon after the last, and none goes while another holds that lock.
pub(super) async fn settle(
    link: &Link,
    channel: &Channel,
    enough: &Mutex<usize>,
    finished: &mut mpsc::UnboundedReceiver<(u64, Verdict)>,
) -> Result<(), CallError> {
    let (mut ledger, mut verdicts) = (Ledger::default(), Vec::new());
    let (mut deadline, mut spaced) = (Instant::now(), Instant::now());
    loop {
        if verdicts.is_empty() {
            if finished.recv_many(&mut verdicts, usize::MAX).await == 0 {
                return Ok(());
            }
            deadline = Instant::now() + PATIENCE;
        } else if let Ok(0) | Err(_) =
            timeout_at(deadline, finished.recv_many(&mut verdicts, usize::MAX)).await
        {
            ledger.soon.clear();
        }
        if Instant::now() < spaced {
            let enough = *enough.lock().await;
            let company = async {
                while verdicts.len() < enough
                    && finished.recv_many(&mut verdicts, usize::MAX).await > 0
                {}
            };
            let _ = timeout_at(spaced, company).await;
        }
        let frames = ledger.settle(&mut verdicts);
        if !frames.is_empty() {
            let now = Instant::now();
            (deadline, spaced) = (now + PATIENCE, now + SPACING);
        }
        let send = |frame| async move {
            match frame {
                Frame::AckUpTo(tag) => {
                    channel
                        .basic_ack(tag, BasicAckOptions { multiple: true })
                        .await
                }
                Frame::Ack(tag) => {
                    channel
                        .basic_ack(tag, BasicAckOptions { multiple: false })
                        .await
                }
                Frame::Requeue(tag) => {
                    // From RabbitMQ 4.3, a nack does not count towards a delivery limit.
                    let (multiple, requeue) = (false, true);
                    channel
                        .basic_nack(tag, BasicNackOptions { multiple, requeue })
                        .await
                }
            }
        };
        let _no_resize = enough.lock().await;
        // These are first polled in order, which is the order that they reach the wire in.
        link.call(try_join_all(frames.into_iter().map(send)))
            .await?;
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
        assert_eq!(acks(&[2, 1, 3, 5]), [Frame::AckUpTo(3), Frame::Ack(5)]);
        assert_eq!(acks(&[6, 4, 7]), [Frame::AckUpTo(7)]);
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
        assert_eq!(ledger.settle(&mut verdicts), [Frame::AckUpTo(1)]);
        verdicts.push((2, Verdict::Ack));
        assert_eq!(ledger.settle(&mut verdicts), [Frame::AckUpTo(3)]);
        ledger.soon.clear();
        assert_eq!(ledger.settle(&mut verdicts), [Frame::Ack(5)]);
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
                        Frame::AckUpTo(tag) => (0, tag, Verdict::Ack),
                        Frame::Ack(tag) => (tag, tag, Verdict::Ack),
                        Frame::Requeue(tag) => (tag, tag, Verdict::Requeue),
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
