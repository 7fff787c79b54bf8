//! How things refer to each other. An id is never reused, so one that outlives its queue cannot
//! reach a new queue of the same name.

use std::sync::Arc;

slotmap::new_key_type! {
    pub(crate) struct VhostId;
    pub(crate) struct ConnectionId;
    pub(crate) struct ChannelId;
    pub(crate) struct ExchangeId;
    pub(crate) struct QueueId;
    pub(crate) struct ConsumerId;
}

pub(crate) type Name = Arc<str>;
