//! Looks, now and then, for what goes wrong with a subscription without a word from the broker.

use std::convert::Infallible;
use std::sync::Arc;

use super::container::Container;
use super::dispatch::SubscriptionId;
use crate::amqp::{CallError, Channel, Link};

/// Returns once the queue has had messages ready for a heartbeat, and sent none to this consumer,
/// which holds none. It has then lost track of the consumer or of its acks.
pub(super) async fn until_forgotten(
    container: &Arc<Container>,
    id: SubscriptionId,
    channel: &Channel,
    queue: &str,
) -> CallError {
    let idle = || container.dispatch(|dispatcher, _| dispatcher.idle_after(id));
    let mut passed_over = None;
    loop {
        tokio::time::sleep(container.services.rabbit.client().settings.heartbeat).await;
        let Some(last) = idle() else {
            continue;
        };
        let has_ready = (channel.inspect(queue).await).is_ok_and(|(ready, _)| ready > 0);
        if has_ready && passed_over == Some(last) && idle() == Some(last) {
            return CallError::Lost("the queue has messages ready, and sends none".into());
        }
        passed_over = has_ready.then_some(last);
    }
}

/// Deleting an exchange takes its bindings with it, and the broker tells no consumer. The
/// application restores those of named queues; a private queue is known only here.
pub(super) async fn keep_bound(container: &Container, link: &Arc<Link>, queue: &str) -> Infallible {
    let Container {
        plan,
        topology,
        services,
        ..
    } = container;
    if !plan.private {
        return std::future::pending().await;
    }
    let private = topology.with_private_queue(queue, &plan.queue, &plan.bindings);
    let bindings = private.without_queues();
    loop {
        tokio::time::sleep(2 * services.rabbit.client().settings.heartbeat).await;
        if let Err(CallError::Refused(_, text)) = bindings.declare(link).await {
            tracing::error!(listener = plan.id, "{text}");
        }
    }
}
