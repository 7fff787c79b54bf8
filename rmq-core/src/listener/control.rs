//! Stops, starts and reports on listeners while the application runs.

use std::fmt;
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use crate::error::Error;
use crate::handler::{Context, Extractor, HandlerResult};
use crate::support::sync::lock;

/// What a listener is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ListenerStatus {
    /// It is subscribing to its queue.
    Starting,
    /// It is taking messages.
    Consuming,
    /// Its breaker is open, as message after message has failed, lately with this error. It
    /// takes a few messages as probes, until one succeeds.
    Probing(String),
    /// It should be consuming and is not, for this reason. It keeps trying.
    Recovering(String),
    /// It takes no more messages, and is finishing those that it has begun.
    Stopping,
    /// It holds no message.
    Stopped,
}

impl fmt::Display for ListenerStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Starting => f.write_str("starting"),
            Self::Consuming => f.write_str("consuming"),
            Self::Probing(error) => write!(f, "probing, as its breaker is open: {error}"),
            Self::Recovering(why) => write!(f, "recovering: {why}"),
            Self::Stopping => f.write_str("stopping"),
            Self::Stopped => f.write_str("stopped"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Wish {
    Run,
    Stop,
    /// The application is shutting down, and nothing starts the listener again.
    End,
}

/// What is asked of one listener, and what it is doing.
pub(crate) struct Control {
    pub(crate) id: String,
    state: watch::Sender<(Wish, ListenerStatus)>,
    /// The error of the outage, while the breaker is open.
    outage: Mutex<Option<String>>,
}

impl Control {
    fn new(id: String, run: bool) -> Self {
        let state = match run {
            true => (Wish::Run, ListenerStatus::Starting),
            false => (Wish::Stop, ListenerStatus::Stopped),
        };
        Self {
            id,
            state: watch::Sender::new(state),
            outage: Mutex::new(None),
        }
    }

    pub(crate) fn status(&self) -> ListenerStatus {
        match (&self.state.borrow().1, &*lock(&self.outage)) {
            (ListenerStatus::Consuming, Some(error)) => ListenerStatus::Probing(error.clone()),
            (status, _) => status.clone(),
        }
    }

    /// Whether it has a consumer, be its breaker open or closed.
    #[cfg(any(feature = "http", feature = "testing"))]
    pub(crate) fn is_subscribed(&self) -> bool {
        self.state.borrow().1 == ListenerStatus::Consuming
    }

    pub(super) fn report_outage(&self, error: Option<String>) {
        *lock(&self.outage) = error;
    }

    pub(crate) fn should_run(&self) -> bool {
        self.state.borrow().0 == Wish::Run
    }

    /// Gives whether that is news.
    pub(super) fn report(&self, status: ListenerStatus) -> bool {
        self.state
            .send_if_modified(|state| std::mem::replace(&mut state.1, status) != state.1)
    }

    pub(super) async fn until_should_run(&self, run: bool) {
        self.until(|wish, _| (wish == Wish::Run) == run).await;
    }

    fn wish(&self, wish: Wish) {
        self.state.send_modify(|state| {
            if state.0 != Wish::End {
                state.0 = wish;
            }
        });
    }

    /// Waits for the outcome of the first try at subscribing, if there is to be one.
    async fn started(&self) {
        use ListenerStatus::{Consuming, Recovering};
        self.until(|wish, status| wish != Wish::Run || matches!(status, Consuming | Recovering(_)))
            .await;
    }

    async fn until(&self, reached: impl Fn(Wish, &ListenerStatus) -> bool) {
        // The sender is in `self`, so the wait cannot fail.
        let _ = self
            .state
            .subscribe()
            .wait_for(|(wish, status)| reached(*wish, status))
            .await;
    }
}

/// Controls an application's listeners by id. Get it from
/// [`RunningApp::listeners`](crate::RunningApp::listeners), or take it as a parameter.
#[derive(Clone)]
pub struct Listeners(pub(crate) Arc<[Arc<Control>]>);

impl Listeners {
    /// One control for each id, with whether it starts with the application.
    pub(crate) fn new(ids: impl Iterator<Item = (String, bool)>) -> Self {
        Self(
            ids.map(|(id, run)| Arc::new(Control::new(id, run)))
                .collect(),
        )
    }

    pub(crate) fn of_all<'a>(each: impl Iterator<Item = &'a Self>) -> Self {
        Self(each.flat_map(|some| some.0.iter().cloned()).collect())
    }

    /// The id of every listener.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|control| control.id.as_str())
    }

    /// What the listener is doing.
    pub fn status(&self, id: &str) -> Result<ListenerStatus, Error> {
        Ok(self.control(id)?.status())
    }

    /// Starts the listener. Returns once it is consuming, or has begun to recover.
    pub async fn start(&self, id: &str) -> Result<(), Error> {
        let control = self.control(id)?;
        control.wish(Wish::Run);
        control.started().await;
        Ok(())
    }

    /// Stops the listener, even in an outage. Returns once it takes no more messages; calls that
    /// are running then finish, so a listener may stop itself.
    pub async fn stop(&self, id: &str) -> Result<(), Error> {
        use ListenerStatus::{Stopped, Stopping};
        let control = self.control(id)?;
        control.wish(Wish::Stop);
        control
            .until(|wish, status| wish == Wish::Run || matches!(status, Stopping | Stopped))
            .await;
        Ok(())
    }

    pub(crate) async fn started(&self) {
        for control in self.0.iter() {
            control.started().await;
        }
    }

    /// Stops all of them for good, and waits for their running calls.
    pub(crate) async fn end(&self) {
        self.0.iter().for_each(|control| control.wish(Wish::End));
        for control in self.0.iter() {
            control
                .until(|_, status| *status == ListenerStatus::Stopped)
                .await;
        }
    }

    /// Records that the containers are gone, so that nobody waits for them.
    pub(crate) fn abort(&self) {
        for control in self.0.iter() {
            control
                .state
                .send_replace((Wish::End, ListenerStatus::Stopped));
        }
    }

    fn control(&self, id: &str) -> Result<&Control, Error> {
        let found = self.0.iter().find(|control| control.id == id);
        found
            .map(Arc::as_ref)
            .ok_or_else(|| Error::UnknownListener(id.to_owned()))
    }
}

impl fmt::Debug for Listeners {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(self.0.iter().map(|control| (&control.id, control.status())))
            .finish()
    }
}

impl Extractor for Listeners {
    fn extract(context: &Context<'_>) -> HandlerResult<Self> {
        Ok(Self::clone(&*context.state::<Self>()?))
    }
}
