//! A second Agora process that is a command's parent, where there is no process namespace.
//!
//! It adopts every orphan, and kills them all when the child ends or Agora dies.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, anyhow};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpid, getppid};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};

use super::landlock::LandlockRules;
use crate::lab::process::descendants;

const ARGUMENT: &str = "--supervise";

#[derive(Serialize, Deserialize)]
struct SupervisorConfig {
    parent: i32,
    rules: Option<LandlockRules>,
}

pub(super) fn command(rules: Option<LandlockRules>, argv: &[String], folder: &Path) -> Command {
    let config = serde_json::to_string(&SupervisorConfig { parent: getpid().as_raw(), rules });
    let mut command = Command::new("/proc/self/exe");
    // A config that cannot be written cannot be read either, so nothing runs unconfined.
    command.arg(ARGUMENT).arg(config.unwrap_or_default()).args(argv).current_dir(folder);
    command
}

/// Supervises, if this process was started for that.
pub fn run_if_asked() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    (arguments.next()? == ARGUMENT).then_some(())?;
    let config = arguments.next()?;
    let code = supervise(&config, arguments.collect()).unwrap_or_else(|error| {
        eprintln!("{error:#}");
        127
    });
    while waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok() {
        descendants::kill_all(getpid());
    }
    Some(ExitCode::from(code))
}

#[tokio::main(flavor = "current_thread")]
async fn supervise(config: &OsString, argv: Vec<OsString>) -> Result<u8> {
    let config: SupervisorConfig = serde_json::from_slice(config.as_encoded_bytes())?;
    let (mut ended, mut told) = (signal(SignalKind::child())?, signal(SignalKind::terminate())?);
    nix::sys::prctl::set_child_subreaper(true)?;
    nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?;
    anyhow::ensure!(getppid().as_raw() == config.parent, "Agora has already ended");

    // Only the spawning thread is confined, so the child cannot signal or trace this process.
    let start = move || -> Result<Pid> {
        if let Some(rules) = config.rules {
            rules.confine_this_thread()?;
        }
        let (program, arguments) = argv.split_first().context("no command")?;
        let child = Command::new(program).args(arguments).spawn();
        let child = child.with_context(|| format!("cannot start {}", program.display()))?;
        Ok(Pid::from_raw(child.id().try_into()?))
    };
    let child = std::thread::spawn(start).join().map_err(|_| anyhow!("cannot start a child"))??;
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG))? {
            WaitStatus::Exited(pid, code) if pid == child => return Ok(code as u8),
            WaitStatus::Signaled(pid, signal, _) if pid == child => return Ok(128 + signal as u8),
            WaitStatus::StillAlive => tokio::select! {
                _ = ended.recv() => {}
                _ = told.recv() => return Ok(128 + Signal::SIGTERM as u8),
            },
            _ => {}
        }
    }
}
