//! A service's statement that it sends a type to a destination.

use crate::config::Config;
use crate::message::shape::{Schema, Shape};
use crate::template::Destination;

/// States that the service sends a type, for its contract and for `TestApp::check_sends`.
///
/// `to` is a queue or `(exchange, routing_key)`. The key may have `*` and `#` as a topic binding
/// does, and both may have placeholders. A request has a `reply`, and `Message` stands for any body.
///
/// ```
/// # use rmq_core::prelude::*;
/// # struct Order; struct Price;
/// let app = App::new()
///     .register(sends!(Order, to = ("x.shop", "order.*")).description("Each change to an order."))
///     .register(sends!(String, to = "q.prices", reply = Price));
/// ```
#[macro_export]
macro_rules! sends {
    ($payload:ty, to = $to:expr $(, reply = $reply:ty)? $(,)?) => {
        $crate::Sends::__of::<$payload>($to, $crate::__schema!($payload, OWN))
            $(.__reply::<$reply>($crate::__schema!($reply, OWN)))?
    };
}

/// What [`sends!`](crate::sends) gives.
#[derive(Clone)]
#[must_use = "this states nothing until it is registered"]
#[cfg_attr(
    not(feature = "asyncapi"),
    allow(dead_code, reason = "some of it is only for AsyncAPI")
)]
pub struct Sends {
    pub(crate) payload: Shape,
    pub(crate) to: Destination,
    pub(super) reply: Option<Shape>,
    pub(super) description: String,
}

impl Sends {
    #[doc(hidden)]
    pub fn __of<T: ?Sized>(to: impl Into<Destination>, schema: Option<Schema>) -> Self {
        Self {
            payload: Shape::of::<T>(schema),
            to: to.into(),
            reply: None,
            description: String::new(),
        }
    }

    #[doc(hidden)]
    pub fn __reply<T>(self, schema: Option<Schema>) -> Self {
        let reply = Some(Shape::of::<T>(schema));
        Self { reply, ..self }
    }

    /// What the contract says of it.
    pub fn description(self, text: &str) -> Self {
        let description = text.into();
        Self {
            description,
            ..self
        }
    }

    /// Fills in the placeholders of its destination.
    pub(crate) fn resolve(mut self, config: &Config) -> Result<Self, String> {
        let mistake = |error| format!("`sends!({})`: {error}", self.payload.name());
        for text in [&mut self.to.exchange, &mut self.to.routing_key] {
            *text = config.resolve(text).map_err(mistake)?;
        }
        Ok(self)
    }
}
