//! Annotated functions in a library, for another crate to discover.

use rmq_core::prelude::*;

use crate::Seen;

#[listener(queue = "q.library")]
async fn from_library(text: String, seen: State<Seen<String>>) {
    seen.push(format!("library: {text}"));
}
