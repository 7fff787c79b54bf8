//! What needs a RabbitMQ node of its own: TLS, restricted accounts, alarms and crashes.
//!
//! `.ci/rabbitmq` installs and runs the nodes, on ports from 25300 up.

mod faults;
mod ordering;
mod permissions;
mod silence;
mod tls;
