//! Keeps one connection up: dials every endpoint in turn, for ever, and hands out the live link.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};

use crate::amqp::{ChannelLimit, Dialer, Link};
use crate::config::Endpoint;
use crate::error::Error;
use crate::support::backoff::Backoff;
use crate::support::sync::Tasks;
use crate::support::threads;
use crate::telemetry::meters;

/// How often a limit on channels that is in the way is tried again.
const LIMIT_CHECK: Duration = Duration::from_secs(10);

#[derive(Clone)]
enum State {
    /// No link yet, or none any more; `round` is how the last pass over the endpoints ended.
    Down {
        round: Option<Round>,
    },
    Up(Arc<Link>),
    Closed,
}

#[derive(Clone)]
struct Round {
    errors: String,
    refused: bool,
}

/// What the first connection does about a broker that cannot be reached.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Patience {
    /// Waits for it to come up.
    Wait,
    /// Fails once every endpoint has been tried.
    OneRound,
}

#[derive(Clone)]
pub(crate) struct Connector(Arc<Shared>);

struct Shared {
    state: watch::Sender<State>,
    /// Nothing is dialled until a link is asked for.
    wanted: Notify,
    supervisor: Tasks,
}

impl Connector {
    /// `name` is what operators see in the broker's list of connections.
    pub(crate) fn new(dialer: Arc<Dialer>, name: String) -> Self {
        let shared = Arc::new(Shared {
            state: watch::Sender::new(State::Down { round: None }),
            wanted: Notify::new(),
            supervisor: Tasks::on(threads::io()),
        });
        shared
            .supervisor
            .spawn(supervise(Self(shared.clone()), dialer, name));
        Self(shared)
    }

    /// The link, if one is up now.
    pub(crate) fn current(&self) -> Option<Arc<Link>> {
        match &*self.0.state.borrow() {
            State::Up(link) if link.is_alive() => Some(link.clone()),
            _ => None,
        }
    }

    /// Waits for a live link; `None` once the connector is closed.
    pub(crate) async fn link(&self) -> Option<Arc<Link>> {
        match self.until(|_| false).await {
            State::Up(link) => Some(link),
            _ => None,
        }
    }

    /// Waits for a link at start-up, when a refusal is more likely a mistake than an outage.
    pub(crate) async fn first_link(&self, patience: Patience) -> Result<Arc<Link>, Error> {
        match self
            .until(|round| round.refused || patience == Patience::OneRound)
            .await
        {
            State::Up(link) => Ok(link),
            State::Down { round: Some(round) } => Err(Error::Connect(round.errors)),
            _ => Err(Error::Connect("the connection was closed".into())),
        }
    }

    async fn until(&self, gives_up: impl Fn(&Round) -> bool) -> State {
        self.0.wanted.notify_one();
        let mut states = self.0.state.subscribe();
        let reached = states.wait_for(|state| match state {
            State::Up(link) => link.is_alive(),
            State::Down { round } => round.as_ref().is_some_and(&gives_up),
            State::Closed => true,
        });
        reached.await.map_or(State::Closed, |state| state.clone())
    }

    /// Why nothing can be published now, if that is so.
    pub(crate) fn trouble(&self) -> Option<String> {
        match &*self.0.state.borrow() {
            State::Up(link) if link.is_alive() => link
                .is_blocked()
                .then(|| "the broker has blocked publishing".into()),
            State::Down { round: Some(round) } => Some(round.errors.clone()),
            State::Closed => Some("the application has shut down".into()),
            _ => Some("not connected to the broker".into()),
        }
    }

    /// Waits until the link is down or blocked.
    pub(crate) async fn troubled(&self) {
        if let Some(link) = self.current() {
            link.until_blocked_is(true).await;
        }
    }

    /// Says goodbye to the broker, if it listens, and stops reconnecting.
    pub(crate) async fn close(&self) {
        if let Some(link) = self.retire() {
            link.close().await;
        }
    }

    /// Drops the connection at once, and stops reconnecting.
    pub(crate) fn kill(&self) {
        if let Some(link) = self.retire() {
            link.kill();
        }
    }

    fn retire(&self) -> Option<Arc<Link>> {
        self.0.supervisor.abort();
        match self.0.state.send_replace(State::Closed) {
            State::Up(link) => Some(link),
            _ => None,
        }
    }

    /// False once closed, which is final: the supervisor may be in mid-step when it is aborted.
    fn set(&self, new: State) -> bool {
        self.0.state.send_if_modified(|state| {
            let open = !matches!(state, State::Closed);
            if open {
                *state = new;
            }
            open
        })
    }
}

async fn supervise(connector: Connector, dialer: Arc<Dialer>, name: String) {
    connector.0.wanted.notified().await;
    let mut backoff = Backoff::new();
    let mut failures = Vec::new();
    let mut logged = String::new();
    let (reconnects, mut first) = (meters::reconnects(&name), true);
    let limit = Arc::<ChannelLimit>::default();
    for endpoint in dialer.endpoints.iter().cycle() {
        let dialled = dialer.dial(endpoint, &name, limit.clone()).await;
        // There is one only if it has stalled, and then it stays until there is a fresh one.
        let old = connector.current();
        let live = match (dialled, old) {
            (Ok(link), old) => {
                tracing::info!(connection = name, "connected to {endpoint}");
                reconnects.increment(u64::from(!std::mem::take(&mut first)));
                let link = Arc::new(link);
                connector.set(State::Up(link.clone()));
                old.inspect(|old| old.replaced.cancel());
                Ok(link)
            }
            (Err(failure), old) => old.ok_or(failure),
        };
        match live {
            Ok(link) => {
                let why = tokio::select! {
                    why = link.dead() => why,
                    () = link.stalled.notified() => continue,
                    never = test_limit(&dialer, endpoint, &name, &limit) => match never {},
                };
                if !connector.set(State::Down { round: None }) {
                    return;
                }
                tracing::warn!(connection = name, "lost {endpoint}: {why}; reconnecting");
                (backoff, failures, logged) = (Backoff::new(), Vec::new(), String::new());
            }
            Err(failure) => {
                failures.push(failure);
                if failures.len() < dialer.endpoints.len() {
                    continue;
                }
                let refused = failures.iter().any(|failure| failure.refused);
                let texts: Vec<String> = failures.drain(..).map(|failure| failure.text).collect();
                let errors = texts.join("; ");
                if errors != logged {
                    tracing::warn!(connection = name, "{errors}");
                    logged.clone_from(&errors);
                }
                connector.set(State::Down {
                    round: Some(Round { errors, refused }),
                });
            }
        }
        backoff.pause().await;
    }
}

/// An account's limit covers all its connections, and other replicas may have gone since. Passing
/// it costs a connection, so it is tried on one that carries nothing.
async fn test_limit(
    dialer: &Dialer,
    endpoint: &Endpoint,
    name: &str,
    limit: &ChannelLimit,
) -> Infallible {
    const MOST_AT_ONCE: usize = 64;
    loop {
        tokio::time::sleep(LIMIT_CHECK).await;
        if limit.was_reached()
            && let Ok(link) = dialer.dial(endpoint, name, Arc::default()).await
        {
            let (link, mut channels) = (Arc::new(link), Vec::new());
            while channels.len() < MOST_AT_ONCE
                && let Ok(channel) = link.channel().await
            {
                channels.push(channel);
            }
            link.close().await;
            // The broker must have counted them out again.
            tokio::time::sleep(Duration::from_secs(1)).await;
            limit.raise(channels.len());
        }
    }
}
