//! What needs a RabbitMQ node of its own: TLS, restricted accounts, alarms and crashes.
//!
//! `.ci/rabbitmq` installs and runs the nodes, on ports from 25300 up.

mod faults;
mod ordering;
mod orphans;
mod permissions;
mod policies;
mod refusals;
mod silence;
mod tls;

use rmq_tests::Process;

/// Runs the `rmq` command, and gives its exit code and its lines.
async fn rmq(arguments: &[&str]) -> (i32, Vec<String>) {
    let mut command = Process::spawn(env!("CARGO_BIN_EXE_command"), arguments, &[]);
    (command.exit().await.code().unwrap(), command.lines.now())
}
