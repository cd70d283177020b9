//! Runs Agora's schedules over raft-rs, and reports what the nodes did.

mod machine;
mod network;
mod node;
mod store;
mod wire;
mod world;

use std::backtrace::Backtrace;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::Mutex;

use wire::{Op, Setup, Trace};
use world::World;

static LIBRARY_PANIC: Mutex<String> = Mutex::new(String::new());

fn main() -> io::Result<()> {
    catch_library_panics();
    let mut input = io::stdin().lock();
    // `Stdout` would search every reply for line ends.
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    output.write_all(wire::GREETING)?;
    let (mut header, mut request, mut trace) = ([0; 8], Vec::new(), Trace::default());
    while input.read_exact(&mut header).is_ok() {
        request.resize(wire::word(&header) as usize, 0);
        input.read_exact(&mut request)?;
        for rehearsals_left in (0..=wire::word(&header[4..])).rev() {
            trace.muted = rehearsals_left > 0;
            run_batch(&request, &mut trace);
        }
        output.write_all(&trace.bytes)?;
    }
    Ok(())
}

fn run_batch(mut request: &[u8], trace: &mut Trace) {
    trace.bytes.clear();
    while !request.is_empty() {
        let (setup, ops) = wire::take_schedule(&mut request);
        let start = trace.bytes.len();
        trace.bytes.extend_from_slice(&[0; 4]);
        run(setup, &ops, trace);
        let length = (trace.bytes.len() - start - 4) as u32;
        trace.bytes[start..start + 4].copy_from_slice(&length.to_le_bytes());
    }
}

fn run(setup: Setup, ops: &[Op], trace: &mut Trace) {
    let mut world = World::new(setup, ops, trace);
    if panic::catch_unwind(AssertUnwindSafe(|| world.run(ops))).is_err() {
        let node = world.acting;
        trace.panic(node, &LIBRARY_PANIC.lock().unwrap());
    }
}

/// A panic in the library ends its schedule. One in the adapter ends the process.
fn catch_library_panics() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let Some(place) = info.location().filter(|place| is_in_library(place)) else {
            report(info);
            std::process::exit(101);
        };
        let payload = info.payload();
        let message = payload.downcast_ref::<String>().map(String::as_str);
        let message = message.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default();
        *LIBRARY_PANIC.lock().unwrap() = format!("{}:{}\n{message}", place.file(), place.line());
    }));
}

fn is_in_library(place: &Location) -> bool {
    if !place.file().starts_with("/rustc/") {
        return !place.file().starts_with("src/");
    }
    // The standard library panicked, so its nearest caller is to blame.
    let stack = Backtrace::force_capture().to_string();
    let mut callers = stack.lines().skip_while(|line| !line.contains("core::panicking"));
    let caller = callers.find(|line| line.contains("raft::") || line.contains("agora_adapter::"));
    caller.is_some_and(|line| !line.contains("agora_adapter::"))
}
