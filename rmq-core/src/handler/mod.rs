//! What listeners and jobs are made of: async functions, their parameters and their results.

mod ack;
mod brokers;
mod error;
mod extract;
mod function;
mod intercept;
mod output;
mod state;
mod transaction;

pub use ack::Ack;
pub use brokers::Brokers;
pub use error::{HandlerError, HandlerResult};
#[cfg(feature = "database")]
pub(crate) use extract::missing;
pub use extract::{Context, Extractor, Setup, Tick};
pub(crate) use extract::{Review, Role, Services};
#[cfg(feature = "testing")]
pub(crate) use function::Called;
pub(crate) use function::{Callable, Origin, caught};
pub use function::{JobFn, ListenerFn};
pub use intercept::{Extension, Interceptor, Next};
pub use output::{JobOutput, Output, Reply, ReplyBody};
pub use state::State;
pub(crate) use state::States;
pub(crate) use transaction::{Loan, Transactor};
