//! Lets one reader at a time have a dead queue: two would each see only a part of it.
//!
//! The lock is the exclusive consumer of an empty queue, so the broker frees it if its holder dies.

use std::time::Duration;

use lapin::options::{BasicConsumeOptions, QueueDeclareOptions};
use lapin::types::ShortString;
use lapin::{Channel, Consumer};
use tokio::time::{Instant, sleep};

use super::SweepError;
use crate::connection::{CallError, Link};

const LONGEST_WAIT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(250);
const RESOURCE_LOCKED: u16 = 405;

pub(super) struct Lock {
    name: ShortString,
    channel: Channel,
    _consumer: Consumer,
}

enum Attempt {
    Won(Box<Lock>),
    Taken,
    Forbidden,
}

impl Lock {
    /// Waits for its turn. An account that may not declare the lock goes without, as does a
    /// name too long to extend: the lock keeps counts right, and nothing is lost without it.
    pub(super) async fn take(link: &Link, queue: &str) -> Result<Option<Self>, SweepError> {
        let Ok(name) = ShortString::try_new(format!("{queue}.lock")) else {
            return Ok(None);
        };
        let deadline = Instant::now() + LONGEST_WAIT;
        while Instant::now() < deadline {
            match Self::attempt(link, name.clone()).await? {
                Attempt::Won(lock) => return Ok(Some(*lock)),
                Attempt::Forbidden => return Ok(None),
                Attempt::Taken => sleep(PAUSE).await,
            }
        }
        Err(SweepError::Unavailable(format!(
            "another command or console has been going through {queue:?} for more than \
             {LONGEST_WAIT:?}; try again when it has finished"
        )))
    }

    async fn attempt(link: &Link, name: ShortString) -> Result<Attempt, CallError> {
        let channel = link.channel().await?;
        let options = QueueDeclareOptions {
            exclusive: true,
            auto_delete: true,
            ..Default::default()
        };
        let declare = channel.queue_declare(name.clone(), options, Default::default());
        match link.call(declare).await {
            Err(CallError::Refused(RESOURCE_LOCKED, _)) => return Ok(Attempt::Taken),
            Err(CallError::Refused(..)) => return Ok(Attempt::Forbidden),
            result => result?,
        };
        let options = BasicConsumeOptions {
            exclusive: true,
            ..Default::default()
        };
        let consume = channel.basic_consume(name.clone(), "".into(), options, Default::default());
        match link.call(consume).await {
            Ok(_consumer) => Ok(Attempt::Won(Box::new(Self {
                name,
                channel,
                _consumer,
            }))),
            // Its holder is on this connection, or has just let go.
            Err(CallError::Refused(code, text))
                if code == CallError::NOT_FOUND || text.contains("exclusive") =>
            {
                Ok(Attempt::Taken)
            }
            Err(CallError::Refused(..)) => {
                // Left behind, the queue would lock out every other connection.
                delete(link, &link.channel().await?, name).await;
                Ok(Attempt::Forbidden)
            }
            Err(lost) => Err(lost),
        }
    }

    /// Dropping frees the lock too, but not by the time the next reader asks.
    pub(super) async fn release(self, link: &Link) {
        delete(link, &self.channel, self.name).await;
    }
}

async fn delete(link: &Link, channel: &Channel, name: ShortString) {
    // If this fails the connection is gone, and the queue with it.
    let _ = link
        .call(channel.queue_delete(name, Default::default()))
        .await;
    link.close_channel(channel).await;
}
