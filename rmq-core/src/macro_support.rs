//! What the code that the attributes emit calls. None of it is public API.

use std::any::{TypeId, type_name_of_val};

pub use inventory;

pub use crate::app::discovery::Descriptor;
use crate::config::{duration, options};
use crate::handler::{Callable, Extractor, JobOutput, Output};
use crate::message::Payload;
pub use crate::message::shape::{NoSchema, Probe, Schema};
pub use crate::message::type_id::TypeName;
use crate::{Job, Listener};

/// The schema of a type, or of the reply in it, if there is one.
#[doc(hidden)]
#[macro_export]
macro_rules! __schema {
    ($type:ty, $which:ident) => {{
        #[allow(unused_imports)]
        use $crate::macro_support::NoSchema as _;
        $crate::macro_support::Probe::<$type>::$which
    }};
}

#[cfg(feature = "asyncapi")]
impl<O: Output<Body: schemars::JsonSchema>> Probe<O> {
    /// Goes before that of [`NoSchema`], where it applies.
    pub const OF_REPLY: Option<Schema> = Probe::<O::Body>::OWN;
}

/// The type of a function, which cannot be written.
pub fn type_of<F: 'static>(_: F) -> TypeId {
    TypeId::of::<F>()
}

/// Names an extractor again, so that a type that is none is reported on its own token.
pub trait Parameter {
    /// The same type.
    type Checked: Extractor;
}

impl<E: Extractor> Parameter for E {
    type Checked = E;
}

/// Makes the builder for `function`, which `call` calls.
#[track_caller]
pub fn listener<P: Payload, E: Extractor, O: Output, R: Future<Output = O> + Send + 'static>(
    function: impl Sized,
    call: impl Fn(P, E) -> R + Send + Sync + 'static,
    payload: Option<Schema>,
    reply: Option<Schema>,
) -> Listener {
    Listener::of::<P>(type_name_of_val(&function), Callable::listener(call), false)
        .with_schemas(payload, reply)
}

/// The same for a function that takes batches.
#[track_caller]
pub fn batch<P: Payload, E: Extractor, O: Output, R: Future<Output = O> + Send + 'static>(
    function: impl Sized,
    call: impl Fn(Vec<P>, E) -> R + Send + Sync + 'static,
    payload: Option<Schema>,
    reply: Option<Schema>,
) -> Listener {
    Listener::of::<P>(type_name_of_val(&function), Callable::batch(call), true)
        .with_schemas(payload, reply)
}

/// The same for a job.
#[track_caller]
pub fn job<E: Extractor, O: JobOutput, R: Future<Output = O> + Send + 'static>(
    function: impl Sized,
    call: impl Fn(E) -> R + Send + Sync + 'static,
) -> Job {
    Job::of(type_name_of_val(&function), Callable::job(call))
}

/// What is wrong with a duration, if anything; the attribute makes a compile error of it.
pub const fn duration_mistake(text: &str) -> Option<&'static str> {
    if duration::parse(text).is_some() {
        None
    } else {
        Some(duration::EXPECTED)
    }
}

/// The same for a duration that must not be zero.
pub const fn period_mistake(text: &str) -> Option<&'static str> {
    if options::period(text).is_some() {
        None
    } else {
        Some(options::PERIOD)
    }
}

/// The same for the waits of `retry`.
pub const fn waits_mistake(text: &str) -> Option<&'static str> {
    if options::waits(text).is_some() {
        None
    } else {
        Some(options::WAITS)
    }
}

/// The same for a `rate`.
pub const fn rate_mistake(text: &str) -> Option<&'static str> {
    if options::rate(text).is_some() {
        None
    } else {
        Some(options::RATE)
    }
}
