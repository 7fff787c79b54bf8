//! What enters the engine: bytes are cut into frames, each goes to the connection or to its
//! channel, and an exception closes whichever it concerns.

use super::Engine;
use crate::model::channel::Channel;
use crate::model::connection::{Connection, Phase};
use crate::model::content;
use crate::model::exception::{Code, Exception, Result};
use crate::model::ids::{ChannelId, ConnectionId};
use crate::wire::{
    ChannelRequest, ContentHeader, FRAME_OVERHEAD, Frame, FrameError, FrameKind, MethodId,
    PROTOCOL_HEADER, Reply, Request,
};

/// How many body bytes the half-received publishes of one connection may hold together.
const MAX_UNFINISHED: usize = 256 << 20;

impl Engine {
    /// Handles the whole frames at the start of `input`, for as long as the connection takes
    /// input, and says how many bytes that was.
    pub(crate) fn receive(&mut self, id: ConnectionId, input: &[u8]) -> usize {
        let mut used = 0;
        while self
            .connections
            .get(id)
            .is_some_and(|connection| connection.takes_input())
            && let Some(length) = self.step(id, &input[used..])
        {
            used += length;
            self.finish_step();
        }
        self.flush_all_confirms();
        used
    }

    fn step(&mut self, id: ConnectionId, input: &[u8]) -> Option<usize> {
        let Connection {
            phase, frame_max, ..
        } = self.connections[id];
        if phase == Phase::Greeting {
            self.greet(id, input.first_chunk()?);
            return Some(PROTOCOL_HEADER.len());
        }
        // Like RabbitMQ, bear with clients that leave a frame's own bytes out of its size.
        match Frame::parse(input, frame_max).transpose()? {
            Ok(frame) if frame.kind == FrameKind::HEADER && self.block_if_alarmed(id) => None,
            Ok(frame) => {
                if let Err(exception) = self.on_frame(id, frame) {
                    self.close_connection(id, &exception, cause(frame, &exception));
                }
                Some(frame.payload.len() + FRAME_OVERHEAD)
            }
            Err(error) => {
                let exception = framing_lost(&error, frame_max);
                self.close_connection(id, &exception, MethodId::default());
                self.connections[id].phase = Phase::Finished;
                Some(input.len())
            }
        }
    }

    /// An error is one that closes the connection.
    fn on_frame(&mut self, id: ConnectionId, frame: Frame<'_>) -> Result {
        let phase = self.connections[id].phase;
        let describe = || format!("type {}, {} octets", frame.kind.0, frame.payload.len());
        match (frame.kind, frame.channel, frame.payload.len()) {
            (FrameKind::METHOD, 0, 4..) => {
                self.on_connection_method(id, Request::parse(frame.payload)?)
            }
            _ if phase == Phase::Closing => Ok(()),
            (FrameKind::HEARTBEAT, 0, 0) => Ok(()),
            (FrameKind::METHOD, 1.., 4..)
            | (FrameKind::HEADER, 1.., 12..)
            | (FrameKind::BODY, 1.., _)
                if phase == Phase::Running =>
            {
                self.on_channel_frame(id, frame)
            }
            (FrameKind::METHOD, _, 4..)
            | (FrameKind::HEADER, _, 12..)
            | (FrameKind::BODY, ..)
            | (FrameKind::HEARTBEAT, _, 0) => Err(Code::UnexpectedFrame.because(describe())),
            _ => Err(Code::FrameError.because(describe() + ": unknown_frame")),
        }
    }

    fn on_channel_frame(&mut self, id: ConnectionId, frame: Frame<'_>) -> Result {
        let Some(&channel) = self.connections[id].channels.get(&frame.channel) else {
            return self.open_channel(id, frame);
        };
        let result = if self.channels[channel].closing {
            self.on_closing_channel_frame(channel, frame)
        } else if frame.kind == FrameKind::METHOD {
            self.on_channel_method(channel, frame.payload)
        } else {
            self.on_content(id, channel, frame)
        };
        match result {
            Err(exception) if !exception.code.closes_connection() => {
                self.fail_channel(channel, &exception, cause(frame, &exception));
                Ok(())
            }
            result => result,
        }
    }

    fn open_channel(&mut self, id: ConnectionId, frame: Frame<'_>) -> Result {
        let connection = &mut self.connections[id];
        let (open, max) = (connection.channels.len(), connection.channel_max);
        if open >= max {
            return Err(Code::NotAllowed.because(format_args!(
                "number of channels opened ({open}) has reached the negotiated channel_max ({max})"
            )));
        }
        if frame.kind != FrameKind::METHOD {
            return Err(content::no_method());
        }
        let Request::Channel(ChannelRequest::Open) = Request::parse(frame.payload)? else {
            return Err(Code::ChannelError.because("expected 'channel.open'"));
        };
        let channel = self
            .channels
            .insert(Channel::new(id, connection.vhost, frame.channel));
        connection.channels.insert(frame.channel, channel);
        self.send(channel, Reply::ChannelOpenOk);
        Ok(())
    }

    fn on_closing_channel_frame(&mut self, id: ChannelId, frame: Frame<'_>) -> Result {
        if frame.kind == FrameKind::METHOD {
            match Request::parse(frame.payload)? {
                Request::Channel(ChannelRequest::CloseOk) => self.remove_channel(id),
                // The two closes crossed. The client still owes its own answer.
                Request::Channel(ChannelRequest::Close) => self.send(id, Reply::ChannelCloseOk),
                _ => {}
            }
        }
        Ok(())
    }

    fn on_channel_method(&mut self, id: ChannelId, payload: &[u8]) -> Result {
        let content = &mut self.channels[id].content;
        content.check_method()?;
        match Request::parse(payload)? {
            Request::Publish(publish) => content.start(&publish),
            Request::Channel(request) => self.on_channel_request(id, request)?,
            Request::Connection(_) | Request::Unexpected => {
                return Err(Code::CommandInvalid.because("unimplemented method"));
            }
        }
        Ok(())
    }

    fn on_content(&mut self, id: ConnectionId, channel: ChannelId, frame: Frame<'_>) -> Result {
        let (connection, content) = (
            &mut self.connections[id],
            &mut self.channels[channel].content,
        );
        let buffered = content.buffered();
        let complete = match frame.kind {
            FrameKind::HEADER => content.header(&ContentHeader::parse(frame.payload)?)?,
            _ => content.body(frame.payload)?,
        };
        if complete {
            connection.unfinished -= buffered;
            return self.publish(channel);
        }
        connection.unfinished += content.buffered() - buffered;
        if connection.unfinished > MAX_UNFINISHED {
            return Err(Code::ResourceError.because(format_args!(
                "unfinished messages hold more than {MAX_UNFINISHED} octets"
            )));
        }
        Ok(())
    }
}

/// The method that a close names as its cause.
fn cause(frame: Frame<'_>, exception: &Exception) -> MethodId {
    match (exception.cause, frame.kind) {
        (Some(cause), _) => cause,
        (None, FrameKind::METHOD) => MethodId::of(frame.payload),
        (None, _) if frame.channel != 0 && exception.code != Code::FrameError => MethodId::PUBLISH,
        (None, _) => MethodId::default(),
    }
}

// RabbitMQ quotes the offending bytes in these texts. They could be a password, and the texts
// are logged, so they are left out.
fn framing_lost(error: &FrameError, frame_max: usize) -> Exception {
    Code::FrameError.because(match error {
        FrameError::TooLarge { kind, size } => format!(
            "type {}, all octets = <<>>: {{frame_too_large,{size},{}}}",
            kind.0,
            frame_max - FRAME_OVERHEAD
        ),
        FrameError::BadEnd { kind, marker } => {
            format!("type {}, {{invalid_frame_end_marker,{marker}}}", kind.0)
        }
    })
}
