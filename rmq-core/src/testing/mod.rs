//! Runs an application against a private broker, skips its time, and injects faults.
//!
//! The application runs its production code over real AMQP; only the broker is `rmq-broker`.

mod settle;

use std::any::{Any, type_name_of_val};
use std::sync::Arc;
use std::time::Duration;

pub use rmq_broker::Broker;

use crate::admin::DeadLetter;
use crate::admin::sweep::{Action, Sweep, Watch};
use crate::amqp::Properties;
use crate::app::{App, RunningApp};
use crate::client::{Outgoing, start_broker};
use crate::error::Error;
use crate::handler::{HandlerResult, State};
use crate::listener::{Container, Listeners};
use crate::message::{Message, Payload};
use crate::template::{Destination, RabbitTemplate};
use crate::topology::dead_queue_name;

/// An application under test, with a broker of its own. Both stop when this is dropped.
///
/// Its methods panic rather than return errors, as assertions do. Jobs run only when
/// [`run_job`](Self::run_job) asks.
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
#[derive(Debug)]
pub struct TestApp {
    app: RunningApp,
    broker: Broker,
    wait_limit: Duration,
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
        let broker = start_broker(Broker::builder().record_published()).await?;
        let mut app = app.set("rmq.http", "off");
        app.sources.broker_url = Some(broker.url());
        let app = RunningApp::assemble(app.blueprint()?).await?;
        app.service.start_listeners().await?;
        Ok(Self {
            app,
            broker,
            wait_limit: Duration::from_secs(10),
        })
    }

    /// How long a wait may go without progress before it fails, instead of 10 s.
    #[must_use]
    pub fn wait_limit(self, wait_limit: Duration) -> Self {
        Self { wait_limit, ..self }
    }

    /// The application's template.
    pub fn rabbit(&self) -> RabbitTemplate {
        self.app.rabbit()
    }

    /// Stops, starts and reports on the application's listeners.
    pub fn listeners(&self) -> Listeners {
        self.app.listeners()
    }

    /// The application's database.
    #[cfg(feature = "database")]
    #[track_caller]
    pub fn database<DB: crate::Backend>(&self) -> crate::Database<DB> {
        self.app
            .database()
            .unwrap_or_else(|error| panic!("{error}"))
    }

    /// The broker, for its faults: `restart`, `cut_connections`, `black_hole`,
    /// `block_publishers`, `nack_next_confirms` and `lose_next_confirms`.
    pub fn broker(&self) -> &Broker {
        &self.broker
    }

    /// The application's state of this type.
    #[track_caller]
    pub fn state<T: Send + Sync + 'static>(&self) -> State<T> {
        match self.app.service.services.states.get() {
            Some(state) => state,
            None => panic!(
                "the application has no state of type {}",
                std::any::type_name::<T>()
            ),
        }
    }

    /// Skips time on the broker, and for listeners' breakers, rates and retries in place. It goes
    /// from deadline to deadline and settles after each, so a chain of retries plays out in order.
    pub async fn advance(&self, duration: Duration) {
        let clock = &self.app.service.services.clock;
        let mut left = duration;
        loop {
            self.settle().await;
            let wait_of = |container: &Arc<Container>| {
                container
                    .dispatch(|dispatcher, now| Some(dispatcher.deadline(now)?.saturating_sub(now)))
            };
            let listeners = self.app.service.containers.iter().filter_map(wait_of);
            let next = listeners.chain(self.broker.next_deadline()).min();
            let step = match next.filter(|next| *next <= left) {
                Some(next) => next,
                None if left.is_zero() => return,
                None => left,
            };
            self.broker.advance(step);
            clock.advance(step);
            left -= step;
        }
    }

    /// Runs a job once, settles, and gives the job's result. `job` is its function, or its id.
    pub async fn run_job(&self, job: impl Any) -> HandlerResult {
        let id = (&job as &dyn Any).downcast_ref::<&str>().copied();
        let name = id.unwrap_or(type_name_of_val(&job));
        let jobs = &self.app.service.jobs;
        let Some(runner) = jobs
            .iter()
            .find(|job| job.plan.id == name || job.plan.origin.path == name)
        else {
            let ids: Vec<_> = jobs.iter().map(|job| &job.plan.id).collect();
            panic!("{name} is not among the registered jobs, {ids:?}");
        };
        let runner = runner.clone();
        let run = tokio::spawn(async move { runner.run(None).await });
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
            self.app.service.services.rabbit.client(),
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
        let Some(messages) = self.broker.peek(queue) else {
            panic!("there is no queue {queue:?}\n{}", self.picture());
        };
        messages
            .into_iter()
            .flat_map(read)
            .map(|each| self.decode(&each.message))
            .collect()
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
        self.broker.published().into_iter().flat_map(read).collect()
    }

    /// Shuts the application down as SIGTERM would, and gives the broker to look at.
    pub async fn shutdown(self) -> Broker {
        self.app
            .shutdown()
            .await
            .unwrap_or_else(|error| panic!("{error}"));
        self.broker
    }

    fn decode<T: Payload>(&self, message: &Message) -> T {
        let decoded = self
            .app
            .service
            .services
            .rabbit
            .converters()
            .decode(message);
        decoded.unwrap_or_else(|why| panic!("{why}, in {message:?}"))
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
