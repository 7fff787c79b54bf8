//! The whole policy on messages that fail, come back too often, or kill the process.
//!
//! `policy` and `breaker` decide a failed message's fate, and `copy` and `placement` move it. The
//! caller acks the original only after its copy is confirmed and routed. `limit` keeps a quorum
//! queue from dropping a healthy message. `suspects` and `quarantine` find one that is lethal.
//! `forward` ends the way of a delayed message.

mod breaker;
mod copy;
mod forward;
mod limit;
mod placement;
mod policy;
mod quarantine;
mod suspects;

pub(crate) use breaker::{Breaker, Outage};
pub(crate) use forward::forward_due_messages;
pub(crate) use limit::DeliveryLimit;
pub(crate) use placement::{Placement, Unplaced};
pub(crate) use policy::{Failure, Fate, Policy, Reason, waiting_caller};
pub(crate) use quarantine::Quarantine;
pub(crate) use suspects::{Evidence, Ruling, Suspects};
