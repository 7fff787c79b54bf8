//! Lets one reader at a time have a dead queue: two would each see only a part of it.
//!
//! The lock is the exclusive consumer of an empty queue, so the broker frees it if its holder dies.

use std::sync::Arc;

use crate::amqp::{CallError, Channel, Declaration, Link};
use crate::message::check_short;

pub(super) struct Lock {
    name: String,
    channel: Channel,
}

pub(super) enum Attempt {
    Won(Lock),
    Taken,
    /// The account may not declare it, or the name is too long to extend. The reader then goes
    /// without: the lock keeps counts right, and nothing is lost without it.
    Forbidden,
}

impl Lock {
    pub(super) async fn attempt(link: &Arc<Link>, queue: &str) -> Result<Attempt, CallError> {
        let name = format!("{queue}.lock");
        if check_short("name", &name).is_err() {
            return Ok(Attempt::Forbidden);
        }
        let channel = link.channel().await?;
        let declaration = Declaration {
            name: &name,
            exclusive: true,
            auto_delete: true,
            ..Default::default()
        };
        match channel.declare_queue(declaration).await {
            Err(CallError::Refused(CallError::RESOURCE_LOCKED, _)) => return Ok(Attempt::Taken),
            Err(CallError::Refused(..)) => return Ok(Attempt::Forbidden),
            result => result?,
        };
        match channel.consume_with(&name, false, true).await {
            Ok(_) => Ok(Attempt::Won(Self { name, channel })),
            // Its holder is on this connection, or has just let go.
            Err(CallError::Refused(code, text))
                if code == CallError::NOT_FOUND || text.contains("exclusive") =>
            {
                Ok(Attempt::Taken)
            }
            Err(CallError::Refused(..)) => {
                // Left behind, the queue would lock out every other connection.
                let channel = link.channel().await?;
                Self { name, channel }.release().await;
                Ok(Attempt::Forbidden)
            }
            Err(lost) => Err(lost),
        }
    }

    /// Dropping frees the lock too, but not by the time the next reader asks.
    pub(super) async fn release(self) {
        // If this fails the connection is gone, and the queue with it.
        let _ = self.channel.delete_queue(&self.name).await;
        self.channel.close().await;
    }
}
