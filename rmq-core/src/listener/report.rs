//! Puts what happens to a listener into its log, its metrics and its status.

use std::fmt;

use super::container::Container;
use super::dispatch::Notice;
use crate::config::duration;
use crate::message::Envelope;
use crate::message::propagated::logged;
use crate::retry::{Failure, Outage};
use crate::support::text::{LONGEST_ERROR, Printable, shorten};

pub(super) fn notice(container: &Container, notice: Notice) {
    let Container {
        plan,
        meters,
        control,
        ..
    } = container;
    let listener = &plan.id;
    let error_of = |outage: &Outage| Printable(&shorten(&outage.error, LONGEST_ERROR)).to_string();
    match notice {
        Notice::Retrying(envelope, failure, wait) => {
            meters.retried.add_one();
            let wait = duration::format(wait);
            let went = format_args!("trying again here in {wait}");
            failed(container, &envelope, &failure, went);
        }
        Notice::Left(envelope, failure) => {
            let went = format_args!("left to be delivered again");
            failed(container, &envelope, &failure, went);
        }
        Notice::BreakerOpened(outage) => {
            let error = error_of(&outage);
            tracing::warn!(
                listener,
                "the breaker is open, as message after message has failed: {error}; until a probe \
                 succeeds, calls are slowed and failures cost no attempts"
            );
            meters.breaker_open.set(1);
            control.report_outage(Some(error));
        }
        Notice::StillOpen(outage) => {
            let (error, lasted) = (error_of(&outage), duration::rough(outage.lasted));
            let counting = match outage.spares() {
                true => "",
                false => ", and failures now count as attempts",
            };
            tracing::warn!(
                listener,
                "the breaker has been open for {lasted}{counting}; {} probes have failed: {error}",
                outage.failures
            );
            control.report_outage(Some(error));
        }
        Notice::BreakerClosed(outage) => {
            let (lasted, failures) = (duration::rough(outage.lasted), outage.failures);
            tracing::info!(
                listener,
                "the breaker has closed, after {lasted} and {failures} failed probes"
            );
            meters.breaker_open.set(0);
            control.report_outage(None);
        }
        Notice::Stuck(envelope, ran) => {
            let (queue, message_id) = (envelope.queue(), envelope.message_id());
            let ran = duration::rough(ran);
            tracing::warn!(
                queue,
                message_id,
                headers = headers(container, &envelope),
                "a call of {listener} is stuck: it has run for {ran}"
            );
            meters.stuck.increment(1);
        }
        Notice::Unstuck => {
            tracing::info!("a call of {listener} that was stuck has ended");
            meters.stuck.decrement(1);
        }
    }
}

/// Logs a failed attempt, and where its message `went`. The breaker sums up those of an outage.
pub(super) fn failed(
    container: &Container,
    envelope: &Envelope,
    failure: &Failure,
    went: fmt::Arguments<'_>,
) {
    let (queue, message_id, attempt) =
        (envelope.queue(), envelope.message_id(), envelope.attempt());
    let (listener, error) = (&container.plan.id, shorten(&failure.error, LONGEST_ERROR));
    let text = format_args!("{listener} failed: {}; {went}", Printable(&error));
    let headers = headers(container, envelope);
    match failure.spared {
        true => tracing::debug!(queue, message_id, attempt, headers, "{text}"),
        false => tracing::warn!(queue, message_id, attempt, headers, "{text}"),
    }
}

pub(super) fn headers(container: &Container, envelope: &Envelope) -> Option<String> {
    logged(
        &container.services.config.settings().propagate,
        envelope.message(),
    )
}
