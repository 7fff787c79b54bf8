//! What is known of a Rust type that messages are made from, for a service's contract.

#![cfg_attr(
    not(all(feature = "asyncapi", feature = "testing")),
    allow(dead_code, reason = "only the contract and its check ask")
)]

use std::any::type_name;
use std::marker::PhantomData;

use super::{Message, type_id};

pub(crate) const PROTOBUF: &str = "application/x-protobuf";

/// Makes the JSON Schema of a type.
#[derive(Clone, Copy)]
pub struct Schema {
    #[cfg(feature = "asyncapi")]
    pub(crate) generate: fn(&mut schemars::SchemaGenerator) -> schemars::Schema,
}

/// Has the schema of `T`, or else falls back on [`NoSchema`]. Only a macro can use that, as generic
/// code would always get the fallback.
pub struct Probe<T: ?Sized>(PhantomData<T>);

#[cfg(feature = "asyncapi")]
impl<T: schemars::JsonSchema + ?Sized> Probe<T> {
    /// Goes before that of [`NoSchema`], where it applies.
    pub const OWN: Option<Schema> = Some(Schema {
        generate: schemars::SchemaGenerator::subschema_for::<T>,
    });
}

/// What a [`Probe`] has for any type.
pub trait NoSchema {
    /// The schema of the type itself.
    const OWN: Option<Schema> = None;
    /// That of the reply, if the type is what a listener returns.
    const OF_REPLY: Option<Schema> = None;
}

impl<T: ?Sized> NoSchema for Probe<T> {}

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    name: &'static str,
    pub(crate) type_id: Option<&'static str>,
    pub(crate) schema: Option<Schema>,
}

impl Shape {
    pub(crate) fn of<T: ?Sized>(schema: Option<Schema>) -> Self {
        let (name, type_id) = (type_name::<T>(), type_id::of::<T>());
        Self {
            name,
            type_id,
            schema,
        }
    }

    /// Its full name; for a `Protobuf`, that of the message in it.
    pub(crate) fn name(&self) -> &'static str {
        self.protobuf().unwrap_or(self.name)
    }

    pub(crate) fn protobuf(&self) -> Option<&'static str> {
        argument(self.name, "rmq_core::message::protobuf::Protobuf")
    }

    /// Whether it stands for any body.
    pub(crate) fn is_raw(&self) -> bool {
        self.name == type_name::<Message>()
    }
}

/// The `T` in `wrapper<T>`.
pub(crate) fn argument<'a>(name: &'a str, wrapper: &str) -> Option<&'a str> {
    name.strip_prefix(wrapper)?
        .strip_prefix('<')?
        .strip_suffix('>')
}

/// The name of a type with no paths in it.
pub(crate) fn short(name: &str) -> String {
    let is_in_path = |c: char| c.is_alphanumeric() || "_:{}".contains(c);
    let pieces = name.split_inclusive(|c| !is_in_path(c));
    pieces
        .filter_map(|piece| piece.rsplit("::").next())
        .collect()
}
