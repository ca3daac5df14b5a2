//! The `tabard` command. It is built from a library so that the fuzzers can reach its parsers.

fn main() -> std::process::ExitCode {
    tabard::main()
}
