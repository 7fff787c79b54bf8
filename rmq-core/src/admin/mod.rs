//! Dead letters: what they say about their failure.

mod dead_letter;

pub use dead_letter::DeadLetter;
