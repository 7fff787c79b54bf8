//! The one place where a channel's deliveries are settled.
//!
//! Whatever has finished is sent together, with no timer: one `multiple` ack for the unbroken
//! run from the oldest delivery, and single acks for those behind one that is still open.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use lapin::Channel;
use lapin::options::{BasicAckOptions, BasicRejectOptions};
use tokio::sync::mpsc;

use crate::connection::{CallError, Link};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Ack,
    Requeue,
}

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
}

impl Ledger {
    fn settle(&mut self, verdicts: &mut Vec<(u64, Verdict)>) -> Vec<Frame> {
        verdicts.sort_unstable();
        let mut frames = Vec::new();
        for (tag, verdict) in verdicts.drain(..) {
            if tag > self.highest {
                self.open_below.extend(self.highest + 1..tag);
                self.highest = tag;
            } else {
                self.open_below.remove(&tag);
            }
            let oldest = self.open_below.first().is_none_or(|open| *open > tag);
            match (verdict, frames.last_mut()) {
                (Verdict::Requeue, _) => frames.push(Frame::Requeue(tag)),
                (Verdict::Ack, Some(Frame::AckUpTo(last))) if oldest => *last = tag,
                (Verdict::Ack, _) if oldest => frames.push(Frame::AckUpTo(tag)),
                (Verdict::Ack, _) => frames.push(Frame::Ack(tag)),
            }
        }
        frames
    }
}

/// Settles until every ticket of the subscription is gone, or the channel is.
pub(super) async fn settle(
    link: &Link,
    channel: &Channel,
    finished: &mut mpsc::UnboundedReceiver<(u64, Verdict)>,
) -> Result<(), CallError> {
    let (mut ledger, mut verdicts) = (Ledger::default(), Vec::new());
    while finished.recv_many(&mut verdicts, usize::MAX).await > 0 {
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
                    channel
                        .basic_reject(tag, BasicRejectOptions { requeue: true })
                        .await
                }
            }
        };
        // These are first polled in order, which is the order that they reach the wire in.
        link.call(try_join_all(
            ledger.settle(&mut verdicts).into_iter().map(send),
        ))
        .await?;
    }
    Ok(())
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
