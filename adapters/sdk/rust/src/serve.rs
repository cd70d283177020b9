//! The conversation with Agora.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::panic::{self, AssertUnwindSafe};

use crate::network::Network;
use crate::wire::{self, event, Trace};
use crate::world::World;
use crate::{notes, panics, Manifest, Replica};

/// Runs schedules on standard input and output, until Agora has finished.
pub fn serve<R: Replica>() -> io::Result<()> {
    panics::watch(R::LIBRARY);
    let wire = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // Whatever the library prints must stay off the wire.
    // SAFETY: `dup2` touches no memory, and both descriptors stay open.
    if unsafe { dup2(2, 1) } < 0 {
        return Err(io::Error::last_os_error());
    }
    converse::<R>(io::stdin().lock(), wire)
}

extern "C" {
    fn dup2(from: i32, to: i32) -> i32;
}

/// The same over any pair of streams, for tests. Every panic is passed on.
pub fn converse<R: Replica>(mut input: impl Read, output: impl Write + 'static) -> io::Result<()> {
    let (manifest, mut trace, mut net) =
        (R::manifest(), Trace::new(Box::new(output)), Network::new());
    writeln!(trace.bytes, "agora-adapter 2\n{}", manifest.to_json())?;
    trace.flush()?;
    let (mut header, mut batch) = ([0; 12], Vec::new());
    while input.read_exact(&mut header).is_ok() {
        batch.resize(wire::word(&header) as usize, 0);
        input.read_exact(&mut batch)?;
        (trace.streamed, trace.has_notes) = (header[8] & 1 != 0, header[8] & 4 != 0);
        notes::collect(trace.has_notes);
        for rehearsals_left in (0..=wire::word(&header[4..])).rev() {
            trace.muted = rehearsals_left > 0;
            trace.bytes.clear();
            let mut rest = &batch[..];
            while !rest.is_empty() {
                trace.open_chunk();
                run_next::<R>(&mut rest, &manifest, header[8] & 8 != 0, &mut trace, &mut net);
                trace.close_chunk(false);
            }
        }
        trace.flush()?;
    }
    Ok(())
}

/// A panic in the library ends its schedule. One in the adapter ends the process.
fn run_next<R: Replica>(
    batch: &mut &[u8],
    manifest: &Manifest,
    plants_faults: bool,
    trace: &mut Trace,
    net: &mut Network<R::Body>,
) {
    let (setup, steps) = wire::take_schedule(batch);
    let mut world = World::<R>::new(manifest, setup, trace, net);
    world.plants_faults = plants_faults;
    let mut has_begun = false;
    while let Err(cause) = panic::catch_unwind(AssertUnwindSafe(|| {
        if !std::mem::replace(&mut has_begun, true) {
            world.begin(&steps);
        }
        world.run(&steps);
    })) {
        let id = world.acting;
        world.trace.record_notes(id);
        match panics::take_library_panic() {
            // A node that has crashed runs on for a moment, with a disk that takes no more writes.
            _ if world.lives[id as usize].crashed => world.replicas[id as usize] = None,
            Some(text) => return world.trace.record_text(event::PANIC, id, 0, &text),
            None => panic::resume_unwind(cause),
        }
    }
}
