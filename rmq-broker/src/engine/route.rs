//! Finds the queues that a message reaches, through bindings between exchanges and through
//! alternate exchanges. Each exchange is asked once, and each queue is found once.

use std::collections::BTreeSet;

use super::Engine;
use super::reply_to::is_reply_address;
use crate::model::channel::Targets;
use crate::model::exchange::Destination;
use crate::model::ids::ExchangeId;
use crate::model::message::Message;
use crate::model::vhost::Vhost;

impl Engine {
    pub(super) fn route(&self, start: ExchangeId, message: &Message) -> Targets {
        self.route_watched(start, message, |_, _| {})
    }

    /// `watch` hears of each exchange whose bindings are asked, and of the alternate exchange that
    /// it falls back on, if it does.
    pub(super) fn route_watched(
        &self,
        start: ExchangeId,
        message: &Message,
        watch: impl FnMut(ExchangeId, Option<ExchangeId>),
    ) -> Targets {
        let exchange = &self.exchanges[start];
        let vhost = &self.vhosts[exchange.vhost];
        let mut targets = if exchange.name.is_empty() {
            by_name(vhost, message)
        } else {
            self.by_bindings(vhost, start, message, watch)
        };
        targets.queues.sort_unstable();
        targets.queues.dedup();
        targets
    }

    fn by_bindings(
        &self,
        vhost: &Vhost,
        start: ExchangeId,
        message: &Message,
        mut watch: impl FnMut(ExchangeId, Option<ExchangeId>),
    ) -> Targets {
        let mut targets = Targets::default();
        let (mut found, mut pending, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        let mut next = Some(start);
        while let Some(id) = next {
            let exchange = &self.exchanges[id];
            exchange.route(message, &mut found);
            let mut alternate = None;
            if found.is_empty() {
                alternate = exchange
                    .alternate()
                    .and_then(|name| vhost.find_exchange(name));
                found.extend(alternate.map(Destination::Exchange));
            }
            watch(id, alternate);
            for destination in found.drain(..) {
                match destination {
                    Destination::Queue(queue) => targets.queues.push(queue),
                    Destination::Exchange(id) if id != start && seen.insert(id) => pending.push(id),
                    Destination::Exchange(_) => {}
                }
            }
            next = pending.pop();
        }
        targets
    }
}

/// The default exchange: each key is the name of a queue.
fn by_name(vhost: &Vhost, message: &Message) -> Targets {
    let mut targets = Targets::default();
    for name in message
        .keys
        .iter()
        .filter_map(|key| str::from_utf8(key).ok())
    {
        if is_reply_address(name) {
            targets
                .replies
                .push(vhost.reply_addresses.get(name).copied());
        } else {
            targets.queues.extend(vhost.queues.get(name));
        }
    }
    targets.replies.sort_unstable();
    targets.replies.dedup();
    targets
}
