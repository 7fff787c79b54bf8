//! Compares a declaration with what already exists, and words the difference as RabbitMQ does.

use std::fmt::Display;

use super::exception::{Resource, Result, precondition_failed};
use crate::wire::{Field, Table, Value};

pub(crate) fn same_property<T: PartialEq + Display>(
    resource: Resource<'_>,
    name: &str,
    received: T,
    current: T,
) -> Result {
    if received == current {
        return Ok(());
    }
    differs(
        resource,
        name,
        format!("'{received}'"),
        format!("'{current}'"),
    )
}

/// Arguments that are not in `names` may differ freely.
pub(crate) fn same_arguments(
    resource: Resource<'_>,
    names: &[&str],
    received: Table<'_>,
    current: Table<'_>,
) -> Result {
    let typed = |field: Option<Field<'_>>| match field {
        Some(field) => format!(
            "the value '{}' of type '{}'",
            show(field),
            field.type_name()
        ),
        None => "none".to_owned(),
    };
    let plain = |field| format!("'{}'", show(field));
    names
        .iter()
        .try_for_each(|name| match (received.get(name), current.get(name)) {
            (None, None) => Ok(()),
            (Some(new), Some(old)) if new.value() == old.value() => Ok(()),
            (Some(new), Some(old)) => differs(resource, name, plain(new), plain(old)),
            (new, old) => differs(resource, name, typed(new), typed(old)),
        })
}

fn differs(resource: Resource<'_>, name: &str, received: String, current: String) -> Result {
    precondition_failed(format_args!(
        "inequivalent arg '{name}' for {resource}: received {received} but current is {current}"
    ))
}

/// A field's value in an error text.
pub(super) fn show(field: Field<'_>) -> String {
    match field.value() {
        Value::Integer(integer) => integer.to_string(),
        Value::Float(float) => format!("{float:?}"),
        Value::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Value::Bool(flag) => flag.to_string(),
        Value::Void => "undefined".to_owned(),
        Value::Compound(..) => "[...]".to_owned(),
    }
}
