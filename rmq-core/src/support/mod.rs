//! What any program needs: pauses, time, threads, shared state and safe text.

pub(crate) mod backoff;
pub(crate) mod clock;
#[cfg(test)]
pub(crate) mod judge;
pub(crate) mod sync;
pub(crate) mod text;
pub(crate) mod threads;
