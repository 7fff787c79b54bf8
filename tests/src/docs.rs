//! Compiles the Rust examples in the manual.
