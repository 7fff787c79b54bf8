//! The headers that rmq reads and writes, under Spring's names where it has one.
//!
//! Those on messages in wait, dead and delay queues are stored data: never rename one.

/// Waits served so far.
pub(crate) const RETRY_COUNT: &str = "retry-count";
pub(crate) const ERROR: &str = "x-exception-message";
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
/// The exchange that a delayed message is for.
pub(crate) const DELAY_TARGET: &str = "rmq-delay-to";

/// On a request: its caller understands [`REMOTE_ERROR`].
pub(crate) const ACCEPTS_ERRORS: &str = "x-rmq-accepts-errors";
/// On a reply: the request failed with this error.
pub(crate) const REMOTE_ERROR: &str = "x-rmq-error";

pub(crate) const TRACE_PARENT: &str = "traceparent";
pub(crate) const TYPE_ID: &str = "__TypeId__";
pub(crate) const BATCH_FORMAT: &str = "springBatchFormat";
pub(crate) const BATCH_SIZE: &str = "amqp_batchSize";
pub(crate) const AUTO_DECOMPRESS: &str = "springAutoDecompress";

/// Earlier deliveries, as a quorum queue counts them.
pub(crate) const DELIVERY_COUNT: &str = "x-delivery-count";
pub(crate) const CC: &str = "CC";
pub(crate) const BCC: &str = "BCC";

/// Whether a header tells how a message got somewhere, rather than what it is.
pub(crate) fn describes_journey(name: &str) -> bool {
    const NAMES: [&str; 8] = [
        RETRY_COUNT,
        ERROR,
        ORIGINAL_EXCHANGE,
        ORIGINAL_KEY,
        DELIVERY_COUNT,
        CC,
        BCC,
        "x-death",
    ];
    const PREFIXES: [&str; 4] = ["x-rmq-", DELAY_PREFIX, "x-first-death-", "x-last-death-"];
    NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
