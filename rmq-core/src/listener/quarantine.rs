//! The task that works a listener's [`Quarantine`], one request after another.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::container::Container;
use super::dispatch::QuarantineCommand;
use crate::retry::Quarantine;
use crate::support::sync::lock;

/// Evidence stays this long after its last use, for other replicas to read too.
const TIDY_AFTER: Duration = Duration::from_secs(10);

enum Request {
    Command(QuarantineCommand),
    /// The sender is dropped once the dispatcher has the evidence.
    Look(oneshot::Sender<()>),
    Tidy,
}

type Requests = mpsc::UnboundedReceiver<(Request, TaskTrackerToken)>;

pub(super) struct Handle {
    sender: mpsc::UnboundedSender<(Request, TaskTrackerToken)>,
    /// Until the task takes it.
    receiver: Mutex<Option<Requests>>,
    busy: TaskTracker,
    marked: Notify,
}

impl Handle {
    pub(super) fn new(busy: TaskTracker) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self {
            sender,
            receiver: Mutex::new(Some(receiver)),
            busy,
            marked: Notify::new(),
        }
    }

    pub(super) fn command(&self, command: QuarantineCommand) {
        self.send(Request::Command(command));
    }

    pub(super) async fn look(&self) {
        let (sender, looked) = oneshot::channel();
        self.send(Request::Look(sender));
        let _ = looked.await;
    }

    pub(super) fn tidy(&self) {
        self.send(Request::Tidy);
    }

    /// Waits until the dispatcher is not waiting for a marker.
    pub(super) async fn until_marked(&self, container: &Arc<Container>) {
        let marked = self.marked.notified();
        if container.dispatch(|dispatcher, _| dispatcher.awaits_marker()) {
            marked.await;
        }
    }

    fn send(&self, request: Request) {
        // The task ends only with the application.
        let _ = self.sender.send((request, self.busy.token()));
    }
}

pub(super) async fn serve(container: Arc<Container>) {
    let Container {
        plan,
        services,
        topology,
        ..
    } = &*container;
    let Some(mut requests) = lock(&container.quarantine.receiver).take() else {
        return;
    };
    let client = services.rabbit.client();
    let (consuming, publisher) = (client.consuming.clone(), client.publisher.clone());
    let mut quarantine = Quarantine::new(&plan.queue.name, plan.declare, consuming, publisher);
    // The application's one permit, while this listener runs a suspect.
    let (mut permit, mut next) = (None, None);
    loop {
        let patience = match permit {
            // A suspect that is stuck must not hold up those of other listeners for ever.
            Some(_) => plan.rules.stuck_after,
            None if quarantine.is_untidy() => TIDY_AFTER,
            None => Duration::MAX,
        };
        let request = match next.take() {
            Some(request) => Ok(request),
            None => timeout(patience, requests.recv()).await,
        };
        let (request, _busy) = match request {
            Ok(Some(request)) => request,
            Ok(None) => return,
            Err(_) if permit.take().is_some() => continue,
            Err(_) => (Request::Tidy, container.busy.token()),
        };
        match request {
            Request::Command(QuarantineCommand::Mark(number, suspect)) => {
                if suspect.is_some() && permit.is_none() {
                    tokio::select! {
                        biased;
                        acquired = services.suspect.acquire() => permit = acquired.ok(),
                        request = requests.recv() => {
                            next = Some(request);
                            // Unless it has given up, the dispatcher still waits for an answer.
                            container.dispatch(|dispatcher, _| dispatcher.ask_again(number));
                            continue;
                        }
                    }
                }
                let evidence = quarantine.mark(suspect).await;
                container.dispatch(|dispatcher, now| dispatcher.marked(number, evidence, now));
                container.quarantine.marked.notify_waiters();
            }
            Request::Command(QuarantineCommand::Unmark) => {
                quarantine.unmark();
                permit = None;
            }
            Request::Command(QuarantineCommand::Forget(suspect)) => {
                quarantine.forget(suspect).await
            }
            // The queue is made only once it is needed, so most listeners have none to look at.
            Request::Look(_) if !quarantine.is_in_use() && !plan.looks_first(topology) => {}
            Request::Look(_looked) => {
                let evidence = quarantine.look().await;
                container.dispatch(|dispatcher, _| dispatcher.learn(evidence));
            }
            Request::Tidy => quarantine.tidy().await,
        }
    }
}
