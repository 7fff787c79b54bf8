//! Why the command did not succeed, and the exit code that tells a script so.

use std::process::ExitCode;

use super::output;
use crate::admin::sweep::SweepError;
use crate::amqp::CallError;
use crate::client::SendError;
use crate::error::Error;

pub(super) const EXIT_CODES: &str = "\
Exit codes:
  0    done
  1    the broker refused, the work was left unfinished, or a check found harm
  2    a mistake in the arguments, the configuration or the input
  3    the broker is out of reach, or the queue is busy; try again
  4    no such queue or exchange, or no route
  5    no dead letter matched the filters
  130  interrupted";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Exit {
    /// Whoever read the output has all that they want, as `head` does.
    PipeClosed = 0,
    Failed = 1,
    Usage = 2,
    Unavailable = 3,
    Missing = 4,
    NoMatch = 5,
    Interrupted = 130,
}

#[derive(Debug)]
pub(super) struct Failure {
    exit: Exit,
    text: String,
}

impl Failure {
    pub(super) fn new(exit: Exit, text: impl ToString) -> Self {
        let text = text.to_string();
        Self { exit, text }
    }

    /// Says where it happened.
    pub(super) fn at(self, place: &str) -> Self {
        Self::new(self.exit, format!("{place}: {}", self.text))
    }

    pub(super) fn report(self) -> ExitCode {
        if self.exit != Exit::PipeClosed {
            output::note(&format!("rmq: {}", self.text));
        }
        ExitCode::from(self.exit as u8)
    }
}

impl From<SweepError> for Failure {
    fn from(error: SweepError) -> Self {
        let exit = match error {
            SweepError::Missing(_) => Exit::Missing,
            SweepError::Unavailable(_) => Exit::Unavailable,
            SweepError::Failed(_) => Exit::Failed,
        };
        Self::new(exit, error)
    }
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        SweepError::from(error).into()
    }
}

impl From<SendError> for Failure {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Invalid(_) => Self::new(Exit::Usage, error),
            _ => SweepError::from(error).into(),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Setup(mistakes) => Self::new(Exit::Usage, mistakes.join("; ")),
            Error::Connect(_) => Self::new(Exit::Unavailable, error),
            _ => Self::new(Exit::Failed, error),
        }
    }
}
