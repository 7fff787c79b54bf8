//! Keeps a quorum queue from dropping a message that was only held too often.
//!
//! Every stop, crash and lost connection counts against all that a consumer holds. A message that
//! nears the limit is sent to its queue again, which starts its count afresh.

use crate::message::{Envelope, names};

/// RabbitMQ 4's limit for a quorum queue that states none.
const DEFAULT: i64 = 20;
/// Taken for a limit that cannot be seen, as from another program's declaration or a policy.
const LOW: i64 = 3;

#[derive(Clone, Copy, Debug)]
pub(crate) struct DeliveryLimit {
    renew_at: i64,
}

impl DeliveryLimit {
    /// Renewing takes a message out of its order, so an `ordered` listener leaves it as late as
    /// it can.
    pub(crate) fn new(known: Option<i64>, ordered: bool) -> Self {
        let renew_at = match known.unwrap_or(if ordered { DEFAULT } else { LOW }) {
            ..0 => i64::MAX,
            // The margin allows for more crashes before the copy is confirmed.
            limit => (limit - (limit / 2).min(5)).max(1),
        };
        Self { renew_at }
    }

    pub(crate) fn is_near(self, envelope: &Envelope) -> bool {
        let count = || envelope.header(names::DELIVERY_COUNT)?.as_i64();
        envelope.redelivered() && count().is_some_and(|count| count >= self.renew_at)
    }
}
