//! The connection to one adapter process: batches of schedules go in, and traces come out.

use std::io::{BufReader, Read, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::sim::check::panic_site::LibrarySource;
use crate::sim::check::{CheckedTrace, Observer, check_trace};
use crate::sim::schedule::Schedule;

const GREETING: &[u8] = b"agora-adapter 1\n";
const MAX_TRACE_BYTES: usize = 32 << 20;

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
    input: Box<dyn Write + Send>,
    output: BufReader<Box<dyn Read + Send>>,
    library: Arc<LibrarySource>,
    pub wait: WaitTimer,
    greeted: bool,
    buffer: Vec<u8>,
    /// How many extra times the adapter runs each batch without recording, for the benchmark.
    pub bare_runs: u32,
}

impl AdapterConnection {
    pub fn new(
        input: Box<dyn Write + Send>,
        output: Box<dyn Read + Send>,
        library: Arc<LibrarySource>,
    ) -> Self {
        let output = BufReader::with_capacity(1 << 16, output);
        Self {
            input,
            output,
            library,
            wait: WaitTimer::default(),
            greeted: false,
            buffer: Vec::new(),
            bare_runs: 0,
        }
    }

    /// Runs a batch, and checks each trace with an observer of its own.
    pub fn run<O: Observer>(
        &mut self,
        schedules: &[Schedule],
        observer: impl Fn() -> O,
    ) -> Result<Vec<(CheckedTrace, O)>> {
        let wait = self.wait.clone();
        wait.during(|| {
            self.send(schedules)?;
            let results = schedules.iter().map(|schedule| {
                self.receive()?;
                let mut observer = observer();
                let checked = check_trace(schedule, &self.buffer, &self.library, &mut observer);
                Ok((checked.context("it sent a malformed trace")?, observer))
            });
            results.collect()
        })
    }

    fn send(&mut self, schedules: &[Schedule]) -> Result<()> {
        if !self.greeted {
            let mut greeting = [0; GREETING.len()];
            self.output.read_exact(&mut greeting).ok().context("it ended before its greeting")?;
            let shown = greeting.escape_ascii();
            ensure!(greeting == GREETING, "it began with `{shown}`, not `agora-adapter 1`");
            self.greeted = true;
        }
        self.buffer.clear();
        self.buffer.extend([0; 4]);
        self.buffer.extend(self.bare_runs.to_le_bytes());
        schedules.iter().for_each(|schedule| schedule.encode(&mut self.buffer));
        let length = self.buffer.len() as u32 - 8;
        self.buffer[..4].copy_from_slice(&length.to_le_bytes());
        let sent = self.input.write_all(&self.buffer).and_then(|()| self.input.flush());
        sent.ok().context("it stopped reading schedules")
    }

    fn receive(&mut self) -> Result<()> {
        let mut length = [0; 4];
        self.output.read_exact(&mut length).ok().context("it ended without answering")?;
        let length = u32::from_le_bytes(length) as usize;
        ensure!(
            length <= MAX_TRACE_BYTES,
            "it announced a trace of {length} bytes; the limit is 32 MiB"
        );
        self.buffer.resize(length, 0);
        self.output.read_exact(&mut self.buffer).ok().context("it ended in the middle of a trace")
    }
}
