//! Moves messages from the network to the nodes.

use crate::network::{self, Envelope};
use crate::wire::{event, Fate, Op, Pick};
use crate::world::World;
use crate::Replica;

/// Bounds one `settle`, should the nodes never fall silent.
const MAX_DELIVERIES: usize = 500;
/// After this many settles have hit that bound with no silence between, the nodes are in a loop.
/// Messages then only trickle, but time goes on: an election may yet end the loop.
const LOOP_STORMS: u32 = 8;
const TRICKLE: usize = 32;

impl<R: Replica> World<'_, R> {
    pub fn move_message(&mut self, to: u8, fate: Fate, pick: Pick) {
        let Some(from) = self.select(pick.from) else { return };
        let running: [bool; 8] = std::array::from_fn(|id| self.is_up(id as u8));
        let queue = match fate {
            Fate::DeliverLate => &mut self.net.held_back,
            Fate::Duplicate => &mut self.net.delivered,
            Fate::Deliver | Fate::Drop => &mut self.net.in_flight,
        };
        let Some((position, to, exact)) = network::pick(queue, to, Pick { from, ..pick }) else {
            return;
        };
        let from_the_past = matches!(fate, Fate::DeliverLate | Fate::Duplicate);
        if from_the_past && running.get(to as usize) != Some(&true) {
            return;
        }
        let Some((envelope, body)) = queue.remove(position) else { return };
        self.announce(to, Op::Move(fate, exact));
        match fate {
            Fate::Deliver => self.transmit(envelope, body),
            Fate::Drop => self.hold_back(envelope, body),
            Fate::DeliverLate | Fate::Duplicate => self.hand_over(envelope, body),
        }
    }

    /// Delivers what is in flight, then the replies, for some hops or (0) until all is quiet.
    pub fn settle(&mut self, hops: u32) {
        let mut budget = if self.storms < LOOP_STORMS { MAX_DELIVERIES } else { TRICKLE };
        for _ in 0..if hops == 0 { u32::MAX } else { hops } {
            let wave = self.net.in_flight.len().min(budget);
            if wave == 0 {
                break;
            }
            budget -= wave;
            for _ in 0..wave {
                if let Some((envelope, body)) = self.net.in_flight.pop_front() {
                    self.transmit(envelope, body);
                }
            }
        }
        let is_silent = self.net.in_flight.is_empty();
        self.storms = if is_silent { 0 } else { self.storms + u32::from(budget == 0) };
    }

    fn transmit(&mut self, envelope: Envelope, body: R::Body) {
        if !self.is_up(envelope.to) || self.net.is_cut(envelope) {
            return self.hold_back(envelope, body);
        }
        self.hand_over(envelope, body);
        self.give_receipt(envelope, true);
    }

    fn hold_back(&mut self, envelope: Envelope, body: R::Body) {
        self.give_receipt(envelope, false);
        network::keep(&mut self.net.held_back, envelope, body);
    }

    fn give_receipt(&mut self, envelope: Envelope, arrived: bool) {
        if envelope.wants_receipt {
            self.give(envelope.from, |replica, node| replica.receipt(node, envelope.to, arrived));
        }
    }

    fn hand_over(&mut self, envelope: Envelope, body: R::Body) {
        if self.duplicates {
            network::keep(&mut self.net.delivered, envelope, body.clone());
        }
        self.give(envelope.to, |replica, node| {
            node.record(event::RECEIVE, [0, 0], envelope.number.into(), 0, 0);
            replica.receive(node, envelope.from, body);
        });
    }
}
