//! The messages that nodes have sent, and the links that are cut.

use std::collections::VecDeque;

use crate::wire::Pick;
use crate::{ids, Label};

/// How many held-back, and how many delivered, messages can still arrive.
const KEPT: usize = 128;

#[derive(Clone, Copy)]
pub struct Envelope {
    pub number: u32,
    pub from: u8,
    pub to: u8,
    pub kind: u8,
    pub wants_receipt: bool,
}

pub type Queue<B> = VecDeque<(Envelope, B)>;

pub struct Network<B> {
    pub in_flight: Queue<B>,
    pub held_back: Queue<B>,
    pub delivered: Queue<B>,
    /// For each sender and receiver, a bit for each kind of message that is held back.
    pub cuts: [[u32; 8]; 8],
    sent: u32,
}

impl<B> Network<B> {
    pub fn new() -> Self {
        let (in_flight, held_back, delivered) = Default::default();
        Self { in_flight, held_back, delivered, cuts: Default::default(), sent: 0 }
    }

    /// Empties the network, and keeps its memory for the next schedule.
    pub fn reset(&mut self) {
        self.in_flight.clear();
        self.held_back.clear();
        self.delivered.clear();
        (self.cuts, self.sent) = Default::default();
    }

    pub fn send(&mut self, from: u8, Label { to, kind, wants_receipt, .. }: Label, body: B) {
        let envelope = Envelope { number: self.sent, from, to, kind, wants_receipt };
        self.in_flight.push_back((envelope, body));
        self.sent += 1;
    }

    pub fn is_cut(&self, Envelope { from, to, kind, .. }: Envelope) -> bool {
        self.cuts[from as usize][to as usize & 7] & (1 << kind) != 0
    }

    pub fn heal(&mut self, left_out: u8) {
        for (from, to) in ids(!left_out).flat_map(|from| ids(!left_out).map(move |to| (from, to))) {
            self.cuts[from as usize][to as usize] = 0;
        }
    }

    pub fn cut(&mut self, node: u8, group: u8, direction: u8, kinds: u32) {
        let inside = group | 1 << node;
        let (senders, receivers) = match direction {
            0 | 1 => (inside, !inside),
            2 => (!inside, inside),
            _ => (1 << node, group),
        };
        let kinds = if kinds == 0 { u32::MAX } else { kinds };
        for (from, to) in ids(senders).flat_map(|from| ids(receivers).map(move |to| (from, to))) {
            self.cuts[from as usize][to as usize] |= kinds;
            if direction == 0 {
                self.cuts[to as usize][from as usize] |= kinds;
            }
        }
    }
}

pub fn keep<B>(queue: &mut Queue<B>, envelope: Envelope, body: B) {
    if queue.len() == KEPT {
        queue.pop_front();
    }
    queue.push_back((envelope, body));
}

/// The position of the message to `to` that `wanted` picks, its receiver, and the pick that names it
/// exactly.
pub fn pick<B>(queue: &Queue<B>, to: u8, wanted: Pick) -> Option<(usize, u8, Pick)> {
    let fitting = |to: u8, Pick { from, kind, .. }: Pick| {
        queue.iter().map(|(envelope, _)| envelope).enumerate().filter(move |(_, it)| {
            [(to, it.to), (from, it.from), (kind, it.kind)]
                .iter()
                .all(|&(wanted, actual)| wanted == 0 || wanted == actual)
        })
    };
    let nth = wanted.nth.checked_rem_euclid(fitting(to, wanted).count() as i32)?;
    let (position, &Envelope { from, to, kind, .. }) = fitting(to, wanted).nth(nth as usize)?;
    let exact = Pick { from, kind, nth: 0 };
    let nth = fitting(to, exact).take_while(|&(at, _)| at < position).count() as i32;
    Some((position, to, Pick { nth, ..exact }))
}
