//! The rule of the headers exchange: a binding's arguments against a message's headers.

use super::equivalence::show;
use super::exception::{Result, precondition_failed};
use crate::wire::{Field, Table, Value};

const MODE: &[u8] = b"x-match";

pub(super) fn check_binding(arguments: Table<'_>) -> Result {
    let Some(mode) = arguments.get(MODE) else {
        return Ok(());
    };
    match mode.as_text() {
        Some(b"all" | b"any" | b"all-with-x" | b"any-with-x") => Ok(()),
        Some(_) => precondition_failed(format_args!(
            "Invalid x-match field value <<\"{}\">>; expected all, any, all-with-x, or any-with-x",
            show(mode)
        )),
        None => precondition_failed(format_args!(
            "Invalid x-match field type {} (value {}); expected longstr",
            mode.type_name(),
            show(mode)
        )),
    }
}

pub(super) fn matches(arguments: Table<'_>, headers: Table<'_>) -> bool {
    let mode = arguments
        .get(MODE)
        .and_then(Field::as_text)
        .unwrap_or_default();
    let with_x = mode.ends_with(b"-with-x");
    let mut conditions = arguments
        .entries()
        .filter(|(name, _)| *name != MODE && (with_x || !name.starts_with(b"x-")));
    let holds = |(name, wanted): (&[u8], Field<'_>)| {
        headers
            .get(name)
            .is_some_and(|header| match (wanted.value(), header.value()) {
                (Value::Void, _) => true,
                // RabbitMQ turns a header's timestamp into milliseconds, but not a binding's.
                (wanted, Value::Integer(seconds)) if header.is_timestamp() => {
                    wanted == Value::Integer(seconds * 1000)
                }
                (wanted, value) => wanted == value,
            })
    };
    if mode.starts_with(b"any") {
        conditions.any(holds)
    } else {
        conditions.all(holds)
    }
}
