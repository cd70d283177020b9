//! The cluster as its events describe it.

use super::node::Node;
use super::script::{Op, OpKind, Setup};
use super::trace::{Entry, Event, Members, Message, PROBE_VALUE, Role, Sort, State};

#[derive(Debug, Clone, Copy)]
pub struct Committed {
    pub entry: Entry,
    /// No earlier than the term in which it was committed.
    pub term: u32,
    /// The membership from this entry on, once a node has applied it.
    pub members: Option<Members>,
}

#[derive(Debug, Clone, Copy)]
pub struct Sent {
    pub message: Message,
    pub deliveries: u32,
    /// For a vote request, the tip of the candidate's log, where that is known.
    pub tip: Option<(u32, u32)>,
}

#[derive(Debug, Clone, Copy)]
pub struct Read {
    pub id: u32,
    /// The index of the last write that was acknowledged before it began.
    pub must_see: u32,
    /// How many messages had been sent when it began.
    pub began: usize,
    /// The term of the node at which it began.
    pub term: u32,
    /// The leaders that the request has reached.
    pub reached: u8,
    /// What was amiss with the leader that answered it for another node.
    pub answer: Option<&'static str>,
}

#[derive(Debug, Clone)]
pub struct Cluster {
    /// By id, so the first is unused.
    pub nodes: [Node; 8],
    /// By index.
    pub committed: Vec<Committed>,
    /// The index of the last write that any node has applied.
    pub acknowledged: u32,
    /// The last index that any node has applied, and the membership there.
    pub applied: u32,
    pub members: Members,
    pub leaders: Vec<(u32, u8)>,
    pub sent: Vec<Sent>,
    pub reads: Vec<Read>,
    pub step: Option<Op>,
    /// How many messages had been sent when it began.
    pub step_began: usize,
    /// The first event that was unsafe without yet being wrong: the cause of what breaks later.
    pub omen: Option<&'static str>,
}

impl Cluster {
    pub fn new(setup: Setup) -> Self {
        let members = Members { voters: setup.voters, outgoing: 0, learners: setup.learners };
        let start = |term, members| Committed { entry: Entry { term, value: 0 }, term, members };
        Self {
            nodes: Default::default(),
            committed: vec![start(0, Some(Members::default())), start(1, Some(members))],
            acknowledged: 0,
            applied: 0,
            omen: None,
            members,
            leaders: Vec::new(),
            sent: Vec::with_capacity(512),
            reads: Vec::new(),
            step: None,
            step_began: 0,
        }
    }

    pub fn node(&self, id: u8) -> &Node {
        &self.nodes[id as usize]
    }

    /// The set of the peers whose entry in one of a node's tables passes `test`.
    pub fn peers<T: Copy>(table: &[T; 8], test: impl Fn(T) -> bool) -> u8 {
        (1..8).filter(|&id| test(table[id])).fold(0, |set, id| set | 1 << id)
    }

    /// The set of the nodes that pass `test`.
    pub fn those(&self, test: impl Fn(&Node) -> bool) -> u8 {
        (1..8).filter(|&id| test(self.node(id))).fold(0, |set, id| set | 1 << id)
    }

    pub fn last_committed(&self) -> u32 {
        self.committed.len() as u32 - 1
    }

    pub fn leader_of(&self, term: u32) -> Option<u8> {
        self.leaders.iter().rev().find(|&&(led, _)| led == term).map(|&(_, id)| id)
    }

    pub fn read(&self, id: u32) -> Option<&Read> {
        self.reads.iter().rev().find(|read| read.id == id)
    }

    /// Takes in an event that the rules have passed.
    #[inline]
    pub fn record(&mut self, id: u8, event: &Event) {
        let node = &mut self.nodes[id as usize];
        match *event {
            Event::Step(op) => {
                (self.step, self.step_began) = (Some(op), self.sent.len());
                node.input = None;
                match op.kind {
                    OpKind::Crash => {
                        node.up = false;
                        // A term that no other node heard of may be lost, and then won by another.
                        let heard = node.led.max(node.campaigned);
                        self.leaders.retain(|&(term, leader)| leader != id || term <= heard);
                    }
                    OpKind::RequestSnapshot => node.awaits_snapshot = true,
                    OpKind::Stall => node.stalled |= op.sort,
                    OpKind::Resume => node.stalled &= !op.sort,
                    _ => {}
                }
            }
            Event::Start(image) => {
                node.install(image);
                (node.up, node.starting, node.stalled, node.input) = (true, true, 0, None);
                (node.state, node.campaigned_before_restart) = (State::default(), node.campaigned);
            }
            Event::State(state) => self.record_state(id, state),
            Event::Append { index, entry } => {
                node.log.put(index, entry);
                node.unsynced = !node.starting;
            }
            Event::Snapshot(image) => {
                node.had_asked = node.awaits_snapshot;
                node.install(image);
                let covered = &self.committed[..=image.index as usize];
                node.probe_applied = covered.iter().any(|c| c.entry.value & PROBE_VALUE != 0);
            }
            Event::Stored { index, term } => {
                match node.stored.iter_mut().rev().find(|(t, _)| *t == term) {
                    Some((_, last)) => *last = index.max(*last),
                    None => node.stored.push((term, index)),
                }
                node.unsynced = index < node.log.last();
            }
            Event::Apply { index, entry } => {
                (node.applied, self.applied) = (index, self.applied.max(index));
                node.probe_applied |= entry.value & PROBE_VALUE != 0;
                if entry.is_write() {
                    self.acknowledged = self.acknowledged.max(index);
                }
            }
            Event::Members { index, members } => {
                node.adopt(members);
                if self.committed[index as usize].members.replace(members).is_none() {
                    self.members = members;
                }
            }
            Event::Send(message) => self.record_send(message),
            Event::Receive { message } => self.record_receipt(message),
            Event::ReadBegin { read } => {
                let must_see = self.acknowledged;
                node.must_see = must_see;
                self.reads.push(Read {
                    id: read,
                    must_see,
                    began: self.sent.len(),
                    term: node.state.term,
                    reached: 0,
                    answer: None,
                });
            }
            Event::ReadEnd { read, .. } => node.probe_answered |= read & PROBE_VALUE != 0,
            Event::Panic(_) => {}
        }
    }

    fn record_state(&mut self, id: u8, state: State) {
        if state.role == Role::Leader && self.leader_of(state.term).is_none() {
            self.leaders.push((state.term, id));
        }
        let node = &mut self.nodes[id as usize];
        if state.term < node.led {
            self.omen.get_or_insert("a leader sends entries before its term is stored");
        } else if state.role >= Role::Candidate && state.term <= node.campaigned_before_restart {
            self.omen.get_or_insert("a node campaigns twice in one term, across a crash");
        }
        node.repeated_read &= state.term == node.state.term;
        (node.state, node.starting) = (state, false);
        node.earlier_members.clear();
    }

    fn record_send(&mut self, message: Message) {
        let node = &mut self.nodes[message.from as usize];
        let mut tip = None;
        match message.sort {
            Sort::VoteRequest => {
                node.campaigned = node.campaigned.max(message.term);
                let standing =
                    node.state.role == Role::Candidate && node.state.term == message.term;
                tip = standing.then(|| node.log.tip());
            }
            Sort::AppendAck => node.acked = node.acked.max((message.term, message.index)),
            Sort::Vote => node.promise = node.promise.max((message.term, message.to)),
            Sort::Append => {
                node.led = node.led.max(message.term);
                // A node can win and lose a term between two reports of its state.
                if self.leader_of(message.term).is_none() {
                    self.leaders.push((message.term, message.from));
                }
            }
            Sort::ReadReply => {
                let doubt = self.doubt_about_read(message.from, message.index);
                if let Some(read) = self.reads.iter_mut().rfind(|read| read.id == message.detail) {
                    read.answer.get_or_insert(doubt);
                }
            }
            _ => {}
        }
        self.sent.push(Sent { message, deliveries: 0, tip });
    }

    fn record_receipt(&mut self, number: usize) {
        let sent = &mut self.sent[number];
        sent.deliveries += 1;
        let Message { from, to, sort, term, index, detail } = sent.message;
        let node = &mut self.nodes[to as usize];
        node.input = (node.stalled == 0).then_some(sent.message);
        if term >= node.state.term {
            node.heard[from as usize] = node.heard[from as usize].max(number + 1);
        }
        if sort == Sort::AppendAck {
            node.acks[from as usize] = node.acks[from as usize].max((term, index));
        } else if sort == Sort::Vote && term >= node.votes.0 {
            let earlier = if term == node.votes.0 { node.votes.1 } else { 0 };
            node.votes = (term, earlier | 1 << from);
        } else if sort == Sort::ReadRequest
            && let Some(read) = self.reads.iter_mut().rfind(|read| read.id == detail)
        {
            node.repeated_read |= read.reached & (1 << to) != 0;
            node.must_see = node.must_see.max(read.must_see);
            read.reached |= 1 << to;
        }
    }
}

pub const REMOVED_LEADER: &str = "a leader that is no longer a voter goes on leading";
