//! Builds the trace of a small cluster, in the wire format.

use std::sync::Arc;

pub use agora_sdk::raft::{kind, state as role};

use crate::sim::adapter::decoder::Trace;
use crate::sim::check::panic_site::LibrarySource;
use crate::sim::check::violation::{Harm, Invariant, Violation};
use crate::sim::explain::diagram;
use crate::sim::explain::narrative::Narrative;
use crate::sim::judge::{Gather, Judge};
use crate::sim::manifest::{Manifest, Wire};
use crate::sim::schedule::{Op, OpKind, Schedule, Setup, node_ids};

pub const THREE: Setup =
    Setup { nodes: 3, voters: 0b1110, learners: 0, faulty: 0, options: 0, seed: 0 };

pub struct TraceBuilder {
    pub manifest: Manifest,
    pub setup: Setup,
    pub library: Arc<LibrarySource>,
    pub bytes: Vec<u8>,
    sent: u32,
}

impl TraceBuilder {
    pub fn new(manifest: Manifest) -> Self {
        Self { manifest, setup: THREE, library: Arc::default(), bytes: Vec::new(), sent: 0 }
    }

    /// Started nodes of an adapter that is seen from outside. It has Raft's names.
    pub fn outside(edit: impl FnOnce(&mut Manifest)) -> Self {
        let (family, operations) = (None, vec![OpKind::Read, OpKind::Crash]);
        let mut manifest =
            Manifest { wire: Wire::Two, family, operations, logs: false, ..Manifest::of_wire_1() };
        edit(&mut manifest);
        node_ids(THREE.voters)
            .fold(Self::new(manifest), |trace, id| trace.boot(id).enter(id, role::FOLLOWER, 1))
    }

    pub fn record(mut self, head: [u8; 4], a: u32, b: u32, c: u32) -> Self {
        self.bytes.extend([head, a.to_le_bytes(), b.to_le_bytes(), c.to_le_bytes()].concat());
        self
    }

    pub fn text(self, kind: u8, id: u8, c: u32, text: &str) -> Self {
        let mut trace = self.record([kind, id, 0, 0], text.len() as u32, 0, c);
        trace.bytes.extend(text.as_bytes());
        trace
    }

    pub fn step(self, kind: OpKind, id: u8) -> Self {
        self.record([1, id, 0, 0], 0, kind as u32, 600)
    }

    pub fn op(self, op: Op) -> Self {
        let op = op.pack();
        self.record([1, op.node, op.peer, op.sort], 0, op.kind as u32, op.n)
    }

    pub fn boot(self, id: u8) -> Self {
        let voters = self.setup.voters;
        self.record([2, id, 0, 0], 0, 0, voters.into())
    }

    pub fn reboot(self, id: u8) -> Self {
        self.step(OpKind::Crash, id).boot(id)
    }

    pub fn state(self, id: u8, name: u8, term: u32, vote: u8, commit: u32) -> Self {
        self.record([3, id, vote, name], term, commit, 0)
    }

    pub fn enter(self, id: u8, name: u8, round: u32) -> Self {
        self.state(id, name, round, 0, 0)
    }

    pub fn decide(self, id: u8, position: u32, value: u32) -> Self {
        self.record([7, id, 0, 0], position, 0, value)
    }

    pub fn adopt(self, id: u8, voters: u8, learners: u8) -> Self {
        self.record([8, id, 0, 0], 0, 0, u32::from_le_bytes([voters, 0, learners, 0]))
    }

    pub fn send(mut self, from: u8, to: u8, kind: u8, term: u32, index: u32) -> Self {
        self.sent += 1;
        self.record([9, from, to, kind], term, index, 0)
    }

    pub fn receive_newest(self, id: u8) -> Self {
        let number = self.sent - 1;
        self.record([10, id, 0, 0], number, 0, 0)
    }

    pub fn deliver(self, from: u8, to: u8, kind: u8, term: u32, index: u32) -> Self {
        self.send(from, to, kind, term, index).receive_newest(to)
    }

    pub fn read(self, id: u8, request: u32) -> Self {
        self.record([11, id, 0, 0], 0, 0, request)
    }

    pub fn answer(self, id: u8, request: u32, position: u32) -> Self {
        self.record([12, id, 0, 0], position, 0, request)
    }

    pub fn panic(self, text: &str) -> Self {
        self.text(13, 1, 0, text)
    }

    pub fn write(self, id: u8, request: u32) -> Self {
        self.record([14, id, 0, 0], 0, 0, request)
    }

    pub fn acknowledge(self, id: u8, request: u32, position: u32) -> Self {
        self.record([15, id, 0, 0], position, 0, request)
    }

    pub fn refuse(self, id: u8, request: u32, reason: &str) -> Self {
        self.text(16, id, request, reason)
    }

    /// Begins a recovery that the adapter gives up on.
    pub fn fail_to_recover(self) -> Self {
        self.step(OpKind::Recover, 0).record([21, 0, 0, 0], 0, 0, 0)
    }

    pub fn recovery_tick(self) -> Self {
        self.record([20, 0, 0, 0], 0, 0, 0)
    }

    /// The violation, if there is one, with its diagram.
    pub fn check(&self) -> anyhow::Result<Option<(Box<Violation>, String)>> {
        let judge = Judge::new(Arc::new(self.manifest.clone()), Arc::clone(&self.library), false)?;
        let schedule = Schedule { setup: self.setup, ops: vec![Op::Heal; 20] };
        let (trace, mut narrative) =
            (Trace { bytes: &self.bytes, death: None }, Narrative::default());
        judge.check(&schedule, trace, Gather::Coverage(&mut Default::default()))?;
        let checked = judge.check(&schedule, trace, Gather::Narrative(&mut narrative))?;
        narrative.sentences(judge.describer(), self.setup, checked.violation.as_deref());
        Ok(checked.violation.map(|violation| {
            let svg = diagram::draw(&narrative, judge.describer(), self.setup, &violation);
            (violation, svg)
        }))
    }

    pub fn violation(&self) -> Option<Box<Violation>> {
        self.check().unwrap().map(|(violation, _)| violation)
    }

    #[track_caller]
    pub fn breaks(&self, invariant: Invariant, cause: &str) -> Harm {
        let violation = self.violation().expect("a violation");
        assert_eq!(violation.invariant, invariant, "{violation:?}");
        assert!(violation.symptom.cause.contains(cause), "{violation:?}");
        violation.harm
    }
}
