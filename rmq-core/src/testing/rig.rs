//! The brokers of a test and the application on them, which an exploration may start again.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use rmq_broker::Broker;

use super::explore::{Director, Script};
use super::sent::Sent;
use super::time::Calendar;
use crate::app::{App, Blueprint, RunningApp};
use crate::client::{Client, start_broker};
use crate::error::Error;
use crate::template::RabbitTemplate;

pub(super) struct Rig {
    first: Life,
    /// The test's template on each broker. It stands for other services, so its sends are not recorded.
    pub(super) rabbits: Vec<RabbitTemplate>,
    pub(super) sent: Sent,
    pub(super) director: Option<Arc<Director>>,
    pub(super) brokers: Arc<Vec<Broker>>,
    pub(super) wait_limit: Mutex<Duration>,
    pub(super) calendar: Mutex<Calendar>,
}

/// One run of the application. Those that were killed are kept, as a test may have borrowed from them.
struct Life {
    app: RunningApp,
    next: OnceLock<Box<Life>>,
}

impl Rig {
    pub(super) async fn start(app: App, script: Option<Script>) -> Result<Self, Error> {
        let mut brokers = Vec::new();
        for _ in 0..=app.brokers.len() {
            brokers.push(start_broker(Broker::builder().record_published()).await?);
        }
        let brokers = Arc::new(brokers);
        let director = script.map(|script| Director::new(script, brokers.clone()));
        let mut blueprints = plan(app, &brokers, director.as_ref())?;
        let interceptors = Vec::from_iter(blueprints.iter().map(|b| b.send_interceptors.clone()));
        let sent = Sent::default();
        sent.watch(&mut blueprints);
        let (first, mut rabbits) = (Life::start(blueprints).await?, Vec::new());
        for (service, interceptors) in first.app.services.iter().zip(interceptors) {
            let own = &service.services.rabbit;
            let rabbit = if director.is_some() {
                // It must outlive a restart.
                let client = Client::new(own.client().settings.clone(), Arc::default()).await?;
                RabbitTemplate::new(client, own.converters().clone(), interceptors)
            } else {
                own.with_only(interceptors)
            };
            rabbits.push(rabbit);
        }
        Ok(Self {
            first,
            rabbits,
            sent,
            director,
            brokers,
            wait_limit: Duration::from_secs(10).into(),
            calendar: Mutex::default(),
        })
    }

    pub(super) fn app(&self) -> &RunningApp {
        &self.latest().app
    }

    /// Stops the application as a crash would, but that its outbox is not left locked.
    pub(super) async fn kill(&self) {
        if let Some(database) = &self.app().service().database {
            database.stop().await;
        }
        self.app().kill();
    }

    /// Starts `app` in the place of one that was killed.
    pub(super) async fn start_again(&self, app: App) -> Result<(), Error> {
        let mut blueprints = plan(app, &self.brokers, self.director.as_ref())?;
        self.sent.watch(&mut blueprints);
        let next = Box::new(Life::start(blueprints).await?);
        for (old, new) in self.app().services.iter().zip(&next.app.services) {
            let [old, new] = [old, new].map(|each| &each.services.rabbit.client().delays);
            if old.start_forwarding.is_cancelled() {
                new.start_forwarding.cancel();
            }
        }
        self.latest().next.get_or_init(|| next);
        Ok(())
    }

    /// Gives the default broker.
    pub(super) async fn shutdown(self) -> Result<Broker, Error> {
        self.first.app.shutdown().await?;
        let brokers =
            Arc::into_inner(self.brokers).expect("an exploration only lends its application");
        Ok({ brokers }.swap_remove(0))
    }

    fn latest(&self) -> &Life {
        let mut life = &self.first;
        while let Some(next) = life.next.get() {
            life = next;
        }
        life
    }
}

impl Life {
    async fn start(blueprints: Vec<Blueprint>) -> Result<Self, Error> {
        let (app, next) = (RunningApp::assemble(blueprints).await?, OnceLock::new());
        app.reach().await?;
        app.start_listeners().await?;
        Ok(Self { app, next })
    }
}

fn plan(
    app: App,
    brokers: &[Broker],
    director: Option<&Arc<Director>>,
) -> Result<Vec<Blueprint>, Error> {
    let mut app = app.set("rmq.http", "off");
    let further = app.brokers.iter_mut().map(|inner| &mut inner.sources);
    for (sources, broker) in [&mut app.sources].into_iter().chain(further).zip(brokers) {
        sources.broker_url = Some(broker.url());
    }
    let mut blueprints = app.blueprints()?;
    director.inspect(|director| director.take_over(&mut blueprints));
    Ok(blueprints)
}
