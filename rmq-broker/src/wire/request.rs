//! The methods that a client sends, decoded from the payload of a method frame.

use super::field::Table;
use super::primitive::{Malformed, Reader};

/// A class and a method within it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct MethodId(pub(crate) u16, pub(crate) u16);

impl MethodId {
    pub(crate) const PUBLISH: Self = Self(60, 40);

    /// The id at the start of a method frame; zeros if it is too short to have one.
    pub(crate) fn of(payload: &[u8]) -> Self {
        Self::read(&mut Reader(payload)).unwrap_or_default()
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self(reader.u16()?, reader.u16()?))
    }
}

pub(crate) enum Request<'a> {
    Connection(ConnectionRequest<'a>),
    Channel(ChannelRequest<'a>),
    Publish(Publish<'a>),
    /// A method of the protocol that a broker never acts on, such as one of its own replies.
    Unexpected,
}

pub(crate) enum ConnectionRequest<'a> {
    StartOk {
        properties: Table<'a>,
        mechanism: &'a str,
        response: &'a [u8],
    },
    TuneOk {
        channel_max: u16,
        frame_max: u32,
        heartbeat: u16,
    },
    Open {
        vhost: &'a str,
    },
    UpdateSecret,
    Close,
    CloseOk,
}

pub(crate) enum ChannelRequest<'a> {
    Open,
    Flow {
        active: bool,
    },
    Close,
    CloseOk,
    Access,
    DeclareExchange(DeclareExchange<'a>),
    DeleteExchange {
        name: &'a str,
        if_unused: bool,
        no_wait: bool,
    },
    BindExchange(Bind<'a>),
    UnbindExchange(Bind<'a>),
    DeclareQueue(DeclareQueue<'a>),
    BindQueue(Bind<'a>),
    UnbindQueue(Bind<'a>),
    Purge {
        queue: &'a str,
        no_wait: bool,
    },
    DeleteQueue {
        queue: &'a str,
        if_unused: bool,
        if_empty: bool,
        no_wait: bool,
    },
    Qos {
        size: u32,
        count: u16,
        global: bool,
    },
    Consume(Consume<'a>),
    Cancel {
        tag: &'a str,
        no_wait: bool,
    },
    Get {
        queue: &'a str,
        no_ack: bool,
    },
    Ack {
        tag: u64,
        multiple: bool,
    },
    /// `basic.nack`, or `basic.reject` as a nack of one.
    Nack {
        tag: u64,
        multiple: bool,
        requeue: bool,
    },
    Recover {
        requeue: bool,
        no_wait: bool,
    },
    SelectConfirms {
        no_wait: bool,
    },
    SelectTransactions,
    Commit,
    Rollback,
}

/// RabbitMQ checks the names in every method for UTF-8, except in this one.
pub(crate) struct Publish<'a> {
    pub(crate) exchange: &'a [u8],
    pub(crate) routing_key: &'a [u8],
    pub(crate) mandatory: bool,
    pub(crate) immediate: bool,
}

pub(crate) struct DeclareExchange<'a> {
    pub(crate) name: &'a str,
    pub(crate) kind: &'a str,
    pub(crate) passive: bool,
    pub(crate) durable: bool,
    pub(crate) auto_delete: bool,
    pub(crate) internal: bool,
    pub(crate) no_wait: bool,
    pub(crate) arguments: Table<'a>,
}

pub(crate) struct DeclareQueue<'a> {
    pub(crate) name: &'a str,
    pub(crate) passive: bool,
    pub(crate) durable: bool,
    pub(crate) exclusive: bool,
    pub(crate) auto_delete: bool,
    pub(crate) no_wait: bool,
    pub(crate) arguments: Table<'a>,
}

pub(crate) struct Bind<'a> {
    pub(crate) destination: &'a str,
    pub(crate) source: &'a str,
    pub(crate) key: &'a str,
    pub(crate) no_wait: bool,
    pub(crate) arguments: Table<'a>,
}

pub(crate) struct Consume<'a> {
    pub(crate) queue: &'a str,
    pub(crate) tag: &'a str,
    pub(crate) no_ack: bool,
    pub(crate) exclusive: bool,
    pub(crate) no_wait: bool,
    pub(crate) arguments: Table<'a>,
}

impl<'a> Request<'a> {
    pub(crate) fn parse(payload: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader(payload);
        let r = &mut reader;
        let request = match MethodId::read(r)? {
            MethodId::PUBLISH => {
                let (_ticket, exchange, routing_key) = (r.u16()?, r.short()?, r.short()?);
                let [mandatory, immediate] = r.bits()?;
                Self::Publish(Publish {
                    exchange,
                    routing_key,
                    mandatory,
                    immediate,
                })
            }
            MethodId(10, 10 | 20 | 21 | 30 | 41 | 60 | 61 | 71)
            | MethodId(20, 11 | 21)
            | MethodId(30 | 85, 11)
            | MethodId(40, 11 | 21 | 31 | 51)
            | MethodId(50, 11 | 21 | 31 | 41 | 51)
            | MethodId(60, 11 | 21 | 31 | 50 | 60 | 71 | 72 | 111)
            | MethodId(90, 11 | 21 | 31) => return Ok(Self::Unexpected),
            MethodId(10, method) => Self::Connection(connection(method, r)?),
            MethodId(40, method) => Self::Channel(exchange(method, r)?),
            MethodId(50, method) => Self::Channel(queue(method, r)?),
            MethodId(60, method) => Self::Channel(basic(method, r)?),
            id => Self::Channel(channel(id, r)?),
        };
        reader.finish().map(|()| request)
    }
}

fn connection<'a>(method: u16, r: &mut Reader<'a>) -> Result<ConnectionRequest<'a>, Malformed> {
    Ok(match method {
        11 => {
            let (properties, mechanism, response) = (Table::read(r)?, r.name()?, r.long()?);
            let _locale = r.name()?;
            ConnectionRequest::StartOk {
                properties,
                mechanism,
                response,
            }
        }
        31 => ConnectionRequest::TuneOk {
            channel_max: r.u16()?,
            frame_max: r.u32()?,
            heartbeat: r.u16()?,
        },
        40 => {
            let (vhost, _capabilities, _insist) = (r.name()?, r.name()?, r.u8()?);
            ConnectionRequest::Open { vhost }
        }
        50 => close_reason(r).map(|()| ConnectionRequest::Close)?,
        51 => ConnectionRequest::CloseOk,
        70 => {
            let (_secret, _reason) = (r.long()?, r.name()?);
            ConnectionRequest::UpdateSecret
        }
        _ => return Err(Malformed::UnknownMethod),
    })
}

fn close_reason(r: &mut Reader<'_>) -> Result<(), Malformed> {
    let (_code, _text, _method) = (r.u16()?, r.name()?, MethodId::read(r)?);
    Ok(())
}

/// The methods that set a channel's state and mode.
fn channel<'a>(id: MethodId, r: &mut Reader<'a>) -> Result<ChannelRequest<'a>, Malformed> {
    Ok(match id {
        MethodId(20, 10) => r.name().map(|_| ChannelRequest::Open)?,
        MethodId(20, 20) => r.bits().map(|[active]| ChannelRequest::Flow { active })?,
        MethodId(20, 40) => close_reason(r).map(|()| ChannelRequest::Close)?,
        MethodId(20, 41) => ChannelRequest::CloseOk,
        MethodId(30, 10) => {
            let (_realm, _flags) = (r.name()?, r.u8()?);
            ChannelRequest::Access
        }
        MethodId(85, 10) => r
            .bits()
            .map(|[no_wait]| ChannelRequest::SelectConfirms { no_wait })?,
        MethodId(90, 10) => ChannelRequest::SelectTransactions,
        MethodId(90, 20) => ChannelRequest::Commit,
        MethodId(90, 30) => ChannelRequest::Rollback,
        _ => return Err(Malformed::UnknownMethod),
    })
}

/// The name that most methods begin with, behind an unused ticket.
fn subject<'a>(r: &mut Reader<'a>) -> Result<&'a str, Malformed> {
    r.u16()?;
    r.name()
}

fn bind<'a>(r: &mut Reader<'a>, has_no_wait: bool) -> Result<Bind<'a>, Malformed> {
    Ok(Bind {
        destination: subject(r)?,
        source: r.name()?,
        key: r.name()?,
        no_wait: has_no_wait && r.bits()? == [true],
        arguments: Table::read(r)?,
    })
}

fn exchange<'a>(method: u16, r: &mut Reader<'a>) -> Result<ChannelRequest<'a>, Malformed> {
    Ok(match method {
        10 => {
            let (name, kind) = (subject(r)?, r.name()?);
            let [passive, durable, auto_delete, internal, no_wait] = r.bits()?;
            let arguments = Table::read(r)?;
            ChannelRequest::DeclareExchange(DeclareExchange {
                name,
                kind,
                passive,
                durable,
                auto_delete,
                internal,
                no_wait,
                arguments,
            })
        }
        20 => {
            let (name, [if_unused, no_wait]) = (subject(r)?, r.bits()?);
            ChannelRequest::DeleteExchange {
                name,
                if_unused,
                no_wait,
            }
        }
        30 => ChannelRequest::BindExchange(bind(r, true)?),
        40 => ChannelRequest::UnbindExchange(bind(r, true)?),
        _ => return Err(Malformed::UnknownMethod),
    })
}

fn queue<'a>(method: u16, r: &mut Reader<'a>) -> Result<ChannelRequest<'a>, Malformed> {
    Ok(match method {
        10 => {
            let name = subject(r)?;
            let [passive, durable, exclusive, auto_delete, no_wait] = r.bits()?;
            let arguments = Table::read(r)?;
            ChannelRequest::DeclareQueue(DeclareQueue {
                name,
                passive,
                durable,
                exclusive,
                auto_delete,
                no_wait,
                arguments,
            })
        }
        20 => ChannelRequest::BindQueue(bind(r, true)?),
        30 => {
            let (queue, [no_wait]) = (subject(r)?, r.bits()?);
            ChannelRequest::Purge { queue, no_wait }
        }
        40 => {
            let (queue, [if_unused, if_empty, no_wait]) = (subject(r)?, r.bits()?);
            ChannelRequest::DeleteQueue {
                queue,
                if_unused,
                if_empty,
                no_wait,
            }
        }
        50 => ChannelRequest::UnbindQueue(bind(r, false)?),
        _ => return Err(Malformed::UnknownMethod),
    })
}

fn basic<'a>(method: u16, r: &mut Reader<'a>) -> Result<ChannelRequest<'a>, Malformed> {
    Ok(match method {
        10 => {
            let (size, count, [global]) = (r.u32()?, r.u16()?, r.bits()?);
            ChannelRequest::Qos {
                size,
                count,
                global,
            }
        }
        20 => {
            let (queue, tag) = (subject(r)?, r.name()?);
            let [_no_local, no_ack, exclusive, no_wait] = r.bits()?;
            let arguments = Table::read(r)?;
            ChannelRequest::Consume(Consume {
                queue,
                tag,
                no_ack,
                exclusive,
                no_wait,
                arguments,
            })
        }
        30 => {
            let (tag, [no_wait]) = (r.name()?, r.bits()?);
            ChannelRequest::Cancel { tag, no_wait }
        }
        70 => {
            let (queue, [no_ack]) = (subject(r)?, r.bits()?);
            ChannelRequest::Get { queue, no_ack }
        }
        80 => {
            let (tag, [multiple]) = (r.u64()?, r.bits()?);
            ChannelRequest::Ack { tag, multiple }
        }
        90 => {
            let (tag, [requeue]) = (r.u64()?, r.bits()?);
            ChannelRequest::Nack {
                tag,
                multiple: false,
                requeue,
            }
        }
        100 | 110 => {
            let ([requeue], no_wait) = (r.bits()?, method == 100);
            ChannelRequest::Recover { requeue, no_wait }
        }
        120 => {
            let (tag, [multiple, requeue]) = (r.u64()?, r.bits()?);
            ChannelRequest::Nack {
                tag,
                multiple,
                requeue,
            }
        }
        _ => return Err(Malformed::UnknownMethod),
    })
}
