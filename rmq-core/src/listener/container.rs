//! Runs one listener: gives its dispatcher each event, and carries out the commands that follow.

use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::acks::Acks;
use super::control::Control;
use super::dispatch::{Call, ChannelCommand, Command, Dispatcher, Id, SubscriptionId};
use super::intake::Event;
use super::plan::Plan;
use super::{call, quarantine, report, settle, supervise};
use crate::amqp::Channel;
use crate::handler::Services;
use crate::message::unique_id;
use crate::support::clock::Time;
use crate::support::sync::{Gauge, lock};
use crate::support::threads;
use crate::telemetry::meters::ListenerMeters;
use crate::topology::Topology;

pub(crate) struct Container {
    pub(crate) plan: Plan,
    pub(crate) control: Arc<Control>,
    /// The name of the queue; a private one's changes with each connection.
    pub(crate) queue: Mutex<Arc<str>>,
    pub(crate) meters: ListenerMeters,
    /// Messages whose `Ack` the function has not used yet.
    pub(crate) unsettled: Gauge,
    /// Why its queue will never do.
    pub(crate) unfit: OnceLock<String>,
    /// Tells this listener's private queues from those of others.
    pub(super) private_id: String,
    pub(super) services: Arc<Services>,
    pub(super) topology: Arc<Topology>,
    pub(super) quarantine: quarantine::Handle,
    /// Tells calls to ask whether they have been overtaken.
    pub(super) abort: Notify,
    /// Counts the channels, calls and copies that a stopping listener waits for.
    pub(super) busy: TaskTracker,
    state: Mutex<State>,
    /// The dispatcher has an earlier deadline than the timer knows of.
    rearm: Notify,
}

/// Commands are passed on under this lock, so that they keep their order.
struct State {
    dispatcher: Dispatcher,
    outlets: Vec<Outlet>,
    timer: Option<Time>,
}

/// The channel of one subscription, and the way to its task.
pub(super) struct Outlet {
    pub(super) id: SubscriptionId,
    pub(super) channel: Channel,
    pub(super) acks: Acks,
    pub(super) commands: mpsc::UnboundedSender<ChannelCommand>,
    pub(super) events: mpsc::UnboundedSender<Event>,
    pub(super) ending: Ending,
}

/// How far a subscription is on its way out.
#[derive(Clone)]
pub(super) struct Ending {
    /// It is stopping or lost, so nothing is worth a long wait.
    pub(super) closing: CancellationToken,
    /// Its channel is gone, and with it any point in settling.
    pub(super) gone: CancellationToken,
}

impl Ending {
    pub(super) fn new() -> Self {
        let gone = CancellationToken::new();
        let closing = gone.child_token();
        Self { closing, gone }
    }
}

impl Container {
    pub(crate) fn new(
        plan: Plan,
        control: Arc<Control>,
        services: Arc<Services>,
        topology: Arc<Topology>,
    ) -> Arc<Self> {
        let busy = TaskTracker::new();
        busy.close();
        let state = State {
            dispatcher: Dispatcher::new(plan.rules.clone(), services.clock.now()),
            outlets: Vec::new(),
            timer: None,
        };
        Arc::new(Self {
            queue: Mutex::new(plan.queue.name.as_str().into()),
            meters: ListenerMeters::new(&plan.id, &plan.queue.name),
            unsettled: Gauge::default(),
            unfit: OnceLock::new(),
            private_id: unique_id(),
            quarantine: quarantine::Handle::new(busy.clone()),
            abort: Notify::new(),
            state: Mutex::new(state),
            rearm: Notify::new(),
            plan,
            control,
            services,
            topology,
            busy,
        })
    }

    pub(crate) fn start(self: &Arc<Self>) {
        let tasks = &self.services.tasks;
        // Acks are then sent, and stuck calls noticed, even if every thread of the user's is blocked.
        tasks.spawn_on(threads::watch(), self.clone().keep_time());
        tasks.spawn(quarantine::serve(self.clone()));
        tasks.spawn(supervise::supervise(self.clone()));
    }

    /// Gives the dispatcher an event, or asks it a question.
    pub(crate) fn dispatch<T>(
        self: &Arc<Self>,
        event: impl FnOnce(&mut Dispatcher, Time) -> T,
    ) -> T {
        self.with_state(None, |state, now| event(&mut state.dispatcher, now))
    }

    /// Ends a call, and with it the message that was `handled`, if that is yet to be told. Gives the
    /// same task the next call, if one begins, and the time.
    pub(super) fn next_call(
        self: &Arc<Self>,
        returned: usize,
        handled: Option<Id>,
    ) -> (Option<Call>, Time) {
        let mut next = None;
        let now = self.with_state(Some(&mut next), |state, now| {
            state.dispatcher.returned(returned, handled, now);
            now
        });
        (next, now)
    }

    /// Adds a subscription, which `outlet` must make known to the dispatcher.
    pub(super) fn connect(
        self: &Arc<Self>,
        outlet: impl FnOnce(&mut Dispatcher, Time) -> Outlet,
    ) -> SubscriptionId {
        self.with_state(None, |state, now| {
            let outlet = outlet(&mut state.dispatcher, now);
            let id = outlet.id;
            state.outlets.push(outlet);
            id
        })
    }

    pub(super) fn disconnect(self: &Arc<Self>, id: SubscriptionId, timed_out: bool) {
        self.with_state(None, |state, now| {
            state.outlets.retain(|outlet| outlet.id != id);
            state.dispatcher.lost(id, timed_out, now);
        });
    }

    /// Acts on the unsent acks of a subscription. `None` once its channel is closing.
    pub(super) fn with_acks<T>(
        self: &Arc<Self>,
        id: SubscriptionId,
        act: impl FnOnce(&mut Acks, &mut Dispatcher, Time) -> T,
    ) -> Option<T> {
        self.with_state(None, |state, now| {
            let outlet = state.outlets.iter_mut().find(|outlet| outlet.id == id)?;
            Some(act(&mut outlet.acks, &mut state.dispatcher, now))
        })
    }

    /// `None` once its channel is gone.
    pub(super) fn ending(&self, id: SubscriptionId) -> Option<Ending> {
        let state = lock(&self.state);
        let outlet = state.outlets.iter().find(|outlet| outlet.id == id)?;
        Some(outlet.ending.clone())
    }

    pub(super) fn is_overtaken(&self, call: usize) -> bool {
        lock(&self.state).dispatcher.is_overtaken(call)
    }

    /// Runs a task that a stopping listener waits for.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.services.tasks.spawn(self.busy.track_future(task));
    }

    /// The first call that begins goes to `own`, if that is given, and the others to new tasks.
    fn with_state<T>(
        self: &Arc<Self>,
        mut own: Option<&mut Option<Call>>,
        change: impl FnOnce(&mut State, Time) -> T,
    ) -> T {
        let state = &mut *lock(&self.state);
        let now = self.services.clock.now();
        let result = change(state, now);
        for command in state.dispatcher.commands() {
            match command {
                Command::Call(call) => match own.take() {
                    Some(own) => *own = Some(call),
                    None => self.spawn(call::work(self.clone(), call)),
                },
                Command::Abort => self.abort.notify_waiters(),
                Command::Copy(copy) => {
                    self.spawn(settle::copy(self.clone(), copy).in_current_span());
                }
                Command::Channel(id, command) => to_channel(&mut state.outlets, id, command),
                Command::Quarantine(command) => self.quarantine.command(command),
                Command::Report(notice) => report::notice(self, notice),
            }
        }
        let mut deadline = state.dispatcher.deadline(now);
        for Outlet { channel, acks, .. } in &mut state.outlets {
            let due = acks.due(now);
            if !due.is_empty() {
                channel.settle(due);
            }
            deadline = deadline.into_iter().chain(acks.deadline()).min();
        }
        if deadline.is_some_and(|at| state.timer.is_none_or(|timer| at < timer)) {
            state.timer = deadline;
            self.rearm.notify_one();
        }
        result
    }

    async fn keep_time(self: Arc<Self>) {
        loop {
            let Some(timer) = lock(&self.state).timer else {
                self.rearm.notified().await;
                continue;
            };
            tokio::select! {
                () = self.rearm.notified() => {}
                () = self.services.clock.sleep_until(timer) => self.with_state(None, |state, now| {
                    state.timer = None;
                    state.dispatcher.step(now);
                }),
            }
        }
    }
}

/// A send fails only if the channel is gone, and then the broker has taken its messages back.
fn to_channel(outlets: &mut Vec<Outlet>, id: SubscriptionId, command: ChannelCommand) {
    let Some(index) = outlets.iter().position(|outlet| outlet.id == id) else {
        return;
    };
    let outlet = &mut outlets[index];
    match command {
        ChannelCommand::Closing => outlet.ending.closing.cancel(),
        ChannelCommand::Settle(tag, verdict) => outlet.acks.add(tag, verdict),
        ChannelCommand::Release => drop(outlet.events.send(Event::Released)),
        ChannelCommand::Close => {
            // Dropping the outlet tells its task to close the channel, so the acks must go first.
            outlet
                .channel
                .settle(std::mem::take(&mut outlet.acks).all());
            outlets.remove(index).ending.gone.cancel();
        }
        _ => drop(outlet.commands.send(command)),
    }
}
