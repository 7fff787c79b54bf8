//! An application that has started: its parts, and how it winds down.

use std::fmt;
use std::sync::Arc;

use super::Blueprint;
use crate::client::Client;
use crate::error::Error;
use crate::handler::Services;
use crate::listener::{Container, ListenerStatus, Listeners};
use crate::schedule::Runner;
use crate::service::Service;
use crate::support::text::Printable;
use crate::telemetry::meters;
use crate::template::RabbitTemplate;

/// An application that has started. Dropping it stops it at once, as a crash would.
#[must_use = "dropping a RunningApp stops it"]
pub struct RunningApp {
    pub(crate) service: Service,
    #[cfg(feature = "http")]
    pub(super) server: Option<crate::http::Server>,
}

impl RunningApp {
    /// Reaches for no broker yet.
    pub(crate) async fn assemble(blueprint: Blueprint) -> Result<Self, Error> {
        let Blueprint {
            config,
            mut states,
            listeners: plans,
            interceptors,
            ..
        } = blueprint;
        for warning in config.warnings() {
            tracing::warn!("{}", Printable(warning));
        }
        #[cfg(feature = "http")]
        if config.settings().http.is_some() {
            crate::http::install_recorder();
        }
        meters::describe();
        let topology = Arc::new(blueprint.topology);
        let client = Client::new(config.settings().clone(), topology.clone()).await?;
        let rabbit = RabbitTemplate::new(client, blueprint.converters, blueprint.send_interceptors);
        blueprint
            .database
            .iter()
            .for_each(|database| database.attach(&rabbit));
        let listeners = Listeners::new(plans.iter().map(|plan| (plan.id.clone(), plan.auto_start)));
        states.insert(listeners.clone());
        let (awaited, stopping) = Default::default();
        let services = Services::new(states, rabbit, config, interceptors);
        let containers = (plans.into_iter().zip(listeners.0.iter()))
            .map(|(plan, control)| {
                Container::new(plan, control.clone(), services.clone(), topology.clone())
            })
            .collect();
        let jobs = Runner::all(blueprint.jobs, &services);
        let app = Self {
            service: Service {
                services,
                containers,
                jobs,
                topology,
                listeners,
                awaited,
                stopping,
                failure: Arc::default(),
                database: blueprint.database,
            },
            #[cfg(feature = "http")]
            server: None,
        };
        // Before connecting, so that a wait for the broker reads as alive but not ready.
        #[cfg(feature = "http")]
        let app = app.serve().await?;
        Ok(app)
    }

    /// The application's template.
    pub fn rabbit(&self) -> RabbitTemplate {
        self.service.services.rabbit.clone()
    }

    /// Stops, starts and reports on the application's listeners.
    pub fn listeners(&self) -> Listeners {
        self.service.listeners.clone()
    }

    /// Stops schedules and intake, lets running calls finish, flushes acks and confirms, and
    /// disconnects. It gives up at `rmq.shutdown-timeout`, leaving what is unfinished on the broker.
    pub async fn shutdown(self) -> Result<(), Error> {
        let client = self.service.services.rabbit.client();
        let drain = async {
            self.service.stopping.cancel();
            self.service.awaited.close();
            tokio::join!(self.service.listeners.end(), self.service.awaited.wait());
            if let Some(database) = &self.service.database {
                database.stop().await;
            }
            client.close().await;
        };
        let drained = tokio::time::timeout(client.settings.shutdown_timeout, drain).await;
        let result = match self.service.failure.get() {
            Some(error) => Err(error.clone()),
            None => drained.map_err(|_| Error::ShutdownTimeout(self.unfinished())),
        };
        #[cfg(feature = "http")]
        self.stop_serving().await;
        result
    }

    fn unfinished(&self) -> String {
        let listeners = self
            .service
            .containers
            .iter()
            .filter(|c| c.control.status() != ListenerStatus::Stopped);
        let jobs = self.service.jobs.iter().filter(|job| job.running.get() > 0);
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
        self.service.services.tasks.abort();
        self.service.services.rabbit.client().kill();
        self.service.listeners.abort();
    }
}

impl fmt::Debug for RunningApp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunningApp")
            .field("listeners", &self.service.listeners)
            .finish_non_exhaustive()
    }
}
