//! Compiles the broker's private modules from their sources, so that fuzzing needs no public API.

// What only the server uses is unused here.
#![allow(dead_code, unused_imports)]

#[path = "../src/engine/mod.rs"]
mod engine;
#[path = "../src/fuzzing/mod.rs"]
mod fuzzing;
#[path = "../src/model/mod.rs"]
mod model;
#[path = "../src/wire/mod.rs"]
mod wire;

pub fn decoder(input: &[u8]) {
    fuzzing::decoder(input);
}

pub fn engine(input: &[u8]) {
    fuzzing::engine(input);
}
