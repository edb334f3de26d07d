//! The `pilum` command.

fn main() -> std::process::ExitCode {
    pilum_cli::run(std::env::args_os()).into()
}
