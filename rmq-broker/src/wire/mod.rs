//! AMQP 0-9-1 as bytes. Decoding borrows from the input and keeps what is not UTF-8, which
//! RabbitMQ accepts in routing keys and properties and general-purpose codecs refuse.

mod field;
mod frame;
mod primitive;
mod properties;
mod reply;
mod request;

pub(crate) use field::{Field, OwnedTable, Table, Value, put_entry};
pub(crate) use frame::{
    BASIC_CLASS, ContentHeader, FRAME_OVERHEAD, Frame, FrameError, FrameKind, PROTOCOL_HEADER,
};
pub(crate) use primitive::Malformed;
pub(crate) use properties::Properties;
pub(crate) use reply::{Reply, Route, put_content, put_heartbeat};
pub(crate) use request::{
    Bind, ChannelRequest, ConnectionRequest, Consume, DeclareExchange, DeclareQueue, MethodId,
    Publish, Request,
};
