//! Extractors: the parameters of a listener after its payload, and all those of a job.

use std::any::{Any, type_name};
use std::cell::Cell;
use std::sync::Arc;

use tokio::sync::Semaphore;

use super::{Ack, HandlerError, HandlerResult, Interceptor, Loan, State, States, Transactor};
use crate::config::Config;
use crate::message::Envelope;
use crate::support::clock::Clock;
use crate::support::sync::Tasks;
use crate::template::RabbitTemplate;

/// What a running application offers to all its listeners and jobs.
pub(crate) struct Services {
    pub(crate) states: States,
    pub(crate) rabbit: RabbitTemplate,
    pub(crate) config: Config,
    pub(crate) interceptors: Vec<Arc<dyn Interceptor>>,
    pub(crate) clock: Clock,
    pub(crate) tasks: Tasks,
    /// One permit, for the one suspect of killing the process that may run at a time.
    pub(crate) suspect: Semaphore,
}

impl Services {
    pub(crate) fn new(
        states: States,
        rabbit: RabbitTemplate,
        config: Config,
        interceptors: Vec<Arc<dyn Interceptor>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            states,
            rabbit,
            config,
            interceptors,
            clock: Clock::default(),
            tasks: Tasks::on(&tokio::runtime::Handle::current()),
            suspect: Semaphore::new(1),
        })
    }
}

/// One run of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tick(u64);

impl Tick {
    /// The tick of the run with this number, for calling a job directly in a unit test.
    pub fn new(count: u64) -> Self {
        Self(count)
    }

    /// Which run this is, from 1. A `singleton` job counts across its replicas.
    pub fn count(&self) -> u64 {
        self.0
    }
}

/// A type that a listener or a job can take as a parameter.
///
/// ```
/// use rmq_core::prelude::*;
/// use rmq_core::Context;
///
/// struct Tenant(String);
///
/// impl Extractor for Tenant {
///     fn extract(context: &Context<'_>) -> HandlerResult<Self> {
///         let header = context.envelope().and_then(|envelope| envelope.header("tenant"));
///         header.map(|h| Tenant(h.to_string())).ok_or(HandlerError::fatal("no tenant header"))
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an extractor",
    label = "rmq cannot supply this parameter",
    note = "a listener's payload comes first, and only extractors after it",
    note = "take shared values as `State<{Self}>`; the other extractors are `RabbitTemplate`, \
            `Config`, `Listeners`, `Brokers`, `Envelope`, `Extension` and `Ack` for a listener, \
            and `Tick` for a job"
)]
pub trait Extractor: Sized + Send + 'static {
    /// Makes the value for one call. An error counts as the failure of that call.
    fn extract(context: &Context<'_>) -> HandlerResult<Self>;

    /// Reports, at start-up, whatever would make every `extract` fail.
    fn check(_setup: &mut Setup<'_>) {}
}

/// What an [`Extractor`] can draw on.
pub struct Context<'a> {
    services: &'a Services,
    pub(super) envelopes: &'a [Envelope],
    tick: Option<Tick>,
    ack: Cell<Option<Ack>>,
    pub(crate) tx: Cell<Option<Box<dyn Any + Send>>>,
}

impl<'a> Context<'a> {
    pub(crate) fn of_messages(
        services: &'a Services,
        all: &'a [Envelope],
        ack: Option<Ack>,
    ) -> Self {
        Self {
            services,
            envelopes: all,
            tick: None,
            ack: Cell::new(ack),
            tx: Cell::new(None),
        }
    }

    pub(crate) fn of_tick(services: &'a Services, tick: Tick) -> Self {
        Self {
            services,
            envelopes: &[],
            tick: Some(tick),
            ack: Cell::new(None),
            tx: Cell::new(None),
        }
    }

    pub(crate) fn within(self, loan: &mut dyn Loan) -> Self {
        self.tx.set(loan.lend());
        self
    }

    /// The message being handled; `None` in a job, or for a batch of several.
    pub fn envelope(&self) -> Option<&Envelope> {
        if let [envelope] = self.envelopes {
            Some(envelope)
        } else {
            None
        }
    }

    /// The state of this type.
    pub fn state<T: Send + Sync + 'static>(&self) -> HandlerResult<State<T>> {
        self.services.states.get().ok_or_else(missing::<T>)
    }

    /// The application's template.
    pub fn rabbit(&self) -> &RabbitTemplate {
        &self.services.rabbit
    }
}

pub(crate) fn missing<T>() -> HandlerError {
    HandlerError::new(format!("no {} is available here", type_name::<T>()))
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Listener,
    ManualListener,
    BatchListener,
    Job,
}

pub(crate) type Review = (Vec<String>, Option<Arc<dyn Transactor>>);

/// What an [`Extractor`] can check at start-up.
pub struct Setup<'a> {
    pub(crate) states: &'a States,
    pub(super) role: Role,
    acks: usize,
    /// One for each `Tx` parameter.
    pub(crate) transactors: Vec<Arc<dyn Transactor>>,
    mistakes: Vec<String>,
}

impl<'a> Setup<'a> {
    /// The mistakes in a function whose parameters `check` checks, and the database of its `Tx`.
    pub(super) fn review(states: &'a States, role: Role, check: fn(&mut Self)) -> Review {
        let mut setup = Self {
            states,
            role,
            acks: 0,
            transactors: Vec::new(),
            mistakes: Vec::new(),
        };
        if states.may_be_missing {
            return Review::default();
        }
        check(&mut setup);
        if role == Role::ManualListener && setup.acks != 1 {
            setup.mistake("with `ack = \"manual\"` it needs exactly one parameter of type `Ack`");
        }
        if setup.transactors.len() > 1 {
            setup.mistake("it can take only one `Tx`");
        } else if role == Role::ManualListener && !setup.transactors.is_empty() {
            setup.mistake("a `Tx` is committed and then acked, so it cannot go with manual `ack`");
        }
        (setup.mistakes, setup.transactors.pop())
    }

    /// Makes start-up fail unless the application has state of this type.
    pub fn require_state<T: Send + Sync + 'static>(&mut self) {
        if self.states.get::<T>().is_none() {
            let name = type_name::<T>();
            self.mistake(format!(
                "it needs state of type `{name}`; add `.state(..)` to the App"
            ));
        }
    }

    /// Makes start-up fail with this text, which should say what to do.
    pub fn mistake(&mut self, text: impl Into<String>) {
        self.mistakes.push(text.into());
    }
}

impl<T: Send + Sync + 'static> Extractor for State<T> {
    fn extract(context: &Context<'_>) -> HandlerResult<Self> {
        context.state()
    }

    fn check(setup: &mut Setup<'_>) {
        setup.require_state::<T>();
    }
}

impl Extractor for RabbitTemplate {
    fn extract(context: &Context<'_>) -> HandlerResult<Self> {
        Ok(context.rabbit().for_this_call())
    }
}

impl Extractor for Config {
    fn extract(context: &Context<'_>) -> HandlerResult<Self> {
        Ok(context.services.config.clone())
    }
}

impl Extractor for Envelope {
    fn extract(context: &Context<'_>) -> HandlerResult<Self> {
        context.envelope().cloned().ok_or_else(missing::<Self>)
    }

    fn check(setup: &mut Setup<'_>) {
        match setup.role {
            Role::Job => setup.mistake("a job has no message; remove the `Envelope` parameter"),
            Role::BatchListener => setup.mistake("a batch has many messages; take `Vec<Envelope>`"),
            Role::Listener | Role::ManualListener => {}
        }
    }
}

/// The envelopes of a batch, in the order of its payloads.
impl Extractor for Vec<Envelope> {
    fn extract(context: &Context<'_>) -> HandlerResult<Self> {
        Ok(context.envelopes.to_vec())
    }

    fn check(setup: &mut Setup<'_>) {
        if setup.role != Role::BatchListener {
            setup.mistake("only a listener with `batch` can take `Vec<Envelope>`");
        }
    }
}

impl Extractor for Tick {
    fn extract(context: &Context<'_>) -> HandlerResult<Self> {
        context.tick.ok_or_else(missing::<Self>)
    }

    fn check(setup: &mut Setup<'_>) {
        if setup.role != Role::Job {
            setup.mistake("only a scheduled job has a `Tick`; remove that parameter");
        }
    }
}

impl Extractor for Ack {
    fn extract(context: &Context<'_>) -> HandlerResult<Self> {
        context.ack.take().ok_or_else(missing::<Self>)
    }

    fn check(setup: &mut Setup<'_>) {
        setup.acks += 1;
        if setup.role != Role::ManualListener {
            setup.mistake("only a listener with `ack = \"manual\"` can take an `Ack`");
        }
    }
}

impl Extractor for () {
    fn extract(_: &Context<'_>) -> HandlerResult<Self> {
        Ok(())
    }
}

/// A function's parameters are extracted as a list: `(A, (B, ()))`.
impl<A: Extractor, B: Extractor> Extractor for (A, B) {
    fn extract(context: &Context<'_>) -> HandlerResult<Self> {
        Ok((A::extract(context)?, B::extract(context)?))
    }

    fn check(setup: &mut Setup<'_>) {
        A::check(setup);
        B::check(setup);
    }
}
