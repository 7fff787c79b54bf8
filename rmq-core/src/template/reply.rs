//! Addresses a listener's reply, and finds the place that its caller means.

use super::Destination;
use crate::amqp::Property;
use crate::client::{DIRECT_REPLY_TO, Outgoing, SendError};
use crate::message::propagated::logged;
use crate::message::{Message, unique_id};

/// Correlates it as Spring does. `None` if the request has no `reply_to`, and there is no `send_to`.
pub(crate) fn address(
    request: &Message,
    send_to: Option<&Destination>,
    mut reply: Message,
) -> Option<Outgoing> {
    let caller = request.reply_to().filter(|address| !address.is_empty());
    let to = caller.map(Destination::from).or(send_to.cloned())?;
    if let Some(id) = (request.raw(Property::CorrelationId)).or(request.raw(Property::MessageId)) {
        reply = reply.with(&[(Property::CorrelationId, Some(id))]);
    }
    // It gets its id here, to keep it if it has to be sent again.
    if reply.message_id().is_none() {
        reply = reply.with_message_id(unique_id());
    }
    let mut outgoing = to.into_outgoing(reply);
    outgoing.to_caller = caller.is_some();
    // Before 4.2, RabbitMQ returns a direct reply even when it has delivered it.
    outgoing.mandatory = !outgoing.routing_key.starts_with(DIRECT_REPLY_TO);
    Some(outgoing)
}

/// Sends a reply for a caller to the first reading of its address that exists, or else drops it.
pub(crate) async fn deliver<F: Future<Output = Result<(), SendError>>>(
    reply: Outgoing,
    propagate: &[String],
    send: impl Fn(Outgoing) -> F,
) -> Result<(), SendError> {
    if !reply.to_caller || !reply.exchange.is_empty() {
        return send(reply).await;
    }
    let (mut missing, mut refusal) = (String::new(), None);
    for to in Destination::of_reply_to(&reply.routing_key) {
        let mut outgoing = to.into_outgoing(reply.message.clone());
        (outgoing.to_caller, outgoing.mandatory) = (true, reply.mandatory);
        match send(outgoing).await {
            Err(SendError::Unroutable(why)) => missing = why,
            // The account may have the right to only one of them.
            Err(SendError::Refused(why)) if why.starts_with("ACCESS_REFUSED") => {
                refusal = Some(why)
            }
            sent => return sent,
        }
    }
    if let Some(why) = refusal {
        return Err(SendError::Refused(why));
    }
    let correlation_id = reply.message.correlation_id();
    tracing::warn!(
        correlation_id,
        headers = logged(propagate, &reply.message),
        "dropped a reply, as its caller has gone: {missing}"
    );
    Ok(())
}
