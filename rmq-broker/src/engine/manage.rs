//! What the management API may see, and the things that it may do which no AMQP client can.

use std::collections::BTreeMap;

use slotmap::SlotMap;

use super::{Config, Engine, Phase};
use crate::model::channel::Channel;
use crate::model::connection::Connection;
use crate::model::consumer::Consumers;
use crate::model::exception::Code;
use crate::model::exchange::Exchange;
use crate::model::ids::{ChannelId, ConnectionId, ExchangeId, QueueId, VhostId};
use crate::model::queue::Queue;
use crate::model::user::User;
use crate::model::vhost::Vhost;
use crate::wire::MethodId;

/// All that the engine holds, to read.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub(crate) users: &'a BTreeMap<String, User>,
    pub(crate) vhosts: &'a SlotMap<VhostId, Vhost>,
    pub(crate) connections: &'a SlotMap<ConnectionId, Connection>,
    pub(crate) channels: &'a SlotMap<ChannelId, Channel>,
    pub(crate) exchanges: &'a SlotMap<ExchangeId, Exchange>,
    pub(crate) queues: &'a SlotMap<QueueId, Queue>,
    pub(crate) consumers: &'a Consumers,
}

impl<'a> View<'a> {
    /// Only these are sure to have a virtual host.
    pub(crate) fn open_connections(self) -> impl Iterator<Item = (ConnectionId, &'a Connection)> {
        self.connections
            .iter()
            .filter(|(_, connection)| connection.phase == Phase::Running)
    }
}

impl Engine {
    pub(crate) fn view(&self) -> View<'_> {
        View {
            users: &self.config.users,
            vhosts: &self.vhosts,
            connections: &self.connections,
            channels: &self.channels,
            exchanges: &self.exchanges,
            queues: &self.queues,
            consumers: &self.consumers,
        }
    }

    /// A new engine with this one's users and nothing else, to rehearse a change on.
    pub(crate) fn blank_copy(&self) -> Self {
        let config = Config {
            users: self.config.users.clone(),
            ..Config::default()
        };
        Self::new(config, self.now, 0)
    }

    pub(crate) fn users_mut(&mut self) -> &mut BTreeMap<String, User> {
        &mut self.config.users
    }

    /// What is `None` stays as it is.
    pub(crate) fn describe_vhost(
        &mut self,
        id: VhostId,
        description: Option<&str>,
        tags: Option<Vec<String>>,
    ) {
        let vhost = &mut self.vhosts[id];
        if let Some(description) = description {
            vhost.description = description.to_owned();
        }
        if let Some(tags) = tags {
            vhost.tags = tags;
        }
    }

    pub(crate) fn force_close(&mut self, id: ConnectionId, reason: &str) {
        self.close_connection(
            id,
            &Code::ConnectionForced.because(reason),
            MethodId::default(),
        );
        self.finish_step();
    }

    /// Not for `/`, which the rest of the engine counts on.
    pub(crate) fn delete_vhost(&mut self, id: VhostId) {
        let name = self.vhosts[id].name.clone();
        let inside = self
            .view()
            .open_connections()
            .filter(|(_, c)| c.vhost == id);
        for connection in inside.map(|(id, _)| id).collect::<Vec<_>>() {
            self.force_close(connection, &format!("vhost '{name}' is deleted"));
        }
        for queue in std::mem::take(&mut self.vhosts[id].queues).into_values() {
            self.remove_queue(queue);
        }
        // Bindings join exchanges of one virtual host only, so none is left dangling.
        self.exchanges.retain(|_, exchange| exchange.vhost != id);
        self.vhosts.remove(id);
        for user in self.config.users.values_mut() {
            user.rights.permissions.remove(&*name);
        }
        self.finish_step();
    }
}
