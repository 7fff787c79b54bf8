//! The Spring Boot RabbitMQ workflow for Rust: annotated listeners and schedules, a template for
//! sending, and retries through wait and dead queues that lose nothing.
//!
//! ```no_run
//! use rmq_core::prelude::*;
//!
//! #[scheduled(fixed_rate = 500)]
//! async fn count(tick: Tick, rabbit: RabbitTemplate) -> HandlerResult {
//!     Ok(rabbit.convert_and_send("q.numbers", &tick.count()).await?)
//! }
//!
//! #[listener(queue = "q.numbers", concurrency = 3)]
//! async fn print(number: u64) {
//!     println!("{number}");
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), rmq_core::Error> {
//!     App::new().register(components!()).run().await
//! }
//! ```
//!
//! Start at [`App`], [`listener`](macro@listener), [`scheduled`] and [`RabbitTemplate`].

mod admin;
mod amqp;
mod app;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod client;
mod config;
mod contract;
#[cfg(feature = "database")]
mod database;
mod error;
mod handler;
#[cfg(feature = "http")]
pub mod http;
mod listener;
#[doc(hidden)]
pub mod macro_support;
mod message;
mod retry;
mod schedule;
mod service;
mod support;
mod telemetry;
mod template;
#[cfg(feature = "testing")]
pub mod testing;
mod topology;

pub use admin::DeadLetter;
pub use app::{App, Components, Register, RunningApp};
pub use async_trait::async_trait;
pub use client::{Outgoing, SendError};
pub use config::{Config, ConfigError};
pub use contract::Sends;
#[cfg(feature = "database")]
pub use database::{Backend, Database, Tx};
pub use error::Error;
pub use figment;
pub use handler::{
    Ack, Brokers, Context, Extension, Extractor, HandlerError, HandlerResult, Interceptor, JobFn,
    JobOutput, ListenerFn, Next, Output, Reply, ReplyBody, Setup, State, Tick,
};
pub use listener::{Listener, ListenerStatus, Listeners};
#[cfg(feature = "protobuf")]
pub use message::Protobuf;
pub use message::{Converter, Envelope, Header, HeaderValue, Message, Payload, ToMessage, jackson};
pub use rmq_macros::{component, components, listener, message, scheduled};
pub use schedule::Job;
pub use support::text::BoxError;
pub use template::{
    Destination, OneWay, RabbitTemplate, ReceiveError, RequestError, SendAllError, SendInterceptor,
    SendNext, Sending,
};
pub use topology::{Binding, BindingTarget, Exchange, Queue};

/// What a service needs: `use rmq_core::prelude::*`.
pub mod prelude {
    pub use rmq_macros::{component, components, listener, message, scheduled};

    #[cfg(feature = "protobuf")]
    pub use crate::Protobuf;
    pub use crate::{
        Ack, App, Binding, Brokers, Components, Config, Converter, Envelope, Exchange, Extractor,
        HandlerError, HandlerResult, Interceptor, Job, Listener, ListenerStatus, Listeners,
        Message, Next, Outgoing, Queue, RabbitTemplate, ReceiveError, Reply, RequestError,
        RunningApp, SendError, SendInterceptor, SendNext, State, Tick, async_trait, sends,
    };
    #[cfg(feature = "database")]
    pub use crate::{Database, Tx};
}
