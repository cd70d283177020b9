//! The `agora` command.

fn main() -> std::process::ExitCode {
    agora::main()
}
