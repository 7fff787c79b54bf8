//! Takes an application from its parts to running: connects, declares, and starts each.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::sleep;

use super::summary;
use crate::admin::lease;
use crate::amqp::CallError;
use crate::client::Patience;
use crate::error::Error;
use crate::listener::Container;
use crate::service::Service;
use crate::support::backoff::Backoff;
use crate::support::threads;

/// How long a caller is kept for a start that has no connection, and for any start.
const UNCONNECTED: Duration = Duration::from_secs(2);
const UNSTARTED: Duration = Duration::from_secs(15);

impl Service {
    pub(super) fn start_the_rest(&self) {
        self.start_jobs();
        self.start_upkeep();
    }

    /// Returns early from a start that has to wait, and sets `failure` if that fails later.
    pub(super) async fn start_or_go_on_behind(&self) -> Result<(), Error> {
        let (this, (sender, mut started)) = (self.clone(), oneshot::channel());
        // With an outbox, jobs need no broker.
        let jobs_go_first = self.database.is_some();
        self.services.tasks.spawn(async move {
            let start = async {
                this.reach().await?;
                this.start_listeners().await
            };
            let result = start.await.inspect(|()| this.start_upkeep());
            match sender.send(result) {
                Ok(()) => {}
                Err(Ok(())) if jobs_go_first => {}
                Err(Ok(())) => this.start_jobs(),
                Err(Err(error)) => {
                    tracing::error!("the application cannot start: {error}");
                    let _ = this.failure.set(error);
                    this.listeners.abort();
                }
            }
        });
        let publishing = &self.services.rabbit.client().publisher.connector;
        let is_waiting = async {
            sleep(UNCONNECTED).await;
            if publishing.current().is_some() {
                sleep(UNSTARTED - UNCONNECTED).await;
            }
        };
        let result = tokio::select! {
            result = &mut started => result.ok(),
            () = is_waiting => {
                started.close();
                started.try_recv().ok()
            }
        };
        if result.transpose()?.is_some() || jobs_go_first {
            self.start_jobs();
        }
        Ok(())
    }

    fn start_jobs(&self) {
        for job in &self.jobs {
            let schedule = job.clone().follow(self.stopping.clone());
            (self.services.tasks).spawn(self.awaited.track_future(schedule));
        }
    }

    fn start_upkeep(&self) {
        let rabbit = self.services.rabbit.clone();
        let client = rabbit.client();
        if client.settings.declare {
            client.delays.start_forwarding.cancel();
        }
        for container in &self.containers {
            let queues = container.plan.retry_queues(&self.topology);
            queues.for_each(|queue| client.lease(queue.name));
        }
        let leases = async move { lease::keep(rabbit.client()).await };
        self.services.tasks.spawn_on(threads::watch(), leases);
    }

    /// Connects and declares, unless it is stopped first.
    pub(super) async fn reach(&self) -> Result<(), Error> {
        let connected = self.stopping.run_until_cancelled(self.connect()).await;
        let settings = self.services.config.settings();
        connected.transpose().map_err(|error| match error {
            Error::Connect(why) => Error::Connect(settings.about_broker(why)),
            Error::Declare(why) => Error::Declare(settings.about_broker(why)),
            other => other,
        })?;
        Ok(())
    }

    pub(super) async fn start_listeners(&self) -> Result<(), Error> {
        let settings = self.services.config.settings();
        self.containers.iter().for_each(Container::start);
        if !self.topology.is_empty() {
            self.services.tasks.spawn(self.clone().keep_declared());
        }
        self.listeners.started().await;
        for container in &self.containers {
            if let Some(why) = container.unfit.get() {
                return Err(Error::Declare(settings.about_broker(why.clone())));
            }
            container.dispatch(|dispatcher, now| dispatcher.started(now));
        }
        summary::log(self);
        Ok(())
    }

    async fn connect(&self) -> Result<(), Error> {
        let client = self.services.rabbit.client();
        let declare = async {
            let (mut backoff, mut logged) = (Backoff::new(), String::new());
            loop {
                let link = (client.publisher.connector.first_link(Patience::Wait)).await?;
                match client.publisher.declare(&link).await {
                    Ok(()) => return Ok(()),
                    Err(CallError::Refused(_, text)) => return Err(Error::Declare(text)),
                    Err(CallError::Lost(why)) if why != logged => {
                        tracing::warn!("cannot declare yet: {why}");
                        logged = why;
                    }
                    Err(CallError::Lost(_)) => {}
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
        let prepare = async {
            match &self.database {
                Some(database) => database.start(&self.services).await,
                None => Ok(()),
            }
        };
        tokio::try_join!(declare, consume, prepare).map(drop)
    }

    /// Deleting an exchange takes its bindings with it, and the broker tells no consumer. So
    /// everything is declared again now and then, on the connection that no listener depends on.
    async fn keep_declared(self) {
        let client = self.services.rabbit.client();
        let mut logged = String::new();
        loop {
            tokio::time::sleep(2 * client.settings.heartbeat).await;
            let Some(link) = client.publisher.connector.link().await else {
                return;
            };
            if !link.is_blocked()
                && let Err(CallError::Refused(_, text)) = self.topology.declare(&link).await
                && text != logged
            {
                tracing::error!("{text}");
                logged = text;
            }
        }
    }
}
