//! Describes an application without starting it.

use serde_json::Value;

use super::{App, Blueprint};
use crate::config::DEFAULT_BROKER;
use crate::error::Error;

impl App {
    /// Its contract, as an AsyncAPI 3 document. This connects to nothing, and needs no state.
    #[cfg(feature = "asyncapi")]
    pub fn asyncapi(&self) -> Result<Value, Error> {
        let all = self.outlines()?;
        crate::contract::asyncapi::document(&Vec::from_iter(all.iter().map(|each| &*each.contract)))
    }

    /// All that it would declare, as a definitions file for RabbitMQ to import. This connects to
    /// nothing, and needs no state.
    pub fn definitions(&self) -> Result<Value, Error> {
        self.definitions_on(DEFAULT_BROKER)
    }

    /// The same for a further [broker](Self::broker).
    pub fn definitions_on(&self, broker: &str) -> Result<Value, Error> {
        let is_it = |each: &Blueprint| each.config.settings().broker_name() == broker;
        let found = self.outlines()?.into_iter().find(is_it);
        found
            .ok_or_else(|| Error::UnknownBroker(broker.into()))?
            .contract
            .definitions()
    }

    fn outlines(&self) -> Result<Vec<Blueprint>, Error> {
        self.outline().blueprints()
    }

    /// A copy of what it states, with nothing that it would run on.
    fn outline(&self) -> Self {
        let mut outline = Self {
            listeners: self.listeners.clone(),
            jobs: self.jobs.clone(),
            declarations: self.declarations.clone(),
            sends: self.sends.clone(),
            converters: self.converters.clone(),
            brokers: self.brokers.iter().map(Self::outline).collect(),
            sources: self.sources.clone(),
            mistakes: self.mistakes.clone(),
            ..Self::default()
        };
        outline.states.may_be_missing = true;
        outline
    }
}
