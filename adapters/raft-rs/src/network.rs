//! The messages that nodes have sent, and the links that are cut.

use std::collections::VecDeque;

use raft::prelude::*;

use crate::machine::{ids, number};
use crate::wire::{event, Op, Trace};

pub const SNAPSHOT: u8 = 11;
/// How many lost, and how many delivered, messages can still arrive.
const KEPT: usize = 128;

#[derive(Clone)]
pub struct Packet {
    pub id: u32,
    pub from: u8,
    pub to: u8,
    pub sort: u8,
    pub message: Box<Message>,
}

pub type Pool = VecDeque<Packet>;

/// All that a node can affect outside itself.
pub struct Network<'t> {
    pub trace: &'t mut Trace,
    pub in_flight: Pool,
    pub lost: Pool,
    pub delivered: Pool,
    /// For each sender and receiver, a bit for each sort of message that is lost.
    pub cuts: [[u32; 8]; 8],
    sent: u32,
}

impl<'t> Network<'t> {
    pub fn new(trace: &'t mut Trace) -> Self {
        let (in_flight, lost, delivered) = Default::default();
        Self { trace, in_flight, lost, delivered, cuts: Default::default(), sent: 0 }
    }

    pub fn send(&mut self, from: u8, messages: Vec<Message>) {
        for message in messages {
            let (to, sort) = (message.to as u8, sort_of(&message));
            let (index, detail) = match sort {
                SNAPSHOT => (message.get_snapshot().get_metadata().index, 0),
                13 | 14 => (message.index, message.entries.first().map_or(0, |e| number(&e.data))),
                _ => (message.index, message.entries.len() as u32),
            };
            self.trace.record([event::SEND, from, to, sort], message.term, index, detail);
            let message = Box::new(message);
            self.in_flight.push_back(Packet { id: self.sent, from, to, sort, message });
            self.sent += 1;
        }
    }

    pub fn is_cut(&self, packet: &Packet) -> bool {
        self.cuts[packet.from as usize][packet.to as usize & 7] & (1 << packet.sort) != 0
    }

    pub fn cut(&mut self, op: Op) {
        let group = op.peer | 1 << op.node;
        let (senders, receivers) = match op.sort {
            0 | 1 => (group, !group),
            2 => (!group, group),
            _ => (1 << op.node, op.peer),
        };
        let sorts = if op.n == 0 { u32::MAX } else { op.n };
        for (from, to) in ids(senders).flat_map(|from| ids(receivers).map(move |to| (from, to))) {
            self.cuts[from as usize][to as usize] |= sorts;
            if op.sort == 0 {
                self.cuts[to as usize][from as usize] |= sorts;
            }
        }
    }
}

pub fn keep(pool: &mut Pool, packet: Packet) {
    if pool.len() == KEPT {
        pool.pop_front();
    }
    pool.push_back(packet);
}

/// The position of the message that `op` picks, and the operation that names it exactly.
pub fn pick(pool: &Pool, op: Op) -> Option<(usize, Op)> {
    let fits = |op: Op, packet: &Packet| {
        [(op.node, packet.to), (op.peer, packet.from), (op.sort, packet.sort)]
            .iter()
            .all(|&(wanted, actual)| wanted == 0 || wanted == actual)
    };
    let count = pool.iter().filter(|packet| fits(op, packet)).count();
    let nth = (op.n as i32).checked_rem_euclid(count as i32)? as usize;
    let (position, packet) = pool.iter().enumerate().filter(|(_, p)| fits(op, p)).nth(nth)?;
    let exact = Op { node: packet.to, peer: packet.from, sort: packet.sort, ..op };
    let n = pool.iter().take(position).filter(|packet| fits(exact, packet)).count() as u32;
    Some((position, Op { n, ..exact }))
}

fn sort_of(message: &Message) -> u8 {
    match message.get_msg_type() {
        MessageType::MsgRequestVote => 1,
        MessageType::MsgRequestVoteResponse => 2 + u8::from(message.reject),
        MessageType::MsgRequestPreVote => 4,
        MessageType::MsgRequestPreVoteResponse => 5,
        MessageType::MsgAppend => 6,
        MessageType::MsgAppendResponse => 7 + u8::from(message.reject),
        MessageType::MsgHeartbeat => 9,
        MessageType::MsgHeartbeatResponse => 10,
        MessageType::MsgSnapshot => SNAPSHOT,
        MessageType::MsgPropose => 12,
        MessageType::MsgReadIndex => 13,
        MessageType::MsgReadIndexResp => 14,
        MessageType::MsgTimeoutNow => 15,
        _ => 16,
    }
}
