//! The `rmq` command, where the tests of this package can find it.

fn main() -> std::process::ExitCode {
    rmq_core::cli::main()
}
