//! The attributes of `rmq-core`.
