//! What can be seen of a run from outside the nodes, rebuilt from the events of its trace.

use super::calm::Calm;
use super::links::Links;
use crate::domain::text;
use crate::sim::adapter::event::{
    Checkpoint, Event, Membership, Message, PROBE_VALUE, Slot, State, is_write,
};
use crate::sim::describe::Describer;
use crate::sim::manifest::Wire;
use crate::sim::schedule::{Op, OpKind, Setup, node_ids, set_where};

#[derive(Debug, Clone, Copy)]
pub struct Decision {
    pub position: u32,
    pub value: u32,
    /// The nodes that have decided it since they last started.
    pub holders: u8,
}

/// A client's write or read.
#[derive(Debug, Clone, Copy)]
pub struct Request {
    pub number: u32,
    pub node: u8,
    pub is_read: bool,
    /// Whether its client still waits. It does not outwait a crash.
    pub is_open: bool,
    /// The position of the last write that any client had seen when it began.
    pub floor: u32,
    /// How many messages had been sent when it began.
    pub began: usize,
    /// How many requests had begun before it.
    pub order: usize,
}

/// The last word from one peer.
#[derive(Debug, Clone, Copy, Default)]
pub struct Contact {
    /// How many messages had been sent, this one included.
    pub when_sent: usize,
    /// How many requests had begun when it arrived.
    pub when_received: usize,
}

#[derive(Debug, Clone, Default)]
pub struct NodeView {
    pub up: bool,
    /// Started, with its state not yet reported.
    pub starting: bool,
    pub stalled: u8,
    pub state: State,
    pub members: Membership,
    /// The position of its last decision.
    pub decided: u32,
    /// The place in `History::decisions` of the one that it must make next.
    pub next_decision: usize,
    /// From all its lives.
    pub votes: Vec<(Slot, u32)>,
    pub contacts: [Contact; 8],
    pub probe_answered: bool,
    pub probe_decided: bool,
    /// The last thing that an operator asked of it as a leader, and in which round.
    pub last_admin_request: Option<(OpKind, u32)>,
    /// These two hold the tick of recovery in which something last happened, or 0: it refused a
    /// probe, or it sent a message of each kind.
    pub last_refusal: (u32, String),
    pub last_sent: [u32; 32],
}

pub struct History<'a> {
    pub describer: Describer<'a>,
    leader_state: Option<u8>,
    /// Indexed by node id, so element 0 is unused.
    pub nodes: [NodeView; 8],
    /// In the order of their positions, as the first node to get that far made them.
    pub decisions: Vec<Decision>,
    /// The furthest position that any node has reached.
    pub furthest: u32,
    pub first_probe: Option<u32>,
    pub requests: Vec<Request>,
    /// The position of the last write that any client has seen.
    pub floor: u32,
    /// The latest round that has had a leader.
    pub newest_led_round: u32,
    /// The tick of recovery in which that leader was elected, or 0.
    pub last_election: u32,
    pub sent: usize,
    pub step: Option<Op>,
    pub recovery_ticks: u32,
    /// Whether the present step is a recovery that has run out of time.
    pub(super) has_given_up: bool,
    pub(super) calm: Option<Calm>,
    pub links: Links,
    /// The set of the nodes that have ended for good.
    pub stopped: u8,
    /// The position that the nodes reached before the first step.
    founded_at: u32,
    pub has_had_voters: bool,
    /// In any membership, once the cluster was founded.
    pub fewest_voters: u8,
    /// The set of the cluster's nodes.
    pub all_nodes: u8,
    /// The set of those that are not Byzantine. No check judges the others, or goes by their word.
    pub correct: u8,
}

impl<'a> History<'a> {
    pub fn new(setup: Setup, describer: Describer<'a>) -> Self {
        Self {
            describer,
            leader_state: describer.manifest.leader_state(),
            nodes: Default::default(),
            decisions: Vec::new(),
            furthest: 0,
            first_probe: None,
            requests: Vec::new(),
            floor: 0,
            newest_led_round: 0,
            last_election: 0,
            sent: 0,
            step: None,
            recovery_ticks: 0,
            has_given_up: false,
            calm: None,
            links: Links::default(),
            stopped: 0,
            founded_at: 0,
            has_had_voters: false,
            fewest_voters: setup.voters.count_ones() as u8,
            all_nodes: setup.all_nodes(),
            correct: setup.correct(),
        }
    }

    pub fn node(&self, id: u8) -> &NodeView {
        &self.nodes[id as usize]
    }

    /// True also for 0, which an event of the whole cluster has.
    #[inline]
    pub fn is_correct(&self, id: u8) -> bool {
        self.all_nodes & !self.correct & (1 << id) == 0
    }

    pub fn is_leading(&self, state: State) -> bool {
        Some(state.name) == self.leader_state
    }

    /// The set of the running nodes that believe that they lead.
    pub fn leaders(&self) -> u8 {
        set_where(&self.nodes, |node| node.up && self.is_leading(node.state))
    }

    pub fn newest_leader(&self) -> Option<u8> {
        node_ids(self.leaders()).max_by_key(|&id| self.node(id).state.round)
    }

    pub fn is_deposed(&self, id: u8) -> bool {
        let state = self.node(id).state;
        self.is_leading(state) && state.round < self.newest_led_round
    }

    /// Whether the trace ends in a recovery that had all its time. Wire 1 does not say.
    pub fn may_have_stalled(&self) -> bool {
        matches!(self.step, Some(Op::Recover { .. }))
            && (self.has_given_up || self.describer.manifest.wire == Wire::One)
    }

    /// The set of the nodes whose faults the present recovery leaves in place.
    pub fn left_out(&self) -> u8 {
        match self.step {
            Some(Op::Recover { left_out, .. }) => left_out & self.all_nodes,
            _ => 0,
        }
    }

    pub fn healed(&self) -> u8 {
        self.all_nodes & !self.left_out() & !self.stopped
    }

    /// The set of the nodes that are left out, but run and are not wholly cut off from the rest.
    pub fn half_cut_off(&self) -> u8 {
        let is_near = |&id: &u8| self.node(id).up && !self.links.separate(id, self.healed());
        node_ids(self.left_out()).filter(is_near).fold(0, |set, id| set | 1 << id)
    }

    /// Whether a membership is one of those by which a cluster adds its first voters, one by one.
    pub fn is_founding(&self, position: u32) -> bool {
        self.step.is_none() || position < self.founded_at
    }

    pub fn request(&self, number: u32) -> Option<&Request> {
        self.requests.iter().rfind(|request| request.number == number)
    }

    pub fn decision_at(&self, position: u32) -> Option<Decision> {
        let at = self.decisions.binary_search_by_key(&position, |decision| decision.position);
        at.ok().map(|at| self.decisions[at])
    }

    #[inline(always)]
    pub fn record(&mut self, id: u8, event: &Event) {
        let is_correct = self.is_correct(id);
        let (node, now) = (&mut self.nodes[id as usize], self.recovery_ticks);
        match *event {
            Event::Decide { .. } | Event::Restore(_) if !is_correct => {}
            Event::Step(op) => self.record_step(id, op),
            Event::CrashInWrite { .. } => self.record_crash(id),
            Event::Stop => {
                self.stopped |= 1 << id;
                self.record_crash(id);
            }
            Event::Start(checkpoint) => {
                (node.up, node.starting, node.stalled) = (true, true, 0);
                (node.state, node.last_admin_request, node.probe_answered, node.probe_decided) =
                    Default::default();
                if is_correct {
                    self.record_restore(id, checkpoint);
                }
            }
            Event::Restore(checkpoint) => self.record_restore(id, checkpoint),
            Event::State(state) => {
                if (state.name, state.round) != (node.state.name, node.state.round) {
                    self.calm.take_if(|calm| calm.members.all_members() & (1 << id) != 0);
                }
                (node.state, node.starting) = (state, false);
                if self.is_leading(state) && state.round > self.newest_led_round {
                    (self.newest_led_round, self.last_election) = (state.round, now);
                }
            }
            Event::Decide { position, value, .. } => self.record_decision(id, position, value),
            Event::Members { position, members } => {
                node.members = members;
                self.has_had_voters |= members.voters != 0;
                if members.voters != 0 && !self.is_founding(position) {
                    self.fewest_voters = self.fewest_voters.min(members.voters.count_ones() as u8);
                }
            }
            Event::Send(Message { kind, .. }) => {
                node.last_sent[usize::from(kind)] = now;
                self.sent += 1;
            }
            // A message from a later round confirms nothing.
            Event::Receive { message, .. } if message.round > node.state.round => {}
            Event::Receive { number, message } => {
                let contact = &mut node.contacts[usize::from(message.from)];
                contact.when_sent = contact.when_sent.max(number + 1);
                contact.when_received = self.requests.len();
            }
            Event::Invoke { request: number, is_read } => {
                let (floor, began, order) = (self.floor, self.sent, self.requests.len());
                self.requests.push(Request {
                    number,
                    node: id,
                    is_read,
                    is_open: true,
                    floor,
                    began,
                    order,
                });
            }
            Event::Acknowledge { write, position } => {
                self.close(write);
                self.floor = self.floor.max(position);
            }
            Event::Answer { read, position } => self.record_answer(id, read, position),
            Event::Refuse { request, reason } => {
                if request & PROBE_VALUE != 0 {
                    node.last_refusal = (now, text::one_line(reason, 100));
                }
                self.close(request);
            }
            Event::Vote { slot, value } => node.votes.push((slot, value)),
            Event::RecoveryTick => self.recovery_ticks += 1,
            Event::GiveUp => self.has_given_up = true,
            _ => {}
        }
    }

    fn record_step(&mut self, id: u8, op: Op) {
        if self.step.is_none() {
            self.founded_at = self.furthest;
        }
        (self.calm, self.step, self.has_given_up) = (self.calm_with(op), Some(op), false);
        let leads = self.is_leading(self.node(id).state);
        let node = &mut self.nodes[id as usize];
        match op {
            Op::Crash { .. } => self.record_crash(id),
            Op::Stall { stages, .. } => node.stalled |= stages,
            Op::Resume { stages, .. } => node.stalled &= !stages,
            Op::Cut { node, group, direction, message_kinds } => {
                self.links.cut(node, group, direction, message_kinds);
            }
            Op::Heal => self.links = Links::default(),
            Op::Recover { left_out, .. } => {
                self.links.heal(!left_out);
                node_ids(!left_out).for_each(|id| self.nodes[id as usize].stalled = 0);
            }
            _ if leads && op.is_admin_request() => {
                node.last_admin_request = Some((op.kind(), node.state.round));
            }
            _ => {}
        }
    }

    fn record_crash(&mut self, id: u8) {
        self.nodes[id as usize].up = false;
        self.decisions.iter_mut().for_each(|decision| decision.holders &= !(1 << id));
        self.requests.iter_mut().for_each(|request| request.is_open &= request.node != id);
    }

    fn record_restore(&mut self, id: u8, Checkpoint { position, members, .. }: Checkpoint) {
        let covered = self.decisions.partition_point(|decision| decision.position <= position);
        self.decisions[..covered].iter_mut().for_each(|decision| decision.holders |= 1 << id);
        let node = &mut self.nodes[id as usize];
        (node.decided, node.next_decision, node.members) = (position, covered, members);
        self.has_had_voters |= members.voters != 0;
        self.furthest = self.furthest.max(position);
    }

    #[inline]
    fn record_decision(&mut self, id: u8, position: u32, value: u32) {
        let node = &mut self.nodes[id as usize];
        match self.decisions.get_mut(node.next_decision) {
            Some(decision) => decision.holders |= 1 << id,
            None => self.decisions.push(Decision { position, value, holders: 1 << id }),
        }
        (node.decided, node.next_decision) = (position, node.next_decision + 1);
        self.furthest = self.furthest.max(position);
        if value & PROBE_VALUE != 0 {
            node.probe_decided = true;
            self.first_probe.get_or_insert(position);
        }
    }

    /// What one client has read, later ones must see too.
    fn record_answer(&mut self, id: u8, read: u32, position: u32) {
        self.nodes[id as usize].probe_answered |= read & PROBE_VALUE != 0;
        let NodeView { decided, next_decision, .. } = *self.node(id);
        if self.close(read) && position <= decided {
            let seen = self.decisions[..next_decision].iter().rfind(|it| is_write(it.value));
            self.floor = self.floor.max(seen.map_or(0, |write| write.position));
        }
    }

    /// Whether the request was open.
    fn close(&mut self, number: u32) -> bool {
        let request = self.requests.iter_mut().rfind(|request| request.number == number);
        request.is_some_and(|request| std::mem::take(&mut request.is_open))
    }
}
