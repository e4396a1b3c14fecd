fn main() -> std::process::ExitCode {
    kquota::main()
}
