//! Keeps a listener subscribed for as long as it should be, and reports its status.

use std::sync::Arc;

use super::container::Container;
use super::control::ListenerStatus;
use super::dispatch::Dispatcher;
use super::intake::{Event, Intake};
use crate::amqp::CallError;
use crate::support::backoff::Backoff;

pub(super) async fn supervise(container: Arc<Container>) {
    let Container { plan, control, .. } = &*container;
    // The application has just declared all but private queues.
    let mut declared = control.should_run() && !plan.private;
    loop {
        if control.should_run() {
            control.report(ListenerStatus::Starting);
            consume(&container, std::mem::take(&mut declared)).await;
            container.quarantine.tidy();
        }
        control.report(ListenerStatus::Stopping);
        tokio::select! {
            () = container.busy.wait() => { control.report(ListenerStatus::Stopped); }
            () = control.until_should_run(true) => {}
        }
        control.until_should_run(true).await;
    }
}

/// Subscribes again and again, until the listener is told to stop.
async fn consume(container: &Arc<Container>, mut declared: bool) {
    let Container { plan, control, .. } = &**container;
    let mut backoff = None::<Backoff>;
    while control.should_run() {
        let subscribe = async {
            if let Some(backoff) = &mut backoff {
                backoff.pause().await;
            }
            subscribe(container, declared).await
        };
        let subscribed = tokio::select! {
            biased;
            () = control.until_should_run(false) => return,
            subscribed = subscribe => subscribed,
        };
        let ended = match subscribed {
            None => return control.until_should_run(false).await,
            Some(Err(why)) => Err(why),
            Some(Ok(intake)) => {
                backoff = None;
                follow(container, intake).await
            }
        };
        declared = ended.is_ok();
        if let Err(why) = ended {
            if control.report(ListenerStatus::Recovering(why.to_string())) {
                tracing::warn!(listener = plan.id, "not consuming: {why}; trying again");
            }
            backoff.get_or_insert_with(Backoff::new);
        }
    }
}

/// `None` once the application has closed its connections.
async fn subscribe(
    container: &Arc<Container>,
    declared: bool,
) -> Option<Result<Intake, CallError>> {
    let Container {
        control, services, ..
    } = &**container;
    let connector = &services.rabbit.client().consuming;
    if connector.current().is_none() {
        let why = "not connected to the broker".to_owned();
        control.report(ListenerStatus::Recovering(why));
    }
    connector.link().await?;
    container.quarantine.look().await;
    // Each failing start would otherwise count against the messages that it was sent.
    while let Some(until) = container.dispatch(|dispatcher, now| dispatcher.probation(now)) {
        let why = "the last process died while it held messages; this one waits a few seconds";
        if control.report(ListenerStatus::Recovering(why.into())) {
            tracing::warn!(listener = container.plan.id, "{why}");
        }
        services.clock.sleep_until(until).await;
    }
    Some(Intake::open(container.clone(), connector.link().await?, declared).await)
}

/// Returns once the subscription takes no more messages. Its running calls finish after that.
async fn follow(container: &Arc<Container>, intake: Intake) -> Result<(), CallError> {
    let Container { plan, control, .. } = &**container;
    let (mut events, mut stopped) = (intake.start(), false);
    loop {
        let event = tokio::select! {
            biased;
            () = control.until_should_run(false), if !stopped => {
                container.dispatch(Dispatcher::stop);
                stopped = true;
                continue;
            }
            event = events.recv() => event,
        };
        match event {
            Some(Event::Ready) if stopped => {}
            Some(Event::Ready) => {
                if matches!(control.status(), ListenerStatus::Recovering(_)) {
                    tracing::info!(listener = plan.id, "consuming again");
                }
                control.report(ListenerStatus::Consuming);
            }
            Some(Event::Lost(why)) if !stopped => return Err(why),
            _ => return Ok(()),
        }
    }
}
