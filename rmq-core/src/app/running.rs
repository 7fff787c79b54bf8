//! An application that has started: how it gets there, and how it winds down.

use std::fmt;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Blueprint, summary};
use crate::amqp::CallError;
use crate::client::{Client, Patience};
use crate::error::Error;
use crate::handler::Services;
use crate::listener::{Container, ListenerStatus, Listeners};
use crate::schedule::Runner;
use crate::support::backoff::Backoff;
use crate::telemetry::meters;
use crate::template::RabbitTemplate;
use crate::topology::Topology;

/// An application that has started. Dropping it stops it at once, as a crash would.
#[must_use = "dropping a RunningApp stops it"]
pub struct RunningApp {
    pub(crate) services: Arc<Services>,
    pub(crate) containers: Vec<Arc<Container>>,
    pub(crate) jobs: Vec<Arc<Runner>>,
    pub(super) topology: Arc<Topology>,
    listeners: Listeners,
    /// The schedules and the console's replays, which a shutdown waits for.
    pub(super) awaited: TaskTracker,
    pub(super) stopping: CancellationToken,
    #[cfg(feature = "http")]
    pub(super) server: Option<crate::http::Server>,
}

impl RunningApp {
    /// Connects, declares and starts the listeners, but not the jobs.
    pub(crate) async fn launch(blueprint: Blueprint) -> Result<Self, Error> {
        let Blueprint {
            config,
            mut states,
            listeners: plans,
            interceptors,
            ..
        } = blueprint;
        if !config.ignored_keys().is_empty() {
            tracing::warn!(
                "these keys have no meaning here: {}",
                config.ignored_keys().join(", ")
            );
        }
        #[cfg(feature = "http")]
        if config.settings().http.is_some() {
            crate::http::install_recorder();
        }
        meters::describe();
        let topology = Arc::new(blueprint.topology);
        let client = Client::new(config.settings().clone(), topology.clone()).await?;
        let rabbit = RabbitTemplate::new(client, blueprint.converters, blueprint.send_interceptors);
        let listeners = Listeners::new(plans.iter().map(|plan| (plan.id.clone(), plan.auto_start)));
        states.insert(listeners.clone());
        let (awaited, stopping) = Default::default();
        let services = Services::new(states, rabbit, config, interceptors);
        let containers = (plans.into_iter().zip(listeners.0.iter()))
            .map(|(plan, control)| {
                Container::new(plan, control.clone(), services.clone(), topology.clone())
            })
            .collect();
        let jobs = blueprint
            .jobs
            .into_iter()
            .map(|job| Runner::new(job, services.clone()))
            .collect();
        let app = Self {
            services,
            containers,
            jobs,
            topology: topology.clone(),
            listeners,
            awaited,
            stopping,
            #[cfg(feature = "http")]
            server: None,
        };
        // Before connecting, so that a wait for the broker reads as alive but not ready.
        #[cfg(feature = "http")]
        let app = app.serve().await?;

        app.connect().await?;
        app.containers.iter().for_each(Container::start);
        if !topology.is_empty() {
            app.services
                .tasks
                .spawn(keep_declared(app.rabbit(), topology.clone()));
        }
        app.listeners.started().await;
        for container in &app.containers {
            container.dispatch(|dispatcher, now| dispatcher.started(now));
        }
        summary::log(&app.containers, &app.jobs, &app.topology);
        #[cfg(feature = "http")]
        app.server.iter().for_each(|server| server.announce());
        Ok(app)
    }

    async fn connect(&self) -> Result<(), Error> {
        let client = self.services.rabbit.client();
        let declare = async {
            let mut backoff = Backoff::new();
            loop {
                let link = client
                    .publisher
                    .connector
                    .first_link(Patience::Wait)
                    .await?;
                match client.publisher.declare_once(&link).await {
                    Ok(()) => return Ok(()),
                    Err(CallError::Refused(_, text)) => return Err(Error::Declare(text)),
                    Err(CallError::Lost(why)) => tracing::warn!("cannot declare yet: {why}"),
                }
                backoff.pause().await;
            }
        };
        let consume = async {
            if !self.containers.is_empty() {
                client.consuming.first_link(Patience::Wait).await?;
            }
            Ok(())
        };
        tokio::try_join!(declare, consume).map(drop)
    }

    pub(super) fn start_jobs(&self) {
        for job in &self.jobs {
            let schedule = job.clone().follow(self.stopping.clone());
            self.services
                .tasks
                .spawn(self.awaited.track_future(schedule));
        }
    }

    /// The application's template.
    pub fn rabbit(&self) -> RabbitTemplate {
        self.services.rabbit.clone()
    }

    /// Stops, starts and reports on the application's listeners.
    pub fn listeners(&self) -> Listeners {
        self.listeners.clone()
    }

    /// Stops schedules and intake, lets running calls finish, flushes acks and confirms, and
    /// disconnects. It gives up at `rmq.shutdown-timeout`, leaving what is unfinished on the broker.
    pub async fn shutdown(self) -> Result<(), Error> {
        let client = self.services.rabbit.client();
        let drain = async {
            self.stopping.cancel();
            self.awaited.close();
            tokio::join!(self.listeners.end(), self.awaited.wait());
            client.close().await;
        };
        let drained = tokio::time::timeout(client.settings.shutdown_timeout, drain).await;
        let result = drained.map_err(|_| Error::ShutdownTimeout(self.unfinished()));
        #[cfg(feature = "http")]
        self.stop_serving().await;
        result
    }

    fn unfinished(&self) -> String {
        let listeners = self
            .containers
            .iter()
            .filter(|c| c.control.status() != ListenerStatus::Stopped);
        let jobs = self.jobs.iter().filter(|job| job.running.get() > 0);
        let names: Vec<String> = (listeners.map(|c| format!("the listener {}", c.plan.id)))
            .chain(jobs.map(|job| format!("the job {}", job.plan.id)))
            .collect();
        if names.is_empty() {
            "the broker's confirms".into()
        } else {
            names.join(" and ")
        }
    }
}

impl Drop for RunningApp {
    fn drop(&mut self) {
        self.services.tasks.abort();
        self.services.rabbit.client().kill();
        self.listeners.abort();
    }
}

impl fmt::Debug for RunningApp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunningApp")
            .field("listeners", &self.listeners)
            .finish_non_exhaustive()
    }
}

/// Deleting an exchange takes its bindings with it, and the broker tells no consumer. So
/// everything is declared again now and then, on the connection that no listener depends on.
async fn keep_declared(rabbit: RabbitTemplate, topology: Arc<Topology>) {
    let client = rabbit.client();
    let mut logged = String::new();
    loop {
        tokio::time::sleep(2 * client.settings.heartbeat).await;
        let Some(link) = client.publisher.connector.link().await else {
            return;
        };
        if !link.is_blocked()
            && let Err(CallError::Refused(_, text)) = topology.declare(&link).await
            && text != logged
        {
            tracing::error!("{text}");
            logged = text;
        }
    }
}
