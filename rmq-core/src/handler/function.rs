//! Turns a typed async function into one that the containers can all call alike.

use std::fmt;
use std::panic::{AssertUnwindSafe, Location};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Context, Extractor, HandlerError, HandlerResult, Output, Review, Role, Setup, States};
use crate::message::shape::Shape;
use crate::message::{Converters, Message, Payload};
use crate::retry::Reason;
use crate::support::text::panic_text;

/// An async function or closure whose parameters are a payload and up to eight extractors.
pub trait ListenerFn<P, E>: Send + Sync + 'static {
    /// What it returns.
    type Output;
    #[doc(hidden)]
    type Future: Future<Output = Self::Output> + Send + 'static;

    #[doc(hidden)]
    fn call(&self, payload: P, extractors: E) -> Self::Future;
}

/// An async function or closure whose parameters are up to eight extractors.
pub trait JobFn<E>: Send + Sync + 'static {
    /// What it returns.
    type Output;
    #[doc(hidden)]
    type Future: Future<Output = Self::Output> + Send + 'static;

    #[doc(hidden)]
    fn call(&self, extractors: E) -> Self::Future;
}

macro_rules! list {
    () => { () };
    ($first:ident $($rest:ident)*) => { ($first, list!($($rest)*)) };
}

macro_rules! functions {
    (@impl $($E:ident $e:ident)*) => {
        impl<F, R, P, $($E),*> ListenerFn<P, list!($($E)*)> for F
        where
            F: Fn(P, $($E),*) -> R + Send + Sync + 'static,
            R: Future + Send + 'static,
        {
            type Output = R::Output;
            type Future = R;

            fn call(&self, payload: P, list!($($e)*): list!($($E)*)) -> R {
                self(payload, $($e),*)
            }
        }

        impl<F, R, $($E),*> JobFn<list!($($E)*)> for F
        where
            F: Fn($($E),*) -> R + Send + Sync + 'static,
            R: Future + Send + 'static,
        {
            type Output = R::Output;
            type Future = R;

            fn call(&self, list!($($e)*): list!($($E)*)) -> R {
                self($($e),*)
            }
        }
    };
    () => { functions!(@impl); };
    ($E:ident $e:ident $($rest:ident)*) => {
        functions!(@impl $E $e $($rest)*);
        functions!($($rest)*);
    };
}

functions!(E1 e1 E2 e2 E3 e3 E4 e4 E5 e5 E6 e6 E7 e7 E8 e8);

/// Where a listener or a job was written.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Origin {
    /// The function's path, from its crate on.
    pub(crate) path: String,
    pub(crate) location: &'static Location<'static>,
}

impl Origin {
    #[track_caller]
    pub(crate) fn here(path: &str) -> Self {
        let path = path.replace("::{{closure}}", "").replace("r#", "");
        Self {
            path,
            location: Location::caller(),
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.path.rsplit("::").next().unwrap_or_default()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "`{}` at {}:{}",
            self.name(),
            self.location.file(),
            self.location.line()
        )
    }
}

pub(crate) type Called = BoxFuture<'static, HandlerResult<Option<Message>>>;
type Start = dyn Fn(&Context<'_>) -> HandlerResult<Called> + Send + Sync;

/// A listener's or a job's function, with its types erased.
#[derive(Clone)]
pub(crate) struct Callable {
    start: Arc<Start>,
    check: fn(&mut Setup<'_>),
    /// Whether a message would decode into the payload.
    pub(crate) probe: fn(&Converters, &Message) -> HandlerResult,
    pub(crate) payload: Shape,
    pub(crate) reply: Option<Shape>,
}

impl Callable {
    pub(crate) fn listener<P: Payload, E: Extractor, R: Future<Output: Output> + Send + 'static>(
        function: impl Fn(P, E) -> R + Send + Sync + 'static,
    ) -> Self {
        Self::new::<P, E, R>(move |context| {
            let envelope = context.envelopes.first().ok_or("there is no message")?;
            let payload = decode(context.rabbit().converters(), envelope.message())?;
            Ok(function(payload, E::extract(context)?))
        })
    }

    pub(crate) fn batch<P: Payload, E: Extractor, R: Future<Output: Output> + Send + 'static>(
        function: impl Fn(Vec<P>, E) -> R + Send + Sync + 'static,
    ) -> Self {
        Self::new::<P, E, R>(move |context| {
            let converters = context.rabbit().converters();
            let payloads = context
                .envelopes
                .iter()
                .map(|e| decode(converters, e.message()));
            Ok(function(
                payloads.collect::<HandlerResult<_>>()?,
                E::extract(context)?,
            ))
        })
    }

    pub(crate) fn job<E: Extractor, R: Future<Output: Output> + Send + 'static>(
        function: impl Fn(E) -> R + Send + Sync + 'static,
    ) -> Self {
        Self::new::<Message, E, R>(move |context| Ok(function(E::extract(context)?)))
    }

    fn new<P: Payload, E: Extractor, R: Future<Output: Output> + Send + 'static>(
        start: impl Fn(&Context<'_>) -> HandlerResult<R> + Send + Sync + 'static,
    ) -> Self {
        let replies = R::Output::REPLIES;
        let start = move |context: &Context<'_>| {
            let request = context.envelope().filter(|_| replies).map(|envelope| {
                (
                    envelope.clone(),
                    context.rabbit().converters().of(envelope.message()),
                )
            });
            let reply = move |output: R::Output| {
                output.into_reply(request.as_ref().map(|(request, f)| (request.message(), f)))
            };
            Ok(start(context)?.map(reply).boxed())
        };
        let probe = |converters: &_, message: &_| decode::<P>(converters, message).map(drop);
        Self {
            start: Arc::new(start),
            check: E::check,
            probe,
            payload: Shape::of::<P>(None),
            reply: replies.then(|| Shape::of::<<R::Output as Output>::Body>(None)),
        }
    }

    /// Decodes and extracts at once; the future runs the function. Both may panic.
    pub(crate) fn start(&self, context: &Context<'_>) -> HandlerResult<Called> {
        (self.start)(context)
    }

    /// Puts code around the function, with nothing of rmq's in between.
    #[cfg(feature = "testing")]
    pub(crate) fn wrap(
        &mut self,
        around: impl Fn(&[crate::Envelope], Called) -> Called + Send + Sync + 'static,
    ) {
        let start = self.start.clone();
        self.start = Arc::new(move |context| Ok(around(context.envelopes, start(context)?)));
    }

    /// Whether both are copies of one function.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.start, &other.start)
    }

    /// The mistakes in the function's parameters, and the database of its `Tx`.
    pub(crate) fn review(&self, states: &States, role: Role) -> Review {
        Setup::review(states, role, self.check)
    }
}

fn decode<P: Payload>(converters: &Converters, message: &Message) -> HandlerResult<P> {
    converters
        .decode(message)
        .map_err(|why| HandlerError::because(Reason::Undecodable, why))
}

/// Makes a panic in users' code an ordinary failure. For that to cover a `Drop`, the value must be
/// dropped inside `call`.
pub(crate) fn caught<T>(
    call: impl Future<Output = HandlerResult<T>>,
) -> impl Future<Output = HandlerResult<T>> {
    let failure = |panic| Err(HandlerError::new(panic_text(panic)));
    AssertUnwindSafe(call)
        .catch_unwind()
        .map(move |result| result.unwrap_or_else(failure))
}
