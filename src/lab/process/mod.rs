//! Starts a process, watches its limits and ends its whole tree. No other file spawns one,
//! except the supervisor, which is itself started here.
//!
//! A child's death signal follows the thread that spawned it, so these functions run on the
//! runtime's long-lived threads and never under `spawn_blocking`.

pub mod capture;
pub mod descendants;
mod job;

use std::io::{PipeReader, PipeWriter, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

use crate::domain::mutex::locked;
use crate::lab::file_tree;
use capture::Capture;
pub use job::{Env, Finished, Job, ProcessExit, env_of};

const STDERR_TIMEOUT: Duration = Duration::from_secs(2);
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
const DISK_INTERVAL: Duration = Duration::from_secs(2);
const MAX_OUTPUT_BYTES: usize = 1 << 30;
const MAX_PROCESSES: usize = 512;
const MAX_THREADS: u64 = 8192;
const MAX_WRITTEN_BYTES: u64 = 8 << 30;

#[derive(Debug, Clone, Default)]
pub struct Limits {
    pub timeout: Option<Duration>,
    /// A file that starts the timeout, and how long it may take to appear.
    pub clock: Option<(PathBuf, Duration)>,
    /// Resident memory of the whole tree. An address-space limit would break the JVM, the race
    /// detector and AddressSanitizer, and would count each process alone.
    pub memory_mb: Option<u64>,
    /// The folders whose growth is bounded.
    pub writes: Vec<PathBuf>,
}

/// Ends its tree when dropped, so dropping a future cancels the work.
struct Child(tokio::process::Child);

impl Child {
    fn spawn(mut command: Command) -> Result<Self> {
        // In a group of its own, the terminal's Ctrl+C cannot pass for a test's failure.
        command.process_group(0);
        let program = command.get_program().to_owned();
        let child = tokio::process::Command::from(command).spawn();
        Ok(Self(child.with_context(|| format!("cannot start {}", program.display()))?))
    }

    /// `None` once it has been reaped, when the id may belong to another process.
    fn pid(&self) -> Option<Pid> {
        self.0.id().and_then(|id| i32::try_from(id).ok()).map(Pid::from_raw)
    }

    fn end(&self) {
        if let Some(pid) = self.pid() {
            descendants::kill_all(pid);
            // The top process is bubblewrap or the supervisor, which sweeps up any late fork.
            let _ = kill(pid, Signal::SIGTERM);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.end();
    }
}

/// Runs `command` to its end. With `stdout` given, only standard error is captured.
pub async fn run(mut command: Command, limits: Limits, stdout: Option<Stdio>) -> Result<Finished> {
    let started = Instant::now();
    let (reader, writer) = std::io::pipe()?;
    command.stdin(Stdio::null());
    command.stdout(stdout.map_or_else(|| writer.try_clone().map(Stdio::from), Ok)?).stderr(writer);
    let mut child = Child::spawn(command)?;
    let mut pipe = Receiver::from_owned_fd(reader.into())?;

    let mut capture = Capture::default();
    let breach = watch(child.pid(), limits);
    let mut drain = Box::pin(drain(&mut pipe, &mut capture));
    let mut drained = false;
    tokio::pin!(breach);
    let exit = loop {
        tokio::select! {
            status = child.0.wait() => {
                let status = status?;
                break ProcessExit::Code(status.code().unwrap_or(128 + status.signal().unwrap_or(0)));
            }
            exit = &mut breach => break exit,
            flooded = &mut drain, if !drained => {
                drained = true;
                if flooded {
                    break ProcessExit::Killed("it printed more than 1 GB".to_owned());
                }
            }
        }
    };
    child.end();
    child.0.wait().await?;
    if !drained {
        // The tree is dead, so the pipe closes at once; the limit only guards against a leak.
        let _ = tokio::time::timeout(Duration::from_secs(5), &mut drain).await;
    }
    drop(drain);
    Ok(Finished { exit, output: capture.finish(), seconds: started.elapsed().as_secs_f64() })
}

/// Reads to the end. True if the output limit came first.
async fn drain(pipe: &mut Receiver, capture: &mut Capture) -> bool {
    let (mut buffer, mut total) = (vec![0; 64 << 10], 0);
    while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
        capture.push(&buffer[..count]);
        total += count;
        if total > MAX_OUTPUT_BYTES {
            return true;
        }
    }
    false
}

/// Returns when the tree under `pid` crosses a limit.
async fn watch(pid: Option<Pid>, mut limits: Limits) -> ProcessExit {
    let (mut clock, mut measured) = (Instant::now(), Instant::now());
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        if limits.clock.take_if(|(file, _)| file.exists()).is_some() {
            clock = Instant::now();
        }
        let allowed = limits.clock.as_ref().map(|(_, wait)| *wait).or(limits.timeout);
        if allowed.is_some_and(|allowed| clock.elapsed() > allowed) {
            return ProcessExit::Timeout;
        }
        if let Some(reason) = pid.zip(limits.memory_mb).and_then(|(pid, mb)| overgrown(pid, mb)) {
            return ProcessExit::Killed(reason);
        }
        if measured.elapsed() > DISK_INTERVAL {
            measured = Instant::now();
            if limits.writes.iter().map(|dir| file_tree::size(dir)).sum::<u64>() > MAX_WRITTEN_BYTES
            {
                return ProcessExit::Killed("it wrote more than 8 GB".to_owned());
            }
        }
    }
}

fn overgrown(pid: Pid, memory_mb: u64) -> Option<String> {
    let processes = descendants::of(pid);
    if processes.iter().map(|process| process.resident_bytes).sum::<u64>() >> 20 > memory_mb {
        Some(format!("it used more than {memory_mb} MB of memory (TEST_MEMORY_MB)"))
    } else if processes.len() > MAX_PROCESSES {
        Some(format!("it ran more than {MAX_PROCESSES} processes"))
    } else if processes.iter().map(|process| process.threads).sum::<u64>() > MAX_THREADS {
        Some(format!("it ran more than {MAX_THREADS} threads"))
    } else {
        None
    }
}

/// A long-lived program that is spoken to over blocking pipes.
pub struct Server {
    pub stdin: PipeWriter,
    pub stdout: PipeReader,
    pub handle: ServerHandle,
}

/// Ends the server when the last clone is dropped.
#[derive(Clone)]
pub struct ServerHandle {
    child: Arc<Child>,
    stderr: Arc<(Mutex<ServerStderr>, Condvar)>,
}

impl ServerHandle {
    pub fn kill(&self) {
        self.child.end();
    }

    /// Ends the server, and returns what it wrote to standard error. It blocks until that closes.
    pub fn end(&self) -> String {
        self.kill();
        let (stderr, closed) = &*self.stderr;
        let stderr = locked(stderr);
        let waited = closed.wait_timeout_while(stderr, STDERR_TIMEOUT, |stderr| !stderr.is_closed);
        String::from_utf8_lossy(&waited.unwrap_or_else(PoisonError::into_inner).0.bytes)
            .into_owned()
    }
}

/// The start and the end of a server's standard error. A dying program names its cause first.
///
/// A `Capture` would keep a megabyte for a test's verdict. This goes whole into a schedule's trace.
#[derive(Default)]
struct ServerStderr {
    bytes: Vec<u8>,
    is_closed: bool,
}

impl ServerStderr {
    const KEPT_AT_EACH_END: usize = 16 << 10;

    fn push(shared: &(Mutex<Self>, Condvar), bytes: &[u8]) {
        let kept = &mut locked(&shared.0).bytes;
        kept.extend_from_slice(bytes);
        if kept.len() > 2 * Self::KEPT_AT_EACH_END {
            kept.drain(Self::KEPT_AT_EACH_END..kept.len() - Self::KEPT_AT_EACH_END);
        }
    }
}

/// Starts `command` as a server. `keep` lives until the server's standard error closes.
pub fn serve(mut command: Command, memory_mb: u64, keep: impl Send + 'static) -> Result<Server> {
    let (their_stdin, stdin) = std::io::pipe()?;
    let (stdout, their_stdout) = std::io::pipe()?;
    let (mut errors, their_stderr) = std::io::pipe()?;
    command.stdin(their_stdin).stdout(their_stdout).stderr(their_stderr);
    let handle = ServerHandle { child: Arc::new(Child::spawn(command)?), stderr: Arc::default() };

    let stderr = Arc::clone(&handle.stderr);
    tokio::task::spawn_blocking(move || {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = errors.read(&mut buffer) {
            ServerStderr::push(&stderr, &buffer[..count]);
        }
        locked(&stderr.0).is_closed = true;
        stderr.1.notify_all();
        drop(keep);
    });

    let (child, stderr) = (Arc::downgrade(&handle.child), Arc::clone(&handle.stderr));
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(5 * WATCH_INTERVAL).await;
            let Some(child) = child.upgrade() else { return };
            if let Some(reason) = child.pid().and_then(|pid| overgrown(pid, memory_mb)) {
                ServerStderr::push(&stderr, format!("\nkilled: {reason}\n").as_bytes());
                return child.end();
            }
        }
    });
    Ok(Server { stdin, stdout, handle })
}

/// Where `program` is on the `PATH`.
pub fn which(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|dir| dir.join(program)).find(|file| file.is_file())
}
