//! The methods and content that the broker sends, encoded straight into an output buffer.

use super::frame::{BASIC_CLASS, FRAME_OVERHEAD, FrameKind, put_frame};
use super::primitive::{put_long, put_short};
use super::request::MethodId;

/// Where a message was published.
#[derive(Clone, Copy)]
pub(crate) struct Route<'a> {
    pub(crate) exchange: &'a str,
    pub(crate) key: &'a [u8],
}

#[derive(Clone, Copy)]
pub(crate) enum Reply<'a> {
    /// `properties` holds the entries of a table.
    Start {
        properties: &'a [u8],
        mechanisms: &'a str,
    },
    Tune {
        channel_max: u16,
        frame_max: u32,
        heartbeat: u16,
    },
    ConnectionOpenOk,
    ConnectionClose {
        code: u16,
        text: &'a str,
        cause: MethodId,
    },
    ConnectionCloseOk,
    Blocked {
        reason: &'a str,
    },
    Unblocked,
    UpdateSecretOk,
    ChannelOpenOk,
    FlowOk,
    ChannelClose {
        code: u16,
        text: &'a str,
        cause: MethodId,
    },
    ChannelCloseOk,
    AccessOk,
    ExchangeDeclareOk,
    ExchangeDeleteOk,
    ExchangeBindOk,
    ExchangeUnbindOk,
    QueueDeclareOk {
        name: &'a str,
        messages: usize,
        consumers: usize,
    },
    QueueBindOk,
    QueueUnbindOk,
    PurgeOk {
        messages: usize,
    },
    QueueDeleteOk {
        messages: usize,
    },
    QosOk,
    ConsumeOk {
        tag: &'a str,
    },
    Cancel {
        tag: &'a str,
    },
    CancelOk {
        tag: &'a str,
    },
    Return {
        route: Route<'a>,
    },
    Deliver {
        consumer: &'a str,
        tag: u64,
        redelivered: bool,
        route: Route<'a>,
    },
    GetOk {
        tag: u64,
        redelivered: bool,
        route: Route<'a>,
        remaining: usize,
    },
    GetEmpty,
    Ack {
        tag: u64,
        multiple: bool,
    },
    Nack {
        tag: u64,
        multiple: bool,
    },
    RecoverOk,
    ConfirmSelectOk,
    TxSelectOk,
    CommitOk,
    RollbackOk,
}

impl Reply<'_> {
    pub(crate) fn put(self, out: &mut Vec<u8>, channel: u16) {
        put_frame(out, FrameKind::METHOD, channel, |out| {
            self.put_method(Fields(out));
        });
    }

    fn put_method(self, f: Fields<'_>) -> Fields<'_> {
        match self {
            Self::Start {
                properties,
                mechanisms,
            } => f
                .id(10, 10)
                .u8(0)
                .u8(9)
                .long(properties)
                .long(mechanisms)
                .long("en_US"),
            Self::Tune {
                channel_max,
                frame_max,
                heartbeat,
            } => f
                .id(10, 30)
                .u16(channel_max)
                .raw(frame_max.to_be_bytes())
                .u16(heartbeat),
            Self::ConnectionOpenOk => f.id(10, 41).short(""),
            Self::ConnectionClose { code, text, cause } => {
                f.id(10, 50).u16(code).short(text).id(cause.0, cause.1)
            }
            Self::ConnectionCloseOk => f.id(10, 51),
            Self::Blocked { reason } => f.id(10, 60).short(reason),
            Self::Unblocked => f.id(10, 61),
            Self::UpdateSecretOk => f.id(10, 71),
            Self::ChannelOpenOk => f.id(20, 11).long(""),
            Self::FlowOk => f.id(20, 21).u8(true),
            Self::ChannelClose { code, text, cause } => {
                f.id(20, 40).u16(code).short(text).id(cause.0, cause.1)
            }
            Self::ChannelCloseOk => f.id(20, 41),
            Self::AccessOk => f.id(30, 11).u16(1),
            Self::ExchangeDeclareOk => f.id(40, 11),
            Self::ExchangeDeleteOk => f.id(40, 21),
            Self::ExchangeBindOk => f.id(40, 31),
            Self::ExchangeUnbindOk => f.id(40, 51),
            Self::QueueDeclareOk {
                name,
                messages,
                consumers,
            } => f.id(50, 11).short(name).count(messages).count(consumers),
            Self::QueueBindOk => f.id(50, 21),
            Self::QueueUnbindOk => f.id(50, 51),
            Self::PurgeOk { messages } => f.id(50, 31).count(messages),
            Self::QueueDeleteOk { messages } => f.id(50, 41).count(messages),
            Self::QosOk => f.id(60, 11),
            Self::ConsumeOk { tag } => f.id(60, 21).short(tag),
            Self::Cancel { tag } => f.id(60, 30).short(tag).u8(true),
            Self::CancelOk { tag } => f.id(60, 31).short(tag),
            Self::Return { route } => f.id(60, 50).u16(312).short("NO_ROUTE").route(route),
            Self::Deliver {
                consumer,
                tag,
                redelivered,
                route,
            } => f
                .id(60, 60)
                .short(consumer)
                .u64(tag)
                .u8(redelivered)
                .route(route),
            Self::GetOk {
                tag,
                redelivered,
                route,
                remaining,
            } => f
                .id(60, 71)
                .u64(tag)
                .u8(redelivered)
                .route(route)
                .count(remaining),
            Self::GetEmpty => f.id(60, 72).short(""),
            Self::Ack { tag, multiple } => f.id(60, 80).u64(tag).u8(multiple),
            // The second bit is `requeue`, which RabbitMQ leaves at its default.
            Self::Nack { tag, multiple } => f.id(60, 120).u64(tag).u8(0b10 | u8::from(multiple)),
            Self::RecoverOk => f.id(60, 111),
            Self::ConfirmSelectOk => f.id(85, 11),
            Self::TxSelectOk => f.id(90, 11),
            Self::CommitOk => f.id(90, 21),
            Self::RollbackOk => f.id(90, 31),
        }
    }
}

struct Fields<'a>(&'a mut Vec<u8>);

impl Fields<'_> {
    fn raw(self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.extend_from_slice(bytes.as_ref());
        self
    }

    fn id(self, class: u16, method: u16) -> Self {
        self.u16(class).u16(method)
    }

    fn u8(self, value: impl Into<u8>) -> Self {
        self.raw([value.into()])
    }

    fn u16(self, value: u16) -> Self {
        self.raw(value.to_be_bytes())
    }

    fn u64(self, value: u64) -> Self {
        self.raw(value.to_be_bytes())
    }

    fn count(self, value: usize) -> Self {
        self.raw(u32::try_from(value).unwrap_or(u32::MAX).to_be_bytes())
    }

    fn short(self, text: impl AsRef<[u8]>) -> Self {
        put_short(self.0, text);
        self
    }

    fn long(self, text: impl AsRef<[u8]>) -> Self {
        put_long(self.0, |out| out.extend_from_slice(text.as_ref()));
        self
    }

    fn route(self, route: Route<'_>) -> Self {
        self.short(route.exchange).short(route.key)
    }
}

/// Writes the header and body frames that follow a method with content.
pub(crate) fn put_content(
    out: &mut Vec<u8>,
    channel: u16,
    properties: &[u8],
    body: &[u8],
    frame_max: usize,
) {
    put_frame(out, FrameKind::HEADER, channel, |out| {
        Fields(out)
            .u16(BASIC_CLASS)
            .u16(0)
            .u64(body.len() as u64)
            .raw(properties);
    });
    for chunk in body.chunks(frame_max - FRAME_OVERHEAD) {
        put_frame(out, FrameKind::BODY, channel, |out| {
            out.extend_from_slice(chunk)
        });
    }
}

pub(crate) fn put_heartbeat(out: &mut Vec<u8>) {
    put_frame(out, FrameKind::HEARTBEAT, 0, |_| {});
}
