//! Listeners: from what was written, to a plan, to the container that carries it out.
//!
//! A delivery passes `intake` → `dispatch` → `call` (or `batch`) → `settle` → `acks`. Only
//! `dispatch` decides anything; the `container` gives it events and carries out its commands.

mod acks;
mod batch;
mod builder;
mod call;
mod consumer;
mod container;
mod control;
#[cfg_attr(
    not(all(feature = "http", feature = "testing")),
    allow(
        dead_code,
        reason = "some questions come only from the console or the test kit"
    )
)]
mod dispatch;
mod inbox;
mod intake;
mod key;
mod plan;
mod planner;
mod quarantine;
mod report;
mod rules;
mod settle;
mod supervise;
mod upkeep;

pub use builder::Listener;
pub(crate) use container::Container;
pub use control::{ListenerStatus, Listeners};
#[cfg(feature = "testing")]
pub(crate) use dispatch::Order;
pub(crate) use plan::Plan;
pub(crate) use planner::plan_all;
#[cfg(feature = "asyncapi")]
pub(crate) use {key::Key, plan::Route};
