//! Declares and deletes exchanges and bindings, and deletes an auto-delete exchange when its
//! last binding goes.

use super::{DEFAULT_VHOST, Engine};
use crate::model::arguments::check_names_exchange;
use crate::model::equivalence::{same_arguments, same_property};
use crate::model::exception::{Code, Result, precondition_failed};
use crate::model::exchange::{ALTERNATE, Binding, Destination, Exchange, ExchangeType};
use crate::model::ids::{ChannelId, ExchangeId, Name, VhostId};
use crate::model::vhost::without_line_breaks;
use crate::wire::{Bind, DeclareExchange, OwnedTable, Table};

/// A binding as a client names it; its ends need not exist.
pub(super) struct NamedBinding<'a> {
    source: Name,
    destination: Name,
    to_queue: bool,
    key: Name,
    arguments: Table<'a>,
}

/// The name as it is looked up. The default exchange can only be published to.
fn exchange_name(name: &str) -> Result<Name> {
    match &*without_line_breaks(name) {
        "" => Err(Code::AccessRefused.because("operation not permitted on the default exchange")),
        name => Ok(name.into()),
    }
}

impl Engine {
    pub(super) fn declare_standard_exchanges(&mut self, vhost: VhostId) {
        let has_log = &*self.vhosts[vhost].name == DEFAULT_VHOST;
        let standard = [
            ("", ExchangeType::Direct),
            ("amq.direct", ExchangeType::Direct),
            ("amq.fanout", ExchangeType::Fanout),
            ("amq.topic", ExchangeType::Topic),
            ("amq.headers", ExchangeType::Headers),
            ("amq.match", ExchangeType::Headers),
            ("amq.rabbitmq.trace", ExchangeType::Topic),
        ];
        let log = has_log.then_some(("amq.rabbitmq.log", ExchangeType::Topic));
        for (name, kind) in standard.into_iter().chain(log) {
            self.add_exchange(name.into(), vhost, kind).internal =
                name.starts_with("amq.rabbitmq.");
        }
    }

    fn add_exchange(&mut self, name: Name, vhost: VhostId, kind: ExchangeType) -> &mut Exchange {
        let id = self
            .exchanges
            .insert(Exchange::new(name.clone(), vhost, kind));
        self.vhosts[vhost].exchanges.insert(name, id);
        &mut self.exchanges[id]
    }

    pub(super) fn declare_exchange(
        &mut self,
        vhost: VhostId,
        declare: &DeclareExchange<'_>,
    ) -> Result {
        let kind = (!declare.passive)
            .then(|| ExchangeType::parse(declare.kind))
            .transpose()?;
        let name = exchange_name(declare.name)?;
        let resource = self.vhosts[vhost].exchange(&name);
        match (self.vhosts[vhost].exchanges.get(&name), kind) {
            (None, None) => Err(resource.not_found()),
            (Some(_), None) => Ok(()),
            (Some(id), Some(kind)) => {
                let current = &self.exchanges[*id];
                same_property(resource, "type", kind.name(), current.kind.name())?;
                same_property(resource, "durable", declare.durable, current.durable)?;
                same_property(
                    resource,
                    "auto_delete",
                    declare.auto_delete,
                    current.auto_delete,
                )?;
                same_property(resource, "internal", declare.internal, current.internal)?;
                same_arguments(
                    resource,
                    &[ALTERNATE],
                    declare.arguments,
                    current.arguments.view(),
                )
            }
            (None, Some(kind)) => {
                resource.check_not_reserved()?;
                check_names_exchange(resource, declare.arguments, ALTERNATE)?;
                let exchange = self.add_exchange(name, vhost, kind);
                exchange.durable = declare.durable;
                exchange.auto_delete = declare.auto_delete;
                exchange.internal = declare.internal;
                exchange.arguments = OwnedTable::new(declare.arguments.entries());
                Ok(())
            }
        }
    }

    pub(super) fn delete_exchange(
        &mut self,
        vhost: VhostId,
        name: &str,
        if_unused: bool,
    ) -> Result {
        let name = exchange_name(name)?;
        let resource = self.vhosts[vhost].exchange(&name);
        if name.starts_with("amq.") {
            let detail = format!("deletion of system {resource} not allowed");
            return Err(Code::AccessRefused.because(detail));
        }
        if let Some(&id) = self.vhosts[vhost].exchanges.get(&name) {
            if if_unused && !self.exchanges[id].outbound().is_empty() {
                return precondition_failed(format_args!("{resource} in use"));
            }
            let bindings = self.remove_exchange(id);
            self.remove_bindings(bindings);
        }
        Ok(())
    }

    /// Gives the bindings that are left dangling, for [`Self::remove_bindings`].
    pub(super) fn remove_exchange(&mut self, id: ExchangeId) -> Vec<Binding> {
        let Some(exchange) = self.exchanges.remove(id) else {
            return Vec::new();
        };
        self.vhosts[exchange.vhost].exchanges.remove(&exchange.name);
        exchange
            .inbound
            .iter()
            .chain(exchange.outbound())
            .cloned()
            .collect()
    }

    /// Either end of a binding may be gone already.
    pub(super) fn remove_bindings(&mut self, mut bindings: Vec<Binding>) {
        while let Some(binding) = bindings.pop() {
            match binding.destination {
                Destination::Queue(id) => {
                    self.queues.get_mut(id).map(|q| q.bindings.remove(&binding))
                }
                Destination::Exchange(id) => self
                    .exchanges
                    .get_mut(id)
                    .map(|x| x.inbound.remove(&binding)),
            };
            if let Some(source) = self.exchanges.get_mut(binding.source)
                && source.unbind(&binding)
                && source.auto_delete
                && source.outbound().is_empty()
            {
                bindings.extend(self.remove_exchange(binding.source));
            }
        }
    }

    pub(super) fn exchange_binding<'a>(&self, bind: &Bind<'a>) -> Result<NamedBinding<'a>> {
        Ok(NamedBinding {
            destination: exchange_name(bind.destination)?,
            source: exchange_name(bind.source)?,
            to_queue: false,
            key: bind.key.into(),
            arguments: bind.arguments,
        })
    }

    /// With neither queue nor key, the last declared queue is bound by its own name.
    pub(super) fn queue_binding<'a>(
        &self,
        channel: ChannelId,
        bind: &Bind<'a>,
    ) -> Result<NamedBinding<'a>> {
        let queue = self.channels[channel].queue_name(bind.destination)?;
        Ok(NamedBinding {
            destination: without_line_breaks(&queue).into(),
            source: exchange_name(bind.source)?,
            to_queue: true,
            key: if bind.destination.is_empty() && bind.key.is_empty() {
                queue
            } else {
                bind.key.into()
            },
            arguments: bind.arguments,
        })
    }

    pub(super) fn bind(&mut self, channel: ChannelId, named: &NamedBinding<'_>) -> Result {
        let binding = self.resolve(channel, named)?;
        self.exchanges[binding.source].check_binding(&binding.key, named.arguments)?;
        self.check_may_bind(channel, &binding)?;
        self.exchanges[binding.source].bind(&binding);
        match binding.destination {
            Destination::Queue(id) => self.queues[id].bindings.insert(binding),
            Destination::Exchange(id) => self.exchanges[id].inbound.insert(binding),
        };
        Ok(())
    }

    /// Removing what is not there succeeds, even if its queue or exchange is not there either.
    pub(super) fn unbind(&mut self, channel: ChannelId, named: &NamedBinding<'_>) -> Result {
        if let Ok(binding) = self.resolve(channel, named)
            && self.exchanges[binding.source].outbound().contains(&binding)
        {
            self.check_may_bind(channel, &binding)?;
            self.remove_bindings(vec![binding]);
        }
        Ok(())
    }

    fn resolve(&self, channel: ChannelId, named: &NamedBinding<'_>) -> Result<Binding> {
        let vhost = &self.vhosts[self.channels[channel].vhost];
        let exchange = |name: &Name| {
            let id = vhost.exchanges.get(name).copied();
            id.ok_or_else(|| vhost.exchange(name).not_found())
        };
        Ok(Binding {
            source: exchange(&named.source)?,
            destination: match named.to_queue {
                true => Destination::Queue(vhost.require_queue(&named.destination)?),
                false => Destination::Exchange(exchange(&named.destination)?),
            },
            key: named.key.clone(),
            arguments: OwnedTable::new(named.arguments.entries()),
        })
    }

    fn check_may_bind(&self, channel: ChannelId, binding: &Binding) -> Result {
        match binding.destination {
            Destination::Queue(queue) => self.check_access(channel, queue),
            Destination::Exchange(_) => Ok(()),
        }
    }
}
