//! Parses a command line, calls a workflow and shows its result.

mod ablate;
mod adapt;
mod bugs;
mod cache;
mod doctor;
mod explain;
mod export;
mod finding_list;
mod findings;
mod fix;
mod fuzz;
mod hunt;
mod init;
mod invocation;
mod list;
mod logging;
mod mcp;
mod memory;
mod output;
mod progress;
mod replay;
mod report;
mod search_flags;
mod signals;
mod sim;
mod stats;
mod summary;
mod table;
mod validate_api;
mod verify;
mod worker;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::domain::{Failure, text};
use invocation::Invocation;

/// Finds logic bugs in consensus implementations, with evidence that anyone can replay.
///
/// With no command it hunts: `agora --repo raft-rs`.
#[derive(Parser)]
#[command(name = "agora", version)]
struct Cli {
    #[command(flatten)]
    hunt: hunt::Arguments,
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Options of every command")]
struct Globals {
    /// The folder that holds .env, data/ and bug_reports/
    #[arg(long, global = true, value_name = "DIR", default_value = ".")]
    home: PathBuf,
    /// The catalog [default: config/protocols.yaml under the home, else the built-in one]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Log each stage, tool call and command
    #[arg(long, short, global = true)]
    verbose: bool,
    /// Run generated code with no sandbox, and with all your rights
    #[arg(long, global = true)]
    no_sandbox: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Hunt for bugs (the default)
    Hunt(hunt::Arguments),
    /// Put your own test through the gate
    Verify(verify::Arguments),
    /// Have agents write, run and improve a fuzz target
    Fuzz(fuzz::Arguments),
    /// Run a finding again, with no model
    Replay(replay::Arguments),
    /// List, show, export, review or dismiss findings
    Findings(findings::Arguments),
    /// Search for bugs with the fault simulator, with no model
    Sim(sim::Arguments),
    /// Have a model write a simulator adapter for your library, or check one
    Adapt(adapt::Arguments),
    /// Patch a finding or a vulnerability, and verify the patch
    Fix(fix::Arguments),
    /// Show what the hunts have done and cost
    Stats {
        /// Only this protocol
        #[arg(long, value_name = "NAME")]
        repo: Option<String>,
    },
    /// List, search, import or clean up what Agora remembers
    #[command(subcommand)]
    Memory(memory::MemoryCommand),
    /// Measure what each part of the hunt contributes
    Ablate(ablate::Arguments),
    /// Take iterations from a fleet's Temporal server
    Worker(worker::Arguments),
    /// Write the findings as an HTML page, Markdown, SARIF or JUnit XML
    Report(report::Arguments),
    /// Show or clear the cache of builds
    Cache {
        #[command(subcommand)]
        action: Option<cache::CacheCommand>,
    },
    /// Serve the memories, the lab and the simulator to an MCP client, on stdio
    Mcp,
    /// Write a commented .env and catalog into the home
    Init,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Check the sandbox, the toolchains and the model
    Doctor(doctor::Arguments),
    /// Check the key, the model and tool calling, for under $0.01
    ValidateApi,
}

/// Scripts rely on these, and the README lists them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done = 0,
    /// `--fail-on` matched, a replay reproduced, a sample stayed unfixed, or an adapter failed.
    Matched = 1,
    Usage = 2,
    Environment = 3,
    CannotTell = 125,
    Interrupted = 130,
}

impl Exit {
    /// Says why the code is not 0, in the last line that a command writes.
    fn because(self, reason: &str) -> Self {
        tracing::info!("exit {}: {}", self as u8, text::one_line(reason, 1500));
        self
    }

    /// For a command whose result shows the details: the reason for each code that it gives.
    fn explained(self, reasons: &[(Self, &str)]) -> Self {
        let reason = reasons.iter().find(|(exit, _)| *exit == self);
        reason.map_or(self, |(_, reason)| self.because(reason))
    }
}

/// The help of each command that takes a TARGET ends with its forms.
fn command_line() -> clap::Command {
    fn with_forms(command: clap::Command) -> clap::Command {
        let mut names = command.get_arguments().filter_map(clap::Arg::get_value_names).flatten();
        let forms = names.any(|name| name == "TARGET").then_some(crate::lab::TARGET_FORMS);
        drop(names);
        forms.into_iter().fold(command, clap::Command::after_help).mut_subcommands(with_forms)
    }
    with_forms(Cli::command())
}

/// Runs the `agora` command with this process's arguments.
pub fn main() -> ExitCode {
    if let Some(code) = crate::lab::supervise_if_asked() {
        return code;
    }
    let matches = command_line().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    logging::start(cli.globals.verbose);
    // The server's standard output carries nothing but the protocol.
    let json = cli.globals.json && !matches!(cli.command, Some(Command::Mcp));
    let exit = run(cli).unwrap_or_else(|error| {
        let message = text::printable(&format!("{error:#}"));
        tracing::error!("{message}");
        if json && !output::has_printed() {
            let nothing = summary::of_error(&message);
            let _ = output::print_json(&nothing);
        }
        let exit = if Failure::is_usage(&error) { Exit::Usage } else { Exit::Environment };
        // An error of one line is its own last line.
        message.split_once('\n').map_or(exit, |(headline, _)| exit.because(headline))
    });
    let exit = exit.explained(&[(Exit::Interrupted, "interrupted")]);
    ExitCode::from(exit as u8)
}

fn run(cli: Cli) -> Result<Exit> {
    let runtime = tokio::runtime::Runtime::new()?;
    let exit = runtime.block_on(async {
        let command = match cli.command {
            None if cli.hunt == hunt::Arguments::default() => {
                let help = command_line().render_help();
                return Err(Failure::usage(format!(
                    "say what to hunt, such as `agora --repo raft-rs`\n\n{help}"
                )));
            }
            None => Command::Hunt(cli.hunt),
            Some(command) if cli.hunt == hunt::Arguments::default() => command,
            Some(_) => {
                return Err(Failure::usage("put the command first, and its options after it"));
            }
        };
        dispatch(cli.globals, command).await
    });
    // Dropping the tasks ends their children and removes their workspaces.
    runtime.shutdown_timeout(Duration::from_secs(5));
    exit
}

async fn dispatch(globals: Globals, command: Command) -> Result<Exit> {
    // These two work whatever state the home is in.
    let invocation = &match command {
        Command::Init => return init::run(&globals),
        Command::Completions { shell } => return completions(shell),
        _ => Invocation::new(globals, signals::stop_token()?)?,
    };
    let json = invocation.globals.json;
    match command {
        Command::Hunt(arguments) => hunt::run(invocation, arguments).await,
        Command::Ablate(arguments) => ablate::run(invocation, arguments).await,
        Command::Fix(arguments) => Ok(fix::run(invocation, arguments).await?.explained(&[
            (Exit::Matched, "not everything was fixed"),
            (Exit::Environment, "the provider, a toolchain or the sandbox cut a fix short"),
        ])),
        Command::Worker(arguments) => worker::run(invocation, arguments).await,
        Command::Verify(arguments) => Box::pin(verify::run(invocation, arguments)).await,
        Command::Fuzz(arguments) => Box::pin(fuzz::run(invocation, arguments)).await,
        Command::Replay(arguments) => {
            Ok(invocation.until_stopped(replay::run(invocation, arguments)).await?.explained(&[
                (Exit::Matched, "the failure reproduced"),
                (Exit::CannotTell, "the replay could not tell"),
            ]))
        }
        Command::Findings(arguments) if arguments.has_state_to_save() => {
            Box::pin(findings::run(invocation, arguments)).await
        }
        Command::Findings(arguments) => {
            invocation.until_stopped(findings::run(invocation, arguments)).await
        }
        Command::Doctor(arguments) => {
            invocation.until_stopped(doctor::run(invocation, arguments)).await
        }
        Command::Sim(arguments) => sim::run(invocation, arguments).await,
        Command::Adapt(arguments) => Box::pin(adapt::run(invocation, arguments)).await,
        Command::Init | Command::Completions { .. } => unreachable!("answered above"),
        Command::Mcp => mcp::run(invocation).await,
        Command::Report(arguments) => report::run(invocation, &arguments),
        Command::Cache { action } => cache::run(invocation, action),
        Command::Stats { repo } => invocation.stats(repo.as_deref()),
        Command::Memory(command) => {
            memory::run(&invocation.memory()?, &invocation.catalog()?, &command, json)
                .map(|()| Exit::Done)
        }
        Command::ValidateApi => {
            let validate = async { validate_api::run(invocation).await.map(|()| Exit::Done) };
            invocation.until_stopped(validate).await
        }
    }
}

fn completions(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "agora", &mut script);
    output::print(&String::from_utf8(script)?).map(|()| Exit::Done)
}
