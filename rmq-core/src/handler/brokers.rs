//! The templates of an application that has several brokers.

use std::sync::Arc;

use super::{Context, Extractor, HandlerResult};
use crate::error::Error;
use crate::template::RabbitTemplate;

/// Gives the template of each of an application's [brokers](crate::App::broker). Get it from
/// [`RunningApp::brokers`](crate::RunningApp::brokers), or take it as a parameter.
#[derive(Clone, Debug)]
pub struct Brokers(pub(crate) Arc<[RabbitTemplate]>);

impl Brokers {
    /// The template of the broker with this name. That of the outer `App` is `"default"`.
    pub fn rabbit(&self, name: &str) -> Result<RabbitTemplate, Error> {
        let is_it = |rabbit: &&RabbitTemplate| rabbit.client().settings.broker_name() == name;
        let found = self.0.iter().find(is_it).cloned();
        found.ok_or_else(|| Error::UnknownBroker(name.into()))
    }
}

impl Extractor for Brokers {
    fn extract(context: &Context<'_>) -> HandlerResult<Self> {
        let all = context.state::<Self>()?;
        Ok(Self(
            all.0.iter().map(RabbitTemplate::for_this_call).collect(),
        ))
    }
}
