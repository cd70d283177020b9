//! Decodes the bytes of a trace, in either wire, into events.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::event::{Checkpoint, Event, Membership, Message, Note, Slot, State};
use crate::sim::manifest::{Manifest, Wire};
use crate::sim::schedule::packed::PackedOp;
use crate::sim::schedule::{MAX_NODES, Mutation, OpKind};

const RECORD_BYTES: usize = 16;
/// Keeps arithmetic on positions far from overflow.
const MAX_POSITION: u32 = 1 << 30;
const KINDS_AFTER_WIRE_1: Range<u8> = 14..u8::MAX;
const KINDS_OF_BFT: Range<u8> = 22..27;
const NOTE: u8 = 28;

/// A note of the whole cluster, as an adapter would send it.
pub fn note_bytes(note: Note, text: &str) -> Vec<u8> {
    let record = [NOTE.into(), text.len() as u32, 0, note as u32];
    record.into_iter().flat_map(u32::to_le_bytes).chain(text.bytes()).collect()
}

/// What an adapter sent for one schedule.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Trace<'t> {
    pub bytes: &'t [u8],
    /// If the library ended the adapter's process after these events: where and why, as for a panic.
    pub death: Option<&'t str>,
}

pub struct Decoder<'t> {
    rest: Trace<'t>,
    foreign_kinds: Range<u8>,
    /// A bit for each that the manifest names.
    message_kinds: u32,
    states: u32,
    sent: Vec<Message>,
    last_node: u8,
}

impl<'t> Decoder<'t> {
    pub fn new(trace: Trace<'t>, manifest: &Manifest) -> Self {
        let bits = |bits: u32, number: &u8| bits | 1 << number;
        Self {
            rest: trace,
            foreign_kinds: match manifest.wire {
                Wire::One => KINDS_AFTER_WIRE_1,
                Wire::Two if manifest.is_byzantine() => 0..0,
                Wire::Two => KINDS_OF_BFT,
            },
            message_kinds: manifest.messages.keys().fold(0, bits),
            states: manifest.states.keys().fold(1, bits),
            sent: Vec::with_capacity(512),
            last_node: 1,
        }
    }

    /// The next event, and the id of its node.
    #[inline(always)]
    pub fn next_event(&mut self) -> Result<Option<(u8, Event<'t>)>> {
        if self.rest.bytes.is_empty() {
            return Ok(self.rest.death.take().map(|text| (self.last_node, Event::Panic(text))));
        }
        let Some((record, rest)) = self.rest.bytes.split_first_chunk::<RECORD_BYTES>() else {
            bail!("a record is cut short");
        };
        self.rest.bytes = rest;
        let bits = u128::from_le_bytes(*record);
        let word = |at: u32| (bits >> (8 * at)) as u32;
        let [kind, node, peer, label] = word(0).to_le_bytes();
        let (a, b, c) = (word(4), word(8), word(12));
        let needs_node = !matches!(kind, 1 | 20 | 21 | NOTE);
        ensure!(node <= MAX_NODES && (node > 0 || !needs_node), "a record names node {node}");
        ensure!(a < MAX_POSITION && b < MAX_POSITION, "a record holds a number above 2^30");
        let (position, round) = (a, b);
        let [voters, outgoing, learners, _] = c.to_le_bytes();
        let members = Membership { voters, outgoing, learners };
        let is_named = |names: u32| names.checked_shr(label.into()).is_some_and(|it| it & 1 == 1);
        let event = match kind {
            _ if self.foreign_kinds.contains(&kind) => {
                bail!("a record has the unknown kind {kind}")
            }
            1 => {
                let kind = u8::try_from(b).ok().and_then(OpKind::from_repr);
                let Some(kind) = kind else { bail!("a step has no such operation") };
                Event::Step(PackedOp { kind, node, peer, sort: label, n: c }.unpack())
            }
            2 => Event::Start(Checkpoint { position, round, members }),
            3 => {
                ensure!(is_named(self.states), "the manifest has no state {label}");
                Event::State(State { name: label, round: a, vote: peer, commit: b })
            }
            4 => Event::Append { position, round, value: c },
            5 => Event::Restore(Checkpoint { position, round, members }),
            6 => Event::Stored { position, round },
            7 => Event::Decide { position, round, value: c },
            8 => Event::Members { position, members },
            9 => {
                ensure!(peer <= MAX_NODES, "a message is for node {peer}");
                ensure!(is_named(self.message_kinds), "the manifest has no message kind {label}");
                let message =
                    Message { from: node, to: peer, kind: label, round: a, position: b, detail: c };
                self.sent.push(message);
                Event::Send(message)
            }
            10 => match self.sent.get(a as usize) {
                Some(&message) if message.to == node => {
                    Event::Receive { number: a as usize, message }
                }
                _ => bail!("n{node} receives a message that nobody sent it"),
            },
            11 | 14 => Event::Invoke { request: c, is_read: kind == 11 },
            12 => Event::Answer { read: c, position },
            13 => {
                ensure!(rest.len() == a as usize, "a panic's text does not end its trace");
                Event::Panic(self.take_text(a)?)
            }
            15 => Event::Acknowledge { write: c, position },
            16 => Event::Refuse { request: c, reason: self.take_text(a)? },
            17 | 24 | 25 => {
                ensure!(is_named(self.message_kinds), "the manifest has no message kind {label}");
                let (slot, value) = (Slot { kind: label, round: a, position: b }, c);
                match kind {
                    17 => Event::Vote { slot, value },
                    24 => Event::Lock { slot, value },
                    _ => Event::Certify { slot, value, signers: peer },
                }
            }
            18 => Event::CrashInWrite { landed: label == 1 },
            19 => Event::Tick,
            20 => Event::RecoveryTick,
            21 => Event::GiveUp,
            22 => match self.sent.get(b as usize) {
                Some(&message) if message.from == node => {
                    let mutation = Mutation::from_bits(c);
                    Event::Mutate { message, mutation, change: self.take_text(a)? }
                }
                _ => bail!("n{node} mutates a message that it did not send"),
            },
            23 => Event::Block { value: c, parent: a, is_invalid: label == 1 },
            26 => Event::Turn,
            27 => Event::Stop,
            NOTE => {
                let note = Note::from_repr(c as usize).context("a note is of no known kind")?;
                Event::Note(note, self.take_text(a)?)
            }
            _ => bail!("a record has the unknown kind {kind}"),
        };
        if node > 0 {
            self.last_node = node;
        }
        Ok(Some((node, event)))
    }

    fn take_text(&mut self, length: u32) -> Result<&'t str> {
        let text = self.rest.bytes.split_off(..length as usize).context("a text is cut short")?;
        std::str::from_utf8(text).context("a text is not UTF-8")
    }
}
