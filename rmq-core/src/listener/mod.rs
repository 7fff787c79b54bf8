//! Listeners: from what was written, to a plan, to the container that carries it out.
//!
//! A delivery passes `subscription` → `inbox` → `worker` (or `batch`) → `outcome` → `acks`.

mod acks;
mod batch;
mod builder;
mod container;
mod control;
mod inbox;
mod outcome;
mod plan;
mod planner;
mod subscription;
mod ticket;
mod worker;

pub use builder::Listener;
pub(crate) use container::Container;
pub use control::{ListenerStatus, Listeners};
pub(crate) use plan::Plan;
pub(crate) use planner::plan_all;
