//! Runnable examples: `cargo run --example orders`.
