//! The `rmq` command.

fn main() -> std::process::ExitCode {
    rmq_core::cli::main()
}
