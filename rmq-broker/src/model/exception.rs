//! Protocol errors with RabbitMQ's reply codes and texts. Some close a channel, the others the
//! whole connection.

use std::fmt;

use crate::wire::{Malformed, MethodId};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Code {
    ConnectionForced = 320,
    AccessRefused = 403,
    NotFound = 404,
    ResourceLocked = 405,
    PreconditionFailed = 406,
    FrameError = 501,
    SyntaxError = 502,
    CommandInvalid = 503,
    ChannelError = 504,
    UnexpectedFrame = 505,
    ResourceError = 506,
    NotAllowed = 530,
    NotImplemented = 540,
    InternalError = 541,
}

impl Code {
    pub(crate) fn because(self, detail: impl fmt::Display) -> Exception {
        let mut text = format!("{} - {detail}", self.name());
        if text.len() > 255 {
            text.truncate(text.floor_char_boundary(252));
            text.push_str("...");
        }
        Exception {
            code: self,
            text,
            cause: None,
        }
    }

    pub(crate) fn closes_connection(self) -> bool {
        !(400..500).contains(&(self as u16))
    }

    fn name(self) -> &'static str {
        match self {
            Self::ConnectionForced => "CONNECTION_FORCED",
            Self::AccessRefused => "ACCESS_REFUSED",
            Self::NotFound => "NOT_FOUND",
            Self::ResourceLocked => "RESOURCE_LOCKED",
            Self::PreconditionFailed => "PRECONDITION_FAILED",
            Self::FrameError => "FRAME_ERROR",
            Self::SyntaxError => "SYNTAX_ERROR",
            Self::CommandInvalid => "COMMAND_INVALID",
            Self::ChannelError => "CHANNEL_ERROR",
            Self::UnexpectedFrame => "UNEXPECTED_FRAME",
            Self::ResourceError => "RESOURCE_ERROR",
            Self::NotAllowed => "NOT_ALLOWED",
            Self::NotImplemented => "NOT_IMPLEMENTED",
            Self::InternalError => "INTERNAL_ERROR",
        }
    }
}

#[derive(Debug)]
pub(crate) struct Exception {
    pub(crate) code: Code,
    /// Fits a short string.
    pub(crate) text: String,
    /// The method to blame, where it is not the one being handled.
    pub(crate) cause: Option<MethodId>,
}

impl Exception {
    pub(crate) fn blaming(self, cause: MethodId) -> Self {
        Self {
            cause: Some(cause),
            ..self
        }
    }
}

impl From<Malformed> for Exception {
    fn from(malformed: Malformed) -> Self {
        match malformed {
            Malformed::Length => Code::FrameError.because("cannot decode the method's fields"),
            Malformed::NotUtf8 => Code::FrameError.because("Malformed UTF-8 in shortstr"),
            Malformed::UnknownMethod => Code::FrameError.because("unknown method"),
            Malformed::Field => Code::InternalError.because("cannot decode a field's value"),
            Malformed::TooDeep => Code::InternalError.because("tables and arrays nest too deeply"),
        }
    }
}

pub(crate) type Result<T = ()> = std::result::Result<T, Exception>;

pub(crate) fn precondition_failed<T>(detail: impl fmt::Display) -> Result<T> {
    Err(Code::PreconditionFailed.because(detail))
}

/// A queue or exchange as error texts name it.
#[derive(Clone, Copy)]
pub(crate) struct Resource<'a> {
    pub(super) kind: &'static str,
    pub(super) name: &'a str,
    pub(super) vhost: &'a str,
}

impl Resource<'_> {
    pub(crate) fn not_found(self) -> Exception {
        Code::NotFound.because(format_args!("no {self}"))
    }

    /// Only the broker creates names that begin with `amq.`.
    pub(crate) fn check_not_reserved(self) -> Result {
        let Self { kind, name, .. } = self;
        if name.starts_with("amq.") {
            let detail = format!("{kind} name '{name}' contains reserved prefix 'amq.*'");
            return Err(Code::AccessRefused.because(detail));
        }
        Ok(())
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} '{}' in vhost '{}'", self.kind, self.name, self.vhost)
    }
}
