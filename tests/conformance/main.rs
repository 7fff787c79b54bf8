//! Checks `rmq-broker` against RabbitMQ.
