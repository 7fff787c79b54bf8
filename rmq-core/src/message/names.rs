//! The headers that rmq reads and writes, under Spring's names where it has one.
//!
//! Those on messages in wait, dead and delay queues are stored data: never rename one.

/// Waits served so far.
pub(crate) const RETRY_COUNT: &str = "retry-count";
/// The same for a listener on a dead queue, whose messages come with their attempts used.
pub(crate) const DEAD_RETRY_COUNT: &str = "x-rmq-dead-retry-count";
/// When a message that is still being tried first failed, in microseconds since 1970.
pub(crate) const FIRST_FAILED: &str = "x-rmq-first-failed";
/// On a renewed copy: the original had been delivered before.
pub(crate) const REDELIVERED: &str = "x-rmq-redelivered";
pub(crate) const ERROR: &str = "x-exception-message";
/// From Spring's `RepublishMessageRecoverer`.
const STACK_TRACE: &str = "x-exception-stacktrace";
pub(crate) const ORIGINAL_EXCHANGE: &str = "x-original-exchange";
pub(crate) const ORIGINAL_KEY: &str = "x-original-routingKey";
pub(crate) const ORIGINAL_CC: &str = "x-rmq-original-cc";
pub(crate) const ORIGINAL_USER: &str = "x-rmq-original-user-id";
pub(crate) const ORIGINAL_EXPIRATION: &str = "x-rmq-original-expiration";
pub(crate) const REASON: &str = "x-rmq-reason";
pub(crate) const LISTENER: &str = "x-rmq-listener";
pub(crate) const FAILED_AT: &str = "x-rmq-failed-at";
/// The headers that a dead letter had no room for.
pub(crate) const DROPPED_HEADERS: &str = "x-rmq-dropped-headers";
/// Followed by a level: the message is to wait in that level's delay queue. A headers
/// exchange ignores names that begin with `x-`, so these do not.
pub(crate) const DELAY_PREFIX: &str = "rmq-delay-";
/// Whether a delayed message has a high priority, which chooses its ready queue.
pub(crate) const DELAY_CLASS: &str = "rmq-delay-high";
/// Where a delayed message is to go. The broker takes away `BCC` itself.
pub(crate) const DELAY_EXCHANGE: &str = "rmq-delay-exchange";
pub(crate) const DELAY_KEY: &str = "rmq-delay-key";
pub(crate) const DELAY_BCC: &str = "rmq-delay-bcc";
/// When a delay ends by its sender's clock, in seconds since 1970.
pub(crate) const DELAY_UNTIL: &str = "rmq-delay-until";
/// For an `x-delayed-message` exchange.
pub(crate) const PLUGIN_DELAY: &str = "x-delay";

/// On a request: its caller understands [`REMOTE_ERROR`].
pub(crate) const ACCEPTS_ERRORS: &str = "x-rmq-accepts-errors";
/// On a reply: the request failed with this error.
pub(crate) const REMOTE_ERROR: &str = "x-rmq-error";

pub(crate) const TRACE_PARENT: &str = "traceparent";
pub(crate) const TYPE_ID: &str = "__TypeId__";
pub(crate) const BATCH_FORMAT: &str = "springBatchFormat";
pub(crate) const LENGTH_HEADER: &str = "lengthHeader4";
/// The ids of the messages in a batch that rmq packed, each after a byte with its length.
pub(crate) const BATCH_IDS: &str = "rmq-batch-ids";
pub(crate) const BATCH_SIZE: &str = "amqp_batchSize";
pub(crate) const AUTO_DECOMPRESS: &str = "springAutoDecompress";

/// Earlier deliveries, as a quorum queue counts them.
pub(crate) const DELIVERY_COUNT: &str = "x-delivery-count";
/// From RabbitMQ 4.3: the same, with those that do not count towards the limit.
pub(crate) const ACQUIRED_COUNT: &str = "x-acquired-count";
pub(crate) const DEATHS: &str = "x-death";
pub(crate) const CC: &str = "CC";
pub(crate) const BCC: &str = "BCC";

/// What a work queue's name is followed by in that of its dead queue.
pub(crate) const DEAD_SUFFIX: &str = ".dead";

/// The header that counts the waits of a message from this queue.
pub(crate) fn retry_count_in(queue: &str) -> &'static str {
    match queue.ends_with(DEAD_SUFFIX) {
        true => DEAD_RETRY_COUNT,
        false => RETRY_COUNT,
    }
}

/// Whether a header tells how a message got somewhere, rather than what it is.
pub(crate) fn describes_journey(name: &str) -> bool {
    const NAMES: [&str; 9] = [
        RETRY_COUNT,
        ERROR,
        STACK_TRACE,
        ORIGINAL_EXCHANGE,
        ORIGINAL_KEY,
        DELIVERY_COUNT,
        ACQUIRED_COUNT,
        CC,
        BCC,
    ];
    NAMES.contains(&name) || name.starts_with("x-rmq-") || describes_dead_lettering(name)
}

/// Whether a header is left over from the wait and delay queues that a message has been through.
pub(crate) fn describes_dead_lettering(name: &str) -> bool {
    const PREFIXES: [&str; 3] = [DELAY_PREFIX, "x-first-death-", "x-last-death-"];
    name == DEATHS || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether it is about one message, so that on another it would mislead rmq or the broker.
pub(crate) fn is_reserved(name: &str) -> bool {
    let of_body = [
        TYPE_ID,
        BATCH_FORMAT,
        BATCH_IDS,
        BATCH_SIZE,
        AUTO_DECOMPRESS,
    ];
    describes_journey(name) || of_body.contains(&name) || name == PLUGIN_DELAY
}
