//! Runs an application against a private broker, skips its time, and injects faults.
//!
//! The application runs its production code over real AMQP; only the broker is `rmq-broker`.

mod explore;
mod rig;
mod sent;
mod settle;
mod time;

use std::any::{Any, type_name_of_val};
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use explore::{Exploration, Explored, Finding, explore};
use rig::Rig;
pub use rmq_broker::Broker;

use crate::admin::DeadLetter;
use crate::admin::sweep::{Action, Sweep, Watch};
use crate::amqp::Properties;
use crate::app::App;
use crate::client::Outgoing;
use crate::error::Error;
use crate::handler::{HandlerResult, State};
use crate::listener::{Container, Listeners};
use crate::message::{Message, Payload};
use crate::schedule::Runner;
use crate::service::Service;
use crate::support::sync::lock;
use crate::template::{Destination, RabbitTemplate};
use crate::topology::dead_queue_name;

/// An application under test, with a broker of its own. Both stop when this is dropped.
///
/// Its methods panic rather than return errors, as assertions do. Jobs run only when
/// [`run_job`](Self::run_job) asks, unless it is to [follow schedules](Self::follow_schedules).
///
/// ```
/// # use rmq_core::{prelude::*, testing::TestApp};
/// # use std::time::Duration;
/// #[listener(queue = "q.orders")]
/// async fn ship(_id: u64) -> HandlerResult {
///     Err(HandlerError::new("out of stock"))
/// }
///
/// # #[tokio::main] async fn main() {
/// let app = TestApp::start(App::new().register(ship)).await;
/// app.rabbit().convert_and_send("q.orders", &7).await.unwrap();
/// app.advance(Duration::from_secs(71)).await;
/// assert_eq!(app.dead_letters("q.orders").await[0].attempts(), 4);
/// # }
/// ```
pub struct TestApp {
    rig: Arc<Rig>,
    /// Which of the brokers its template, its views and its faults are of.
    index: usize,
    /// The same application, as seen on each further broker.
    others: Vec<TestApp>,
}

impl TestApp {
    /// Starts a broker and the application. `rmq.url` and the other connection keys are ignored,
    /// and so is `rmq.http`. Override any other key with [`App::set`], and state with
    /// [`App::state`].
    pub async fn start(app: App) -> Self {
        Self::try_start(app)
            .await
            .unwrap_or_else(|error| panic!("{error}"))
    }

    /// The same, for a test that expects start-up to fail.
    pub async fn try_start(app: App) -> Result<Self, Error> {
        Ok(Self::of(Rig::start(app, None).await?))
    }

    fn of(rig: Rig) -> Self {
        let rig = Arc::new(rig);
        let view = |index, others| Self {
            rig: rig.clone(),
            index,
            others,
        };
        view(
            0,
            (1..rig.brokers.len())
                .map(|index| view(index, Vec::new()))
                .collect(),
        )
    }

    /// How long a wait may go without progress before it fails, instead of 10 s.
    #[must_use]
    pub fn wait_limit(self, wait_limit: Duration) -> Self {
        *lock(&self.rig.wait_limit) = wait_limit;
        self
    }

    /// The same application, with the template, the queues and the faults of a further
    /// [broker](App::broker). Settling and skipping time always cover all brokers.
    #[track_caller]
    pub fn on(&self, broker: &str) -> &TestApp {
        let mut views = self.others.iter().chain([self]);
        match views.find(|view| view.service().services.config.settings().broker_name() == broker) {
            Some(view) => view,
            None => panic!("{}", Error::UnknownBroker(broker.into())),
        }
    }

    /// The application's template.
    pub fn rabbit(&self) -> RabbitTemplate {
        self.rig.rabbits[self.index].clone()
    }

    /// Stops, starts and reports on the application's listeners.
    pub fn listeners(&self) -> Listeners {
        self.rig.app().listeners()
    }

    /// The application's database.
    #[cfg(feature = "database")]
    #[track_caller]
    pub fn database<DB: crate::Backend>(&self) -> crate::Database<DB> {
        self.rig
            .app()
            .database()
            .unwrap_or_else(|error| panic!("{error}"))
    }

    /// The broker, for its faults: `restart`, `cut_connections`, `black_hole`,
    /// `block_publishers`, `nack_next_confirms`, `lose_next_confirms` and `lose_acks`.
    pub fn broker(&self) -> &Broker {
        &self.rig.brokers[self.index]
    }

    /// The application's state of this type.
    #[track_caller]
    pub fn state<T: Send + Sync + 'static>(&self) -> State<T> {
        match self.service().services.states.get() {
            Some(state) => state,
            None => panic!(
                "the application has no state of type {}",
                std::any::type_name::<T>()
            ),
        }
    }

    /// Runs a job once, settles, and gives the job's result. `job` is its function, or its id.
    pub async fn run_job(&self, job: impl Any) -> HandlerResult {
        let id = (&job as &dyn Any).downcast_ref::<&str>().copied();
        let name = id.unwrap_or(type_name_of_val(&job));
        let is_it = |job: &&Arc<Runner>| job.plan.id == name || job.plan.origin.path == name;
        let Some(runner) = self.service().jobs.iter().chain(self.jobs()).find(is_it) else {
            let ids: Vec<_> = self.jobs().map(|job| &job.plan.id).collect();
            panic!("{name} is not among the registered jobs, {ids:?}");
        };
        self.run(runner.clone()).await
    }

    async fn run(&self, job: Arc<Runner>) -> HandlerResult {
        let run = tokio::spawn(async move { job.run(None).await });
        self.settle_until(|| run.is_finished()).await;
        run.await?
    }

    /// Settles, then gives what is parked in the dead queue of `queue`.
    pub async fn dead_letters(&self, queue: &str) -> Vec<DeadLetter> {
        self.queued(&dead_queue_name(queue))
            .await
            .into_iter()
            .map(DeadLetter::new)
            .collect()
    }

    /// Sends all that is parked for `queue` back to it, as `rmq dead replay` does, and settles.
    /// Gives how many letters went.
    pub async fn replay(&self, queue: &str) -> u64 {
        self.replay_if(queue, |_| true).await
    }

    /// The same for the letters that `wanted` chooses. The others stay, in order.
    pub async fn replay_if(&self, queue: &str, wanted: impl Fn(&DeadLetter) -> bool + Sync) -> u64 {
        self.settle().await;
        let watch = Watch::until(Default::default());
        let sweep = Sweep::new(
            self.service().services.rabbit.client(),
            queue,
            &wanted,
            &watch,
        );
        if let Err(error) = sweep.run(Action::Replay(None)).await {
            panic!("cannot replay: {error}\n{}", self.picture());
        }
        self.settle().await;
        watch.progress().done
    }

    /// Settles, then gives what lies in a queue, leaving it there. `T` may be [`Message`].
    pub async fn queued<T: Payload>(&self, queue: &str) -> Vec<T> {
        self.settle().await;
        let Some(messages) = self.broker().peek(queue) else {
            panic!("there is no queue {queue:?}\n{}", self.picture());
        };
        let decode = |each: &Outgoing| self.decode(&each.message);
        self.read(messages).iter().map(decode).collect()
    }

    /// Settles, then gives all that was sent to this queue or `(exchange, routing_key)`.
    pub async fn published<T: Payload>(&self, to: impl Into<Destination>) -> Vec<T> {
        let to = to.into();
        let all = self.all_published().await;
        let is_to = |sent: &&Outgoing| to == (&sent.exchange, &sent.routing_key).into();
        all.iter()
            .filter(is_to)
            .map(|sent| self.decode(&sent.message))
            .collect()
    }

    /// Settles, then gives every message that was published, copies for retries included.
    pub async fn all_published(&self) -> Vec<Outgoing> {
        self.settle().await;
        self.read(self.broker().published())
    }

    /// An exploration repeats sends, so there those with one id are one.
    fn read(&self, stored: Vec<rmq_broker::Message>) -> Vec<Outgoing> {
        let (mut all, mut seen) = (
            Vec::from_iter(stored.into_iter().flat_map(read)),
            HashSet::new(),
        );
        if self.rig.director.is_some() {
            all.retain(
                |Outgoing {
                     exchange,
                     routing_key,
                     message,
                     ..
                 }| {
                    let is_new =
                        |id: &str| seen.insert([exchange, routing_key, id].map(String::from));
                    message.message_id().is_none_or(is_new)
                },
            );
        }
        all
    }

    /// Shuts the application down as SIGTERM would, and gives the broker to look at.
    pub async fn shutdown(self) -> Broker {
        drop(self.others);
        let rig = Arc::into_inner(self.rig).expect("views are only ever borrowed");
        rig.shutdown()
            .await
            .unwrap_or_else(|error| panic!("{error}"))
    }

    fn service(&self) -> &Service {
        &self.rig.app().services[self.index]
    }

    fn parts(&self) -> impl Iterator<Item = (&Service, &Broker)> {
        self.rig.app().services.iter().zip(self.rig.brokers.iter())
    }

    fn containers(&self) -> impl Iterator<Item = &Arc<Container>> {
        self.parts().flat_map(|(service, _)| &service.containers)
    }

    fn jobs(&self) -> impl Iterator<Item = &Arc<Runner>> {
        self.parts().flat_map(|(service, _)| &service.jobs)
    }

    fn decode<T: Payload>(&self, message: &Message) -> T {
        let decoded = self.service().services.rabbit.converters().decode(message);
        decoded.unwrap_or_else(|why| panic!("{why}, in {message:?}"))
    }
}

impl fmt::Debug for TestApp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TestApp")
            .field(self.rig.app())
            .field(self.broker())
            .finish()
    }
}

/// The messages that a listener would see: one, or those of a batch.
fn read(stored: rmq_broker::Message) -> Vec<Outgoing> {
    let whole = Message::received(stored.body, Properties(stored.properties));
    let parts = whole.is_spring_batch().then(|| whole.split_batch().ok());
    let address =
        |message| Outgoing::new(stored.exchange.clone(), stored.routing_key.clone(), message);
    parts
        .flatten()
        .unwrap_or(vec![whole])
        .into_iter()
        .map(address)
        .collect()
}
