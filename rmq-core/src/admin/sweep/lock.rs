//! Lets one reader at a time have a dead queue: two would each see only a part of it.
//!
//! The lock is the exclusive consumer of an empty queue, so the broker frees it if its holder dies.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::SweepError;
use crate::amqp::{CallError, Channel, Declaration, Link};
use crate::message::check_short;

const LONGEST_WAIT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Lock {
    name: String,
    channel: Channel,
}

enum Attempt {
    Won(Lock),
    Taken,
    Forbidden,
}

impl Lock {
    /// Waits for its turn. An account that may not declare the lock goes without, as does a
    /// name too long to extend: the lock keeps counts right, and nothing is lost without it.
    pub(super) async fn take(link: &Arc<Link>, queue: &str) -> Result<Option<Self>, SweepError> {
        let name = format!("{queue}.lock");
        if check_short("name", &name).is_err() {
            return Ok(None);
        }
        let deadline = Instant::now() + LONGEST_WAIT;
        while Instant::now() < deadline {
            match Self::attempt(link, name.clone()).await? {
                Attempt::Won(lock) => return Ok(Some(lock)),
                Attempt::Forbidden => return Ok(None),
                Attempt::Taken => sleep(PAUSE).await,
            }
        }
        Err(SweepError::Unavailable(format!(
            "another command or console has been going through {queue:?} for more than \
             {LONGEST_WAIT:?}; try again when it has finished"
        )))
    }

    async fn attempt(link: &Arc<Link>, name: String) -> Result<Attempt, CallError> {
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
