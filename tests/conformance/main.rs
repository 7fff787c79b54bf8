//! Checks that `rmq-broker` behaves as RabbitMQ does.

mod with_lapin;
