//! A publish on its way in: a method frame, a header frame, then body frames.

use bytes::Bytes;

use super::exception::{Code, Exception, Result, precondition_failed};
use crate::wire::{BASIC_CLASS, ContentHeader, MethodId, Publish};

/// RabbitMQ's default `max_message_size`.
const MAX_BODY: u64 = 16 << 20;
/// The most that RabbitMQ can be configured to take. A larger body is refused on its header;
/// a smaller one is read and dropped first, since clients do not expect an error in mid-message.
const MAX_SKIPPED_BODY: u64 = 512 << 20;

/// One per channel and used again for each publish, so that its buffers are too.
#[derive(Default)]
pub(crate) struct Content {
    pub(crate) exchange: Vec<u8>,
    pub(crate) routing_key: Vec<u8>,
    pub(crate) mandatory: bool,
    pub(crate) immediate: bool,
    pub(crate) properties: Vec<u8>,
    body: Vec<u8>,
    size: u64,
    expects: Expects,
}

#[derive(Default, Clone, Copy)]
enum Expects {
    #[default]
    Method,
    Header,
    Body {
        remaining: u64,
    },
}

fn unexpected<T>(expected: &str, got: &str) -> Result<T> {
    let detail = format!("expected {expected}, got {got} instead");
    Err(Code::UnexpectedFrame
        .because(detail)
        .blaming(MethodId::PUBLISH))
}

/// Content came with no publish before it.
pub(crate) fn no_method() -> Exception {
    let detail = "expected method frame, got non method frame instead";
    Code::UnexpectedFrame
        .because(detail)
        .blaming(MethodId::default())
}

impl Content {
    pub(crate) fn buffered(&self) -> usize {
        self.body.len()
    }

    pub(crate) fn check_method(&self) -> Result {
        match self.expects {
            Expects::Method => Ok(()),
            _ => self.out_of_turn(),
        }
    }

    pub(crate) fn start(&mut self, publish: &Publish<'_>) {
        publish.exchange.clone_into(&mut self.exchange);
        publish.routing_key.clone_into(&mut self.routing_key);
        (self.mandatory, self.immediate) = (publish.mandatory, publish.immediate);
        self.expects = Expects::Header;
    }

    /// Says whether the publish is ready to be handled.
    pub(crate) fn header(&mut self, header: &ContentHeader<'_>) -> Result<bool> {
        let Expects::Header = self.expects else {
            return self.out_of_turn();
        };
        if header.class != BASIC_CLASS {
            let got = format!("one for class {}", header.class);
            return unexpected("content header for class 60", &got);
        }
        header.properties.clone_into(&mut self.properties);
        self.size = header.body_size;
        Ok(self.await_body(self.size) || self.size > MAX_SKIPPED_BODY)
    }

    /// Says whether the publish is ready to be handled.
    pub(crate) fn body(&mut self, chunk: &[u8]) -> Result<bool> {
        let Expects::Body { remaining } = self.expects else {
            return self.out_of_turn();
        };
        let Some(remaining) = remaining.checked_sub(chunk.len() as u64) else {
            return unexpected("content body", "more octets than its header declared");
        };
        if self.size <= MAX_BODY {
            if self.body.is_empty() {
                self.body.reserve_exact(chunk.len());
            }
            self.body.extend_from_slice(chunk);
        }
        Ok(self.await_body(remaining))
    }

    pub(crate) fn take_body(&mut self) -> Result<Bytes> {
        if self.size > MAX_BODY {
            return precondition_failed(format_args!(
                "message size {} is larger than configured max size {MAX_BODY}",
                self.size
            ));
        }
        Ok(std::mem::take(&mut self.body).into_boxed_slice().into())
    }

    fn await_body(&mut self, remaining: u64) -> bool {
        self.expects = if remaining == 0 {
            Expects::Method
        } else {
            Expects::Body { remaining }
        };
        remaining == 0
    }

    fn out_of_turn<T>(&self) -> Result<T> {
        match self.expects {
            Expects::Method => Err(no_method()),
            Expects::Header => {
                unexpected("content header for class 60", "non content header frame")
            }
            Expects::Body { .. } => unexpected("content body", "non content body frame"),
        }
    }
}
