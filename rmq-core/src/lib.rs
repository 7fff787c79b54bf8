//! The Spring Boot RabbitMQ workflow for Rust.

pub mod config;
mod duration;
pub mod jackson;
mod schedule;
