//! The `kquota` command.

fn main() -> std::process::ExitCode {
    kquota::main()
}
