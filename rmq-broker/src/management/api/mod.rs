//! The endpoints, one file to a noun. Each shows only fields that the broker can fill truthfully.

pub(super) mod bindings;
pub(super) mod connections;
pub(super) mod exchanges;
pub(super) mod messages;
pub(super) mod node;
pub(super) mod queues;
pub(super) mod routing;
pub(super) mod users;
pub(super) mod vhosts;

use serde_json::Value;

const NODE: &str = "rmq-broker@localhost";

/// Two objects as one.
pub(super) fn merged(mut object: Value, more: Value) -> Value {
    if let (Some(object), Value::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more);
    }
    object
}
