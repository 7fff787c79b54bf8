//! The two threads that rmq keeps for itself. They go on while users' code blocks all of its own.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, Runtime};

/// Drives every socket, with its heartbeats, reconnects and confirms. Nothing here may be slow.
pub(crate) fn io() -> &'static Handle {
    static IO: LazyLock<Runtime> = LazyLock::new(|| start("rmq-io"));
    IO.handle()
}

/// Keeps listeners' time, answers health checks, and runs an embedded broker.
pub(crate) fn watch() -> &'static Handle {
    static WATCH: LazyLock<Runtime> = LazyLock::new(|| start("rmq-watch"));
    WATCH.handle()
}

fn start(name: &str) -> Runtime {
    let mut builder = Builder::new_multi_thread();
    let runtime = builder.worker_threads(1).thread_name(name).enable_all();
    runtime.build().expect("a thread can be started")
}
