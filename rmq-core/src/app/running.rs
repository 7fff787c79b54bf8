//! An application that has started: its parts, and how it winds down.

use std::fmt;
use std::mem::take;
use std::sync::Arc;

use futures_util::future::{join_all, try_join_all};
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Blueprint;
use crate::client::Client;
use crate::error::Error;
use crate::handler::{Brokers, Services};
use crate::listener::{Container, ListenerStatus, Listeners};
use crate::schedule::Runner;
use crate::service::Service;
use crate::support::text::Printable;
use crate::telemetry::meters;
use crate::template::RabbitTemplate;

/// An application that has started. Dropping it stops it at once, as a crash would.
#[must_use = "dropping a RunningApp stops it"]
pub struct RunningApp {
    /// One for each broker, the default one first.
    pub(crate) services: Vec<Service>,
    #[cfg(feature = "http")]
    pub(super) server: Option<crate::http::Server>,
}

impl RunningApp {
    pub(super) async fn start(blueprints: Vec<Blueprint>) -> Result<Self, Error> {
        let app = Self::assemble(blueprints).await?;
        app.reach_first().await?;
        app.begin().await?;
        Ok(app)
    }

    /// No call begins until every broker has answered, unless there is an outbox to send through.
    pub(super) async fn reach_first(&self) -> Result<(), Error> {
        match self.service().database {
            Some(_) => Ok(()),
            None => self.reach().await,
        }
    }

    /// Calls may be running before this returns.
    pub(super) async fn begin(&self) -> Result<(), Error> {
        if self.service().database.is_some() {
            return self.start_or_go_on_behind().await;
        }
        self.start_listeners().await?;
        self.services.iter().for_each(Service::start_the_rest);
        Ok(())
    }

    pub(crate) async fn reach(&self) -> Result<(), Error> {
        (try_join_all(self.services.iter().map(Service::reach)).await).map(drop)
    }

    pub(crate) async fn start_listeners(&self) -> Result<(), Error> {
        (try_join_all(self.services.iter().map(Service::start_listeners)).await).map(drop)
    }

    pub(super) async fn start_or_go_on_behind(&self) -> Result<(), Error> {
        let starts = self.services.iter().map(Service::start_or_go_on_behind);
        try_join_all(starts).await.map(drop)
    }

    /// Reaches for no broker yet.
    pub(crate) async fn assemble(mut blueprints: Vec<Blueprint>) -> Result<Self, Error> {
        for warning in &blueprints[0].warnings {
            tracing::warn!("{}", Printable(warning));
        }
        #[cfg(feature = "http")]
        if blueprints[0].config.settings().http.is_some() {
            crate::http::install_recorder();
        }
        meters::describe();
        let mut parts = Vec::new();
        for blueprint in &mut blueprints {
            let topology = Arc::new(take(&mut blueprint.topology));
            let client = Client::new(blueprint.config.settings().clone(), topology.clone()).await?;
            let interceptors = take(&mut blueprint.send_interceptors);
            let rabbit = RabbitTemplate::new(client, take(&mut blueprint.converters), interceptors);
            if let Some(database) = &blueprint.database {
                database.attach(&rabbit);
            }
            let ids = (blueprint.listeners.iter()).map(|plan| (plan.id.clone(), plan.auto_start));
            parts.push((rabbit, topology, Listeners::new(ids)));
        }
        let brokers = Brokers(parts.iter().map(|(rabbit, ..)| rabbit.clone()).collect());
        let all_listeners = Listeners::of_all(parts.iter().map(|(.., listeners)| listeners));
        let (awaited, stopping, failure): (TaskTracker, CancellationToken, Arc<SetOnce<Error>>) =
            Default::default();
        let service =
            |(blueprint, (rabbit, topology, listeners)): (Blueprint, (_, Arc<_>, Listeners))| {
                let mut states = blueprint.states;
                states.insert(all_listeners.clone());
                states.insert(brokers.clone());
                let services =
                    Services::new(states, rabbit, blueprint.config, blueprint.interceptors);
                let containers = (blueprint.listeners.into_iter().zip(listeners.0.iter()))
                    .map(|(plan, control)| {
                        Container::new(
                            plan,
                            control.clone(),
                            services.clone(),
                            Arc::clone(&topology),
                        )
                    })
                    .collect();
                Service {
                    jobs: Runner::all(blueprint.jobs, &services),
                    services,
                    containers,
                    topology,
                    listeners,
                    awaited: awaited.clone(),
                    stopping: stopping.clone(),
                    failure: failure.clone(),
                    database: blueprint.database,
                    contract: blueprint.contract,
                }
            };
        let app = Self {
            services: blueprints.into_iter().zip(parts).map(service).collect(),
            #[cfg(feature = "http")]
            server: None,
        };
        // Before connecting, so that a wait for the broker reads as alive but not ready.
        #[cfg(feature = "http")]
        let app = app.serve().await?;
        Ok(app)
    }

    /// That of the default broker, which has the database too.
    pub(crate) fn service(&self) -> &Service {
        &self.services[0]
    }

    /// The application's template.
    pub fn rabbit(&self) -> RabbitTemplate {
        self.service().services.rabbit.clone()
    }

    /// The templates of all its [brokers](crate::App::broker).
    pub fn brokers(&self) -> Brokers {
        Brokers(
            self.services
                .iter()
                .map(|each| each.services.rabbit.clone())
                .collect(),
        )
    }

    /// Stops, starts and reports on the application's listeners.
    pub fn listeners(&self) -> Listeners {
        Listeners::of_all(self.services.iter().map(|each| &each.listeners))
    }

    /// Stops schedules and intake, lets running calls finish, flushes acks and confirms, and
    /// disconnects. It gives up at `rmq.shutdown-timeout`, leaving what is unfinished on the broker.
    pub async fn shutdown(self) -> Result<(), Error> {
        let (service, listeners) = (self.service(), self.listeners());
        let drain = async {
            service.stopping.cancel();
            service.awaited.close();
            tokio::join!(listeners.end(), service.awaited.wait());
            if let Some(database) = &service.database {
                database.stop().await;
            }
            join_all(
                self.services
                    .iter()
                    .map(|each| each.services.rabbit.client().close()),
            )
            .await;
        };
        let limit = service.services.config.settings().shutdown_timeout;
        let drained = tokio::time::timeout(limit, drain).await;
        let result = match service.failure.get() {
            Some(error) => Err(error.clone()),
            None => drained.map_err(|_| Error::ShutdownTimeout(self.unfinished())),
        };
        #[cfg(feature = "http")]
        self.stop_serving().await;
        result
    }

    pub(crate) fn kill(&self) {
        for service in &self.services {
            service.services.tasks.abort();
            service.services.rabbit.client().kill();
            service.listeners.abort();
        }
    }

    fn unfinished(&self) -> String {
        let listeners = (self.services.iter().flat_map(|each| &each.containers))
            .filter(|c| c.control.status() != ListenerStatus::Stopped);
        let jobs =
            (self.services.iter().flat_map(|each| &each.jobs)).filter(|job| job.running.get() > 0);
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
        self.kill();
    }
}

impl fmt::Debug for RunningApp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunningApp")
            .field("listeners", &self.listeners())
            .finish_non_exhaustive()
    }
}
