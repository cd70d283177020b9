//! Garbage from an adapter, in either wire, is an error: never a finding, and never a crash.

use std::io::{BufReader, Cursor, Read};
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::traces::{THREE, TraceBuilder, role};
use crate::sim::adapter::connection::{AdapterConnection, AdapterProcess, Launcher, WaitTimer};
use crate::sim::check::violation::Violation;
use crate::sim::judge::{Gather, Judge};
use crate::sim::manifest::{FamilyName, Wire};
use crate::sim::schedule::{Op, OpKind, Schedule};

/// An adapter whose every process says the same, and then dies.
struct Recording {
    output: Vec<u8>,
    stderr: &'static str,
}

impl Launcher for Recording {
    fn launch(&self) -> anyhow::Result<AdapterProcess> {
        let output: Box<dyn Read + Send> = Box::new(Cursor::new(self.output.clone()));
        let (input, stderr) = (Box::new(std::io::sink()), self.stderr);
        Ok(AdapterProcess {
            input,
            output: BufReader::new(output),
            end: Box::new(|| stderr.to_owned()),
        })
    }

    fn package(&self) -> &str {
        "example.com/lib"
    }
}

fn hear(output: &[&[u8]], stderr: &'static str) -> Result<Option<Box<Violation>>, String> {
    let run = || {
        let recording = Arc::new(Recording { output: output.concat(), stderr });
        let mut connection = AdapterConnection::open(recording, WaitTimer::default())?;
        let judge = Judge::new(Arc::clone(&connection.manifest), Arc::default(), false)?;
        let schedule = Schedule { setup: THREE, ops: vec![Op::Heal] };
        let checked =
            connection.run(&[schedule], |it, trace| judge.check(it, trace, Gather::Nothing));
        anyhow::Ok(checked?.remove(0).violation)
    };
    run().map_err(|error| format!("{error:#}"))
}

#[test]
fn a_bad_manifest_is_refused_with_its_reason() {
    for (manifest, reason) in [
        ("not json", "not valid"),
        (r#"{"mesages": {}}"#, "unknown field `mesages`"),
        (r#"{"family": "gossip"}"#, "unknown variant `gossip`"),
        (r#"{"operations": ["explode"]}"#, "unknown variant `explode`"),
        (r#"{"messages": {"32": "vote"}}"#, "from 1 to 31"),
        (r#"{"states": {"1": "red\u001b[31m"}}"#, "one line"),
        (r#"{"family": "raft"}"#, "Raft's states"),
        (r#"{"operations": ["transfer"]}"#, "need the family"),
        (&" ".repeat(70_000), "64 KiB"),
    ] {
        let error = hear(&[b"agora-adapter 2\n", manifest.as_bytes(), b"\n"], "").unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn an_event_that_no_library_can_cause_is_an_error() {
    let started = || TraceBuilder::outside(|_| {});
    for (trace, reason) in [
        (started().record([10, 1, 0, 0], 0, 0, 0), "nobody sent"),
        (started().acknowledge(1, 7, 1), "nobody sent"),
        (started().send(1, 2, 30, 0, 0), "no message kind 30"),
        (started().enter(1, 9, 0), "no state 9"),
        (started().step(OpKind::Crash, 1).decide(1, 1, 0), "stopped"),
        (started().step(OpKind::Crash, 1).record([2, 1, 0, 0], 1, 0, 0), "nobody reached"),
        (started().record([18, 1, 0, 0], 0, 0, 0).boot(1).enter(1, 0, 1), "before any step"),
        (started().send(1, 0, 1, 0, 0), "does not exist"),
        (started().send(1, 4, 1, 0, 0), "does not exist"),
        (started().decide(1, 0, 0), "positions start at 1"),
        (
            (1..=3).fold(TraceBuilder::new(started().manifest), |it, id| {
                it.record([2, id, 0, 0], 0, 0, 0)
            }),
            "no node has any voters",
        ),
        (started().record([4, 1, 0, 0], 1, 1, 0), "does not offer"),
        (started().record([16, 1, 0, 0], 99, 0, 0), "cut short"),
        (TraceBuilder::acknowledged().write(1, 7), "unknown kind 14"),
    ] {
        let error = format!("{:#}", trace.check().unwrap_err());
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_chunk_may_be_empty_though_more_follows() {
    let events = TraceBuilder::outside(|_| {}).bytes;
    let [empty, last] = [1 << 31, events.len() as u32].map(u32::to_le_bytes);
    assert_eq!(hear(&[b"agora-adapter 2\n{}\n", &empty, &last, &events], ""), Ok(None));
}

#[test]
fn a_death_is_a_finding_only_in_the_librarys_own_code() {
    let events = TraceBuilder::outside(|_| {}).bytes;
    let chunk = (events.len() as u32 | 1 << 31).to_le_bytes();
    let output: [&[u8]; 3] = [b"agora-adapter 2\n{}\n", &chunk, &events];
    let library = "fatal error: stack overflow\n\nruntime stack:\nruntime.throw()\n\t/go/panic.go:1\n\n\
        goroutine 7 [running]:\nsort.Ints()\n\t/go/sort.go:2 +0x1\nexample.com/lib.(*Log).walk()\n\
        \t/m/log.go:31 +0x2\nmain.run()\n\t/a/main.go:4 +0x3\n";
    assert_eq!(
        hear(&output, library).unwrap().unwrap().message,
        "n3 panics at log.go:31: stack overflow"
    );
    let adapter = "panic: oops\n\ngoroutine 7 [running]:\nmain.(*store).Get()\n\t/a/main.go:4\n\
        example.com/lib.walk()\n\t/m/log.go:31\n";
    let neighbour = "panic: oops\n\ngoroutine 7 [running]:\nexample.com/library.f()\n\t/m/f.go:3\n";
    for stderr in [adapter, neighbour, "killed"] {
        assert_eq!(hear(&output, stderr).unwrap_err(), "it ended without answering");
    }
}

#[test]
fn an_adapters_text_stays_text_in_the_diagram() {
    let trace = TraceBuilder::outside(|manifest| {
        manifest.messages.insert(1, "<b>&".to_owned());
    });
    let trace = trace.step(OpKind::Heal, 0).deliver(1, 2, 1, 0, 0).refuse(1, 1, "\x1b[2J");
    let (_, svg) = trace.panic("a.go:1\n<script>&\x1b[2J").check().unwrap().unwrap();
    let document = roxmltree::Document::parse(&svg).unwrap();
    for text in ["<script>&", "<b>&"] {
        assert!(document.descendants().any(|node| node.text().is_some_and(|it| it.contains(text))));
    }
}

/// A sound start under each wire and each set of rules.
fn sound_start(which: u8) -> TraceBuilder {
    let mut trace = match which {
        0 | 1 => TraceBuilder::acknowledged(),
        4 => super::bft_rules::cluster().send(4, 1, 1, 1, 0).record([24, 1, 0, 2], 1, 0, 1),
        _ => TraceBuilder::outside(|manifest| {
            manifest.family = (which == 2).then_some(FamilyName::Raft)
        })
        .enter(1, role::CANDIDATE, 2)
        .write(1, 7)
        .decide(1, 1, 7),
    };
    if which == 1 {
        // Wire 1 has no clients, so its write was never sent.
        let sent = TraceBuilder::new(trace.manifest.clone()).boot(1).write(1, 7).bytes;
        trace.bytes.splice(..0, sent);
        trace.manifest.wire = Wire::Two;
    }
    assert_eq!(trace.violation(), None);
    trace
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(4000) })]

    #[test]
    fn random_bytes_are_an_error(wire in 0..3u8, framed: bool, bytes in prop::collection::vec(any::<u8>(), 0..200)) {
        let greeting: &[u8] = [&b"agora-adapter 1\n"[..], b"agora-adapter 2\n{}\n", b"agora-adapter 2\n"][wire as usize];
        let length = (bytes.len() as u32).to_le_bytes();
        let frame: &[u8] = if framed { &length } else { &[] };
        prop_assert!(hear(&[greeting, frame, &bytes], "").is_err());
    }

    #[test]
    fn random_bytes_after_a_sound_start_are_an_error(which in 0..5u8, bytes in prop::collection::vec(any::<u8>(), 1..100)) {
        let mut trace = sound_start(which);
        trace.bytes.extend(bytes);
        prop_assert!(trace.check().is_err());
    }

    #[test]
    fn no_plausible_trace_makes_the_checker_panic(
        which in 0..5u8,
        records in prop::collection::vec((1..28u8, 0..5u8, 0..9u8, 0..17u8, 0..5u32, 0..32u32, prop_oneof![0..9u32, any::<u32>()]), 1..6),
    ) {
        let trace = records.into_iter().fold(sound_start(which).step(OpKind::Heal, 0), |trace, (kind, node, peer, label, a, b, c)| {
            trace.record([kind, node, peer, label], a, b, c)
        });
        if let Ok(Some((_, svg))) = trace.check() {
            prop_assert!(roxmltree::Document::parse(&svg).is_ok());
        }
    }
}
