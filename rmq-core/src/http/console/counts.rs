//! The depths of the application's queues. However many pages are open, the broker is asked once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::Service;
use crate::admin::sweep::Depths;
use crate::amqp::{CallError, Link};
use crate::support::sync::lock;

const FRESH_FOR: Duration = Duration::from_millis(500);
/// The page does not wait longer than this for a slow broker, and gets the depths from before.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Counts {
    latest: Arc<Mutex<HashMap<String, u64>>>,
    asking: Arc<tokio::sync::Mutex<Asker>>,
}

#[derive(Default)]
struct Asker {
    depths: Option<Depths>,
    asked: Option<Instant>,
}

impl Counts {
    /// A queue is left out if it is missing or the broker is out of reach.
    pub(super) async fn of(&self, service: &Service, queues: Vec<String>) -> HashMap<String, u64> {
        let consuming = &service.services.rabbit.client().consuming;
        // An application with no listener has not opened this connection yet.
        let Ok(Some(link)) = timeout(Duration::from_millis(50), consuming.link()).await else {
            return HashMap::new();
        };
        if let Ok(mut asker) = self.asking.clone().try_lock_owned()
            && asker.asked.is_none_or(|at| at.elapsed() > FRESH_FOR)
        {
            let latest = self.latest.clone();
            service.services.tasks.spawn(async move {
                *lock(&latest) = asker.ask(link, queues).await;
            });
        }
        drop(timeout(PATIENCE, self.asking.lock()).await);
        lock(&self.latest).clone()
    }
}

impl Asker {
    async fn ask(&mut self, link: Arc<Link>, queues: Vec<String>) -> HashMap<String, u64> {
        self.depths.take_if(|depths| depths.link.id() != link.id());
        let depths = self.depths.get_or_insert_with(|| Depths::new(link));
        let mut found = HashMap::new();
        for queue in queues {
            match depths.of(&queue).await {
                Ok(depth) => drop(found.insert(queue, depth)),
                Err(CallError::Refused(..)) => {}
                Err(CallError::Lost(_)) => break,
            }
        }
        self.asked = Some(Instant::now());
        found
    }
}
