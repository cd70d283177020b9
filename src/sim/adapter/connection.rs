//! The connection to an adapter: batches of schedules go in, and traces come out.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::death;
use super::decoder::{Trace, note_bytes};
use super::event::Note;
use crate::sim::manifest::{Manifest, Wire};
use crate::sim::schedule::Schedule;
use crate::sim::schedule::packed::PackedOp;

const MAX_MANIFEST_BYTES: u64 = 64 << 10;
const MAX_TRACE_BYTES: usize = 32 << 20;
/// Set in the length of a chunk that is not the last of its trace.
const MORE_FOLLOWS: u32 = 1 << 31;

/// Starts the processes of one adapter.
pub trait Launcher: Send + Sync {
    fn launch(&self) -> Result<AdapterProcess>;

    /// The import path of the library.
    fn package(&self) -> &str;
}

/// Dropping it ends the process.
pub struct AdapterProcess {
    pub input: Box<dyn Write + Send>,
    pub output: BufReader<Box<dyn Read + Send>>,
    /// Ends the process, and returns what it wrote to standard error.
    pub end: Box<dyn Fn() -> String + Send>,
}

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct AdapterError {
    cause: String,
    pub stderr: String,
    /// A batch of one schedule that ends the process, if one was found.
    pub fatal_input: Option<Vec<u8>>,
}

/// The adapter's output has closed.
#[derive(Debug, thiserror::Error)]
#[error("it ended without answering")]
struct Died;

/// When a connection began to wait for its adapter. The pool's watchdog reads it from another
/// thread.
#[derive(Clone, Default)]
pub struct WaitTimer(Arc<Mutex<Option<Instant>>>);

impl WaitTimer {
    pub fn exceeds(&self, limit: Duration) -> bool {
        self.0.lock().is_ok_and(|since| since.is_some_and(|since| since.elapsed() > limit))
    }

    fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        let set = |value| self.0.lock().map(|mut since| *since = value).ok();
        set(Some(Instant::now()));
        let result = work();
        set(None);
        result
    }
}

pub struct AdapterConnection {
    launcher: Arc<dyn Launcher>,
    wait: WaitTimer,
    process: AdapterProcess,
    pub manifest: Arc<Manifest>,
    buffer: Vec<u8>,
    /// How many extra times the adapter runs each batch without recording, for the benchmark.
    pub rehearsals: u32,
    /// Lets a Byzantine adapter use cheap signatures, and give up on a loop early. Such a run is no
    /// evidence.
    pub is_searching: bool,
    /// Asks for the library's log, the fields of its messages and a panic's backtrace.
    pub is_tracing: bool,
    /// Asks for disks that lose everything at a crash, and allows too many Byzantine nodes.
    pub has_planted_faults: bool,
}

impl AdapterConnection {
    pub fn open(launcher: Arc<dyn Launcher>, wait: WaitTimer) -> Result<Self> {
        let mut process = launcher.launch()?;
        let greeted = wait.during(|| read_greeting(&mut process.output));
        let manifest = Arc::new(greeted.map_err(|error| process.blame(&error))?);
        let (buffer, rehearsals, is_searching, is_tracing, has_planted_faults) = Default::default();
        Ok(Self {
            launcher,
            wait,
            process,
            manifest,
            buffer,
            rehearsals,
            is_searching,
            is_tracing,
            has_planted_faults,
        })
    }

    /// A connection to a new process of the same adapter.
    pub fn fresh(&self) -> Result<Self> {
        let fresh = Self::open(Arc::clone(&self.launcher), self.wait.clone())?;
        ensure!(fresh.manifest == self.manifest, "its manifest differs between processes");
        let Self { rehearsals, is_searching, is_tracing, has_planted_faults, .. } = *self;
        Ok(Self { rehearsals, is_searching, is_tracing, has_planted_faults, ..fresh })
    }

    /// Lets the adapter end by itself, and waits for that.
    pub fn close(self) {
        let AdapterProcess { input, mut output, end: _alive } = self.process;
        drop(input);
        self.wait.during(|| std::io::copy(&mut output, &mut std::io::sink()).ok());
    }

    /// Runs a batch, and hands each schedule and its trace to `read`.
    pub fn run<T>(
        &mut self,
        schedules: &[Schedule],
        mut read: impl FnMut(&Schedule, Trace) -> Result<T>,
    ) -> Result<Vec<T>> {
        if let [schedule] = schedules
            && self.manifest.is_byzantine()
            && !self.is_searching
        {
            // Waiting out an endless loop is costly here, so it is done only once.
            return Ok(vec![self.read_alone(schedule, &mut read)?.0]);
        }
        let mut results = Vec::with_capacity(schedules.len());
        let outcome = self.wait.clone().during(|| {
            self.send(schedules, false)?;
            schedules.iter().try_for_each(|schedule| {
                self.receive()?;
                results.push(read(schedule, Trace { bytes: &self.buffer, death: None })?);
                anyhow::Ok(())
            })
        });
        let Err(error) = outcome else { return Ok(results) };
        let blamed = self.process.blame(&error);
        if !error.is::<Died>() || self.manifest.wire == Wire::One {
            return Err(blamed.into());
        }
        // The watchdog goes by CPU time, so it may strike once and not again.
        let mut is_explained = death::is_by_watchdog(&(self.process.end)());
        *self = self.fresh()?;
        for schedule in &schedules[results.len()..] {
            let (result, has_died) = self.read_alone(schedule, &mut read)?;
            results.push(result);
            is_explained |= has_died;
        }
        if is_explained { Ok(results) } else { Err(blamed.into()) }
    }

    /// Also says whether the library ended the process, which is then replaced.
    fn read_alone<T>(
        &mut self,
        schedule: &Schedule,
        read: &mut impl FnMut(&Schedule, Trace) -> Result<T>,
    ) -> Result<(T, bool)> {
        let death = self.run_alone(schedule)?;
        let result = read(schedule, Trace { bytes: &self.buffer, death: death.as_deref() })?;
        if death.is_some() {
            *self = self.fresh()?;
        }
        Ok((result, death.is_some()))
    }

    /// Has each event sent at once. If the library ends the process, this says where and why.
    fn run_alone(&mut self, schedule: &Schedule) -> Result<Option<String>> {
        let outcome = self.wait.clone().during(|| {
            self.send(std::slice::from_ref(schedule), true)?;
            self.receive()
        });
        let Err(error) = outcome else { return Ok(None) };
        let stderr = (self.process.end)();
        let death = death::in_library(&stderr, self.launcher.package());
        if death.is_none() && self.is_searching && death::is_by_watchdog(&stderr) {
            // It may only have been slow. Outside a search, the watchdog waits far longer.
            *self = Self { is_searching: false, ..self.fresh()? };
            let patiently = self.run_alone(schedule);
            self.is_searching = true;
            return patiently;
        }
        if self.is_tracing {
            self.buffer.extend(note_bytes(Note::Backtrace, &stderr));
        }
        if !error.is::<Died>() {
            return Err(self.process.blame(&error).into());
        }
        if death.is_none() {
            let mut input = Vec::new();
            encode(
                &mut input,
                self.manifest.wire,
                self.header(true),
                std::slice::from_ref(schedule),
            );
            return Err(
                AdapterError { fatal_input: Some(input), ..self.process.blame(&error) }.into()
            );
        }
        Ok(death)
    }

    /// A batch's rehearsals and flags.
    fn header(&self, streamed: bool) -> [u32; 2] {
        let may_cut_corners = self.is_searching && self.manifest.is_byzantine();
        let flags = [streamed, may_cut_corners, self.is_tracing, self.has_planted_faults];
        let flags = (0..).zip(flags).map(|(bit, is_set)| u32::from(is_set) << bit).sum();
        // A death in a rehearsal would leave no trace.
        [if streamed { 0 } else { self.rehearsals }, flags]
    }

    fn send(&mut self, schedules: &[Schedule], streamed: bool) -> Result<()> {
        let (header, into) = (self.header(streamed), &mut self.buffer);
        encode(into, self.manifest.wire, header, schedules);
        let input = &mut self.process.input;
        input
            .write_all(into)
            .and_then(|()| input.flush())
            .ok()
            .context("it stopped reading schedules")
    }

    /// After an error, the buffer holds the chunks that had arrived.
    fn receive(&mut self) -> Result<()> {
        self.buffer.clear();
        loop {
            let mut length = [0; 4];
            self.process.output.read_exact(&mut length).map_err(|_| Died)?;
            let mut length = u32::from_le_bytes(length);
            let more_follows = self.manifest.wire == Wire::Two && length >= MORE_FOLLOWS;
            if more_follows {
                length -= MORE_FOLLOWS;
            }
            let (start, end) = (self.buffer.len(), self.buffer.len() + length as usize);
            ensure!(
                end <= MAX_TRACE_BYTES,
                "it announced a trace of {end} bytes; the limit is 32 MiB"
            );
            self.buffer.resize(end, 0);
            let read = self.process.output.read_exact(&mut self.buffer[start..]);
            read.ok().context("it ended in the middle of a trace")?;
            if !more_follows {
                return Ok(());
            }
        }
    }
}

impl AdapterProcess {
    fn blame(&self, error: &anyhow::Error) -> AdapterError {
        AdapterError { cause: format!("{error:#}"), stderr: (self.end)(), fatal_input: None }
    }
}

/// What makes an adapter run one schedule, when it is given on standard input.
pub fn batch_bytes(wire: Wire, schedule: &Schedule) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(&mut bytes, wire, [0, 0], std::slice::from_ref(schedule));
    bytes
}

fn encode(into: &mut Vec<u8>, wire: Wire, [rehearsals, flags]: [u32; 2], schedules: &[Schedule]) {
    let is_wire_2 = wire == Wire::Two;
    into.clear();
    into.extend([0; 4]);
    into.extend(rehearsals.to_le_bytes());
    if is_wire_2 {
        into.extend(flags.to_le_bytes());
    }
    let header = into.len();
    for Schedule { setup, ops } in schedules {
        into.extend([setup.nodes, setup.voters, setup.learners, setup.faulty]);
        into.extend(setup.options.to_le_bytes());
        if is_wire_2 {
            into.extend(setup.seed.to_le_bytes());
        }
        into.extend((ops.len() as u32).to_le_bytes());
        for PackedOp { kind, node, peer, sort, n } in ops.iter().map(|op| op.pack()) {
            let [a, b, c, d] = n.to_le_bytes();
            into.extend([kind as u8, node, peer, sort, a, b, c, d]);
        }
    }
    let length = (into.len() - header) as u32;
    into[..4].copy_from_slice(&length.to_le_bytes());
}

fn read_greeting(output: &mut impl BufRead) -> Result<Manifest> {
    let mut greeting = [0; 16];
    output.read_exact(&mut greeting).ok().context("it ended before its greeting")?;
    match &greeting {
        b"agora-adapter 1\n" => Ok(Manifest::of_wire_1()),
        b"agora-adapter 2\n" => {
            let mut line = Vec::new();
            output.take(MAX_MANIFEST_BYTES).read_until(b'\n', &mut line)?;
            ensure!(line.ends_with(b"\n"), "its manifest is not one line of at most 64 KiB");
            Manifest::parse(&line)
        }
        _ => bail!("it began with `{}`, not `agora-adapter 2`", greeting.escape_ascii()),
    }
}
