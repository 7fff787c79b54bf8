//! Calls a function that takes a `Tx`, with only the messages that it has not handled before.

use std::sync::Arc;

use super::container::Container;
use super::plan::Route;
use crate::handler::{Context, HandlerError, HandlerResult, Transactor};
use crate::message::{Envelope, Message};
use crate::retry::Reason;

/// `None` if the listener accepts repeats.
pub(super) fn id_of(container: &Container, envelope: &Envelope) -> Option<HandlerResult<Arc<str>>> {
    let converters = container.services.rabbit.converters();
    let id = container
        .plan
        .dedupe_by
        .as_ref()?
        .id_of(envelope, converters);
    let id = id.map(|id| match &container.services.config.settings().broker {
        // Another broker may have a queue of the same name.
        Some(broker) => format!("{broker}\0{id}").into(),
        None => id,
    });
    Some(id.map_err(|why| HandlerError::because(Reason::Undecodable, why)))
}

/// `request` is the message as it came, which says where a reply goes.
pub(super) async fn call(
    container: &Container,
    route: &Route,
    transactor: &dyn Transactor,
    envelopes: &[Envelope],
    request: &Message,
) -> HandlerResult {
    let ids = envelopes
        .iter()
        .filter_map(|envelope| id_of(container, envelope));
    let ids = ids.collect::<HandlerResult<Vec<_>>>()?;
    let (mut loan, are_new) = transactor.begin(envelopes[0].queue(), &ids).await?;
    let mut are_new = are_new.into_iter();
    let new = envelopes.iter().filter(|_| are_new.next() != Some(false));
    let new = Vec::from_iter(new.cloned());
    if new.is_empty() {
        return Ok(());
    }
    let context = Context::of_messages(&container.services, &new, None);
    let function = route.callable.start(&context.within(&mut *loan))?;
    let reply = function.await?.map(|reply| route.address(request, reply));
    loan.commit(reply.transpose()?).await
}
