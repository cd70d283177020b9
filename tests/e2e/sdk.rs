//! The two SDKs treat the same schedule alike: given the same replica, their traces are the same
//! bytes. The Byzantine family is the Go SDK's alone, and has tests of its own.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use agora_sdk::{
    Checkpoint, Label, Manifest, Members, Node, Operation, Replica, Request, Setup, State, stage,
};
use fastrand::Rng;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::fixture;

/// The twin of `fixtures/adapters/conformance`.
struct Hasher<const FULL: bool> {
    hash: u32,
    backlog: Vec<u32>,
}

impl<const FULL: bool> Hasher<FULL> {
    fn act(&mut self, node: &mut Node<Self>, input: u32) {
        self.hash = (self.hash ^ input).wrapping_mul(2_654_435_761).wrapping_add(1);
        let h = self.hash >> 8;
        let small = u64::from((h >> 4) % 5);
        match h % 16 {
            0..=4 => {
                for copy in (h >> 12) % 2..2 {
                    let to = (((h >> 4) + copy) % u32::from(node.setup.nodes)) as u8 + 1;
                    let (kind, wants_receipt) = (((h >> 8) % 3) as u8 + 1, (h >> 14) & 3 == 0);
                    let (round, position) = (small, small + 1);
                    node.send(Label { to, kind, wants_receipt, round, position, detail: h }, h);
                }
            }
            5 | 6 => {
                node.write(|disk| *disk = h);
                if *node.disk() != h {
                    std::panic::resume_unwind(Box::new(
                        "a node that has crashed finds its write lost",
                    ));
                }
            }
            7 | 8 => node.enter(State {
                name: ((h >> 8) % 2) as u8,
                round: small,
                vote: 1,
                commit: small + 1,
            }),
            9 => {
                let (voters, learners) = ((h >> 8) as u8, (h >> 16) as u8);
                node.adopt(Members {
                    voters,
                    learners,
                    leaves_joint: small == 0,
                    ..Members::default()
                });
            }
            10 => {
                let members = Members { outgoing: 6, next_learners: 8, ..Members::default() };
                node.restore(Checkpoint { position: small, round: 1, members });
            }
            11 => {
                node.vote(1, small, 2, h);
                node.appended(small, 1, h);
                node.stored(small, 1);
            }
            12 => self.backlog.push(h),
            13 if (h >> 4) & 63 == 0 => node.stop(),
            _ => {}
        }
    }
}

impl<const FULL: bool> Replica for Hasher<FULL> {
    type Body = u32;
    type Disk = u32;
    const LIBRARY: &'static str = "none";

    fn manifest() -> Manifest {
        use Operation::*;
        let mut manifest = Manifest {
            messages: vec![(1, "one"), (2, "two"), (3, "three")],
            operations: vec![Crash, Change, Compact],
            stages: stage::DISK | stage::APPLY,
            ..Manifest::default()
        };
        if FULL {
            manifest.states = vec![(0, "follower"), (1, "leader")];
            manifest.operations.extend([Duplicate, CrashInWrite, Elapse, Read, Transfer]);
            manifest.operations.extend([Unreachable, RequestSnapshot, ForgetLeader]);
            manifest.operations.extend([Campaign, RetryRead, Combine]);
            (manifest.always_on, manifest.one_clock) = (8, 4);
            manifest.caveats = vec![("joint_exit", "beware")];
            (manifest.members_on_append, manifest.leader_reads, manifest.lease_ticks) =
                (true, true, 9);
        }
        manifest
    }

    fn format(disk: &mut u32, id: u8, setup: Setup) {
        *disk = setup.seed + setup.options + u32::from(id);
    }

    fn start(node: &mut Node<Self>) -> Self {
        Self { hash: *node.disk(), backlog: Vec::new() }
    }

    fn receive(&mut self, node: &mut Node<Self>, from: u8, body: u32) {
        self.act(node, body + u32::from(from));
    }

    fn tick(&mut self, node: &mut Node<Self>, hurried: bool) {
        self.act(node, hurried.into());
    }

    fn receipt(&mut self, node: &mut Node<Self>, to: u8, arrived: bool) {
        self.act(node, u32::from(to) * 2 + u32::from(arrived));
    }

    fn submit(&mut self, node: &mut Node<Self>, request: Request) {
        let input = match request {
            Request::Write(number)
            | Request::Read(number)
            | Request::Compact { keep: number }
            | Request::Combine { count: number } => number,
            Request::Change(change) => change.bits(),
            Request::Transfer { to: peer } | Request::Unreachable { peer } => peer.into(),
            Request::RequestSnapshot | Request::ForgetLeader | Request::Campaign => 0,
        };
        self.act(node, input);
        let position = u64::from((self.hash >> 8) % 5);
        match request {
            Request::Write(_) | Request::Read(_) if (self.hash >> 20) & 3 == 0 => {
                node.refuse(input, "no")
            }
            Request::Read(read) => node.answer(read, position),
            Request::Write(write) => {
                node.decide(position, 1, write);
                node.acknowledge(write - (self.hash >> 16) % 2, position);
            }
            _ => {}
        }
    }

    fn work(&mut self, node: &mut Node<Self>, stages: u8) -> bool {
        let is_due = |next: &u32| stages & (stage::DISK << ((next >> 4) % 2)) != 0;
        let due = self.backlog.first().is_some_and(is_due);
        if due {
            let next = self.backlog.remove(0);
            self.act(node, next);
        }
        due
    }
}

/// An adapter that cannot restart a node, and whose numbers do not fit the wire.
struct Flawed;

impl Replica for Flawed {
    type Body = ();
    /// Whether the node has started before.
    type Disk = bool;
    const LIBRARY: &'static str = "none";

    fn manifest() -> Manifest {
        Manifest { operations: vec![Operation::Crash], ..Manifest::default() }
    }

    fn checkpoint(has_started: &bool, _: Setup) -> Checkpoint {
        assert!(!has_started, "no checkpoint");
        Checkpoint::default()
    }

    fn start(node: &mut Node<Self>) -> Self {
        node.write(|has_started| *has_started = true);
        node.decide(1 << 32 | 1, 1 << 32 | 2, 0);
        Self
    }

    fn receive(&mut self, _: &mut Node<Self>, _: u8, (): ()) {}

    fn tick(&mut self, _: &mut Node<Self>, _: bool) {}

    fn submit(&mut self, _: &mut Node<Self>, _: Request) {}
}

/// What each SDK answers when a lone `Flawed` node gets operations of these kinds, or why it died.
fn answers_of_flawed(kinds: &[u32]) -> [Result<Vec<u8>, String>; 2] {
    let folder = build_go_twin();
    let (asked, answered) = (folder.path().join("asked"), folder.path().join("answered"));
    let count = kinds.len() as u32;
    let header = [16 + 8 * count, 0, 0, u32::from_le_bytes([1, 0b10, 0, 0]), 0, 0, count];
    let words = header.into_iter().chain(kinds.iter().flat_map(|kind| [kind | 1 << 8, 0]));
    fs::write(&asked, Vec::from_iter(words.flat_map(u32::to_le_bytes))).unwrap();

    let mut go = Command::new(folder.path().join("adapter"));
    let go = go.arg("flawed").stdin(File::open(&asked).unwrap()).output().unwrap();
    let go = match go.status.success() {
        true => Ok(go.stdout),
        false => Err(String::from_utf8(go.stderr).unwrap()),
    };
    let (input, output) = (File::open(asked).unwrap(), File::create(&answered).unwrap());
    let rust = std::panic::catch_unwind(|| agora_sdk::converse::<Flawed>(input, output).unwrap());
    let rust = rust.map_err(|cause| cause.downcast_ref::<&str>().unwrap().to_string());
    [go, rust.map(|()| fs::read(answered).unwrap())]
}

fn any_node(rng: &mut Rng) -> u8 {
    [rng.u8(..6), rng.u8(1..4), rng.u8(8..10), rng.u8(16..48)][rng.usize(..4)]
}

/// Any operation, with whatever its kind allows in each field.
fn any_op(rng: &mut Rng) -> Vec<u8> {
    let kind = rng.u8(..33);
    let (node, (third, fourth, word)) = (
        if matches!(kind, 5 | 9 | 23) { 0 } else { any_node(rng) },
        match kind {
            1..=4 => {
                (any_node(rng) * rng.u8(..2), rng.u8(..4) * rng.u8(..2), rng.i32(-5..9) as u32)
            }
            5 | 6 | 19 | 25 | 31 => (0, 0, rng.u32(..4)),
            23 => (rng.u8(..) & rng.u8(..), rng.u8(..2), rng.u32(..4)),
            8 => (rng.u8(..), rng.u8(..4), rng.u32(..16)),
            12..=14 => (0, rng.u8(..8), 0),
            17 => (0, rng.u8(..2), rng.u32(..1 << 26)),
            18 | 20 => (any_node(rng), 0, 0),
            24 => (0, rng.u8(..2), rng.u32(..3)),
            _ => (0, 0, 0),
        },
    );
    [[kind, node, third, fourth], word.to_le_bytes()].concat()
}

/// Batches that are run plainly, after a rehearsal, and streamed.
fn conversation() -> Vec<u8> {
    let rng = &mut Rng::with_seed(1);
    let batches = [(300, 0, 0), (20, 1, 0), (20, 0, 1)].map(|(count, rehearsals, streamed)| {
        let mut batch = Vec::new();
        for _ in 0..count {
            let nodes = rng.u8(1..=5);
            batch.extend([nodes, (2 << nodes) - 2, 0, 0]);
            batch.extend([rng.u32(..99), rng.u32(..99_999), 120].map(u32::to_le_bytes).concat());
            batch.extend((0..119).flat_map(|_| any_op(rng)));
            batch.extend([23, 0, 0, 0, 30, 0, 0, 0]);
        }
        [[batch.len() as u32, rehearsals, streamed].map(u32::to_le_bytes).concat(), batch].concat()
    });
    batches.concat()
}

/// The manifest's keys that are set, and the rest.
fn split(output: &[u8]) -> (Value, &[u8]) {
    let mut lines = output.splitn(3, |&byte| byte == b'\n');
    assert_eq!(lines.next().unwrap(), b"agora-adapter 2");
    let mut manifest: Value = serde_json::from_slice(lines.next().unwrap()).unwrap();
    let is_set = |value: &Value| !["0", "false", "{}"].contains(&value.to_string().as_str());
    manifest.as_object_mut().unwrap().retain(|_, value| is_set(value));
    (manifest, lines.next().unwrap())
}

/// A folder that holds it as `adapter`.
fn build_go_twin() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut build = Command::new("go");
    build.args(["build", "-o"]).arg(folder.path().join("adapter"));
    assert!(
        build.current_dir(fixture("adapters/conformance")).status().expect("install Go").success()
    );
    folder
}

fn compare<const FULL: bool>(folder: &Path) -> Vec<u8> {
    let (asked, answered) = (folder.join("asked"), folder.join("answered"));
    let mut go = Command::new(folder.join("adapter"));
    let go = go
        .arg(if FULL { "full" } else { "bare" })
        .stdin(File::open(&asked).unwrap())
        .output()
        .unwrap();
    assert!(go.status.success(), "{}", String::from_utf8_lossy(&go.stderr));
    agora_sdk::converse::<Hasher<FULL>>(
        File::open(asked).unwrap(),
        File::create(&answered).unwrap(),
    )
    .unwrap();
    let rust = fs::read(answered).unwrap();
    let ((go_manifest, go), (rust_manifest, rust)) = (split(&go.stdout), split(&rust));
    assert_eq!(go_manifest, rust_manifest);
    let same = go.iter().zip(rust).take_while(|(a, b)| a == b).count();
    let around = |bytes: &[u8]| bytes[same.saturating_sub(48)..bytes.len().min(same + 16)].to_vec();
    assert_eq!(around(go), around(rust), "at byte {same}");
    rust.to_vec()
}

#[test]
fn the_go_sdk_keeps_to_the_byzantine_fault_model() {
    let sdk = Path::new(env!("CARGO_MANIFEST_DIR")).join("adapters/sdk/go");
    let tests =
        Command::new("go").args(["test", "."]).current_dir(sdk).output().expect("install Go");
    let shown = String::from_utf8_lossy(&tests.stdout);
    assert!(tests.status.success() && shown.starts_with("ok"), "{tests:?}");
}

#[test]
fn both_sdks_give_the_same_traces() {
    let folder = build_go_twin();
    fs::write(folder.path().join("asked"), conversation()).unwrap();
    compare::<false>(folder.path());

    // The comparison is worth as much as the first batch's traces cover.
    let traces = compare::<true>(folder.path());
    let (mut rest, mut events, mut ops) = (&traces[..], 0u32, 0u32);
    for _ in 0..300 {
        let length = u32::from_le_bytes(rest.split_off(..4).unwrap().try_into().unwrap());
        let mut trace = rest.split_off(..length as usize).unwrap();
        while let Some(record) = trace.split_off(..16) {
            events |= 1 << record[0];
            match record[0] {
                1 => ops |= 1 << record[8],
                16 => trace = &trace[record[4].into()..],
                _ => {}
            }
        }
    }
    assert_eq!((events.count_ones(), ops.count_ones()), (21, 28), "all but a panic");
}

#[test]
fn both_sdks_pass_on_an_adapters_panic_in_a_restart() {
    let (crash, restart) = (10, 11);
    for answer in answers_of_flawed(&[crash, restart]) {
        assert!(answer.unwrap_err().contains("no checkpoint"));
    }
}

#[test]
fn neither_sdk_turns_a_large_position_or_round_into_a_small_one() {
    let decision = [[7, 1, 0, 0], [255; 4], [255; 4], [0; 4]].concat();
    for answer in answers_of_flawed(&[]) {
        assert!(answer.unwrap().ends_with(&decision));
    }
}

#[test]
fn both_sdks_and_wire_1_give_rafts_numbers_the_same_names() {
    let folder = build_go_twin();
    let greeting = Command::new(folder.path().join("adapter")).arg("raft").output().unwrap().stdout;
    let (go, rust) = (split(&greeting).0, agora_sdk::raft::manifest(&Vec::from_iter(0..16), &[]));
    let wire_1: Value =
        serde_json::from_str(include_str!("../../src/sim/adapter/wire1.json")).unwrap();
    let options = rust.options.iter().map(|&(number, name, description)| {
        (number.to_string(), json!({"name": name, "description": description}))
    });
    let by_number = |names: &[(u8, &str)]| -> Value {
        names.iter().map(|&(number, name)| (number.to_string(), name)).collect()
    };
    for (key, names) in [
        ("messages", by_number(&rust.messages)),
        ("states", by_number(&rust.states)),
        ("options", options.collect()),
    ] {
        assert_eq!(go[key], names);
        for (number, name) in wire_1[key].as_object().unwrap() {
            assert_eq!(&names[number], name);
        }
    }
}
