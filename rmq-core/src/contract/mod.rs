//! What an application states of itself on one broker: what it takes, sends and needs declared.

#[cfg(feature = "asyncapi")]
pub(crate) mod asyncapi;
mod declarations;
mod sends;

use serde_json::Value;

pub(crate) use declarations::{Declaration, Place, topology_of};
pub use sends::Sends;

use crate::config::{Config, Endpoint, Target};
use crate::error::Error;
use crate::listener::Plan;
use crate::message::Format;
use crate::topology::{Queue, Topology};

#[cfg_attr(
    not(feature = "asyncapi"),
    allow(dead_code, reason = "some of it is only for AsyncAPI")
)]
pub(crate) struct Contract {
    pub(crate) config: Config,
    pub(crate) listeners: Vec<Plan>,
    pub(crate) singletons: Vec<Queue>,
    pub(crate) declarations: Vec<(Declaration, Place)>,
    pub(crate) sends: Vec<Sends>,
    /// The one that it sends in.
    pub(crate) format: Format,
}

impl Contract {
    /// With every queue that it would otherwise create when that is first needed.
    pub(crate) fn definitions(&self) -> Result<Value, Error> {
        let mut topology = self.topology()?;
        let mut later = self.singletons.clone();
        for plan in self.listeners.iter().filter(|plan| !plan.private) {
            later.extend(plan.retry_queues(&topology));
            // A quorum queue has priorities with no argument.
            let is_quorum = topology
                .queue(&plan.queue.name)
                .is_some_and(Queue::is_quorum);
            later.extend(plan.high_wait_queues().filter(|_| is_quorum));
            later.push(Queue::quarantine(&plan.queue.name));
        }
        let added = later
            .into_iter()
            .try_for_each(|queue| topology.add_queue(queue));
        added.map_err(|mistake| Error::Setup(vec![mistake]))?;
        Ok(topology.definitions(self.vhost()))
    }

    /// What it would declare if it declared everything.
    fn topology(&self) -> Result<Topology, Error> {
        let declaring = |plan: &Plan| Plan {
            declare: true,
            ..plan.clone()
        };
        let (plans, mut mistakes) = (
            Vec::from_iter(self.listeners.iter().map(declaring)),
            Vec::new(),
        );
        let topology = topology_of(&self.declarations, &plans, &mut mistakes);
        mistakes
            .is_empty()
            .then_some(topology)
            .ok_or(Error::Setup(mistakes))
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        match &self.config.settings().target {
            Target::Remote(endpoints) => endpoints.first(),
            Target::Embedded => None,
        }
    }

    fn vhost(&self) -> &str {
        self.endpoint().map_or("/", |endpoint| &endpoint.vhost)
    }
}
