//! Dates as Jackson writes them.
