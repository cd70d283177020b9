//! The checker's model of the cluster, rebuilt from the events of a trace.

use super::event::{LogEntry, MessageKind, NodeState, RaftEvent, RaftMessage, RaftRole};
use super::node::RaftNode;
use crate::domain::LibraryOption;
use crate::sim::adapter::event::{Membership, PROBE_VALUE};
use crate::sim::check::history::History;
use crate::sim::schedule::{Op, Setup, set_where};

#[derive(Debug, Clone, Copy)]
pub struct CommittedEntry {
    pub entry: LogEntry,
    /// No earlier than the term in which it was committed.
    pub term: u32,
    /// The membership from this entry on, once a node has applied it.
    pub members: Option<Membership>,
}

#[derive(Debug, Clone, Copy)]
pub struct VoteRequest {
    pub candidate: u8,
    pub term: u32,
    /// The term and index of the candidate's last entry, if they are known.
    pub last_position: Option<(u32, u32)>,
}

#[derive(Debug, Clone, Copy)]
pub struct ClientRead {
    pub id: u32,
    /// The index of the last write that was acknowledged before it began.
    pub min_index: u32,
    /// How many messages had been sent when it began.
    pub began: usize,
    /// The term of the node at which it began.
    pub term: u32,
    /// The set of the leaders that the request has reached.
    pub reached: u8,
    /// If a leader answered it for another node: the cause to report should that answer be stale.
    pub stale_cause: Option<&'static str>,
}

#[derive(Debug, Clone)]
pub struct Cluster {
    pub setup: Setup,
    /// Indexed by node id, so element 0 is unused.
    pub nodes: [RaftNode; 8],
    /// Indexed by log index.
    pub committed: Vec<CommittedEntry>,
    /// The index of the last write that any node has applied.
    pub acknowledged: u32,
    /// The last index that any node has applied, and the membership there.
    pub applied: u32,
    pub members: Membership,
    /// Each term that had a leader, with that leader's id.
    pub leaders: Vec<(u32, u8)>,
    pub vote_requests: Vec<VoteRequest>,
    pub reads: Vec<ClientRead>,
    /// The first event that was unsafe but did no harm yet, such as a leader that sends entries
    /// before its term is stored. A later violation is attributed to it.
    pub earlier_cause: Option<&'static str>,
    /// Whether one has arrived. It is a weaker suspect than `earlier_cause`: it explains a later
    /// break of the logs but no stall, and gives way to an earlier cause that comes after it.
    pub has_misnumbered_append: bool,
}

impl Cluster {
    pub fn new(setup: Setup) -> Self {
        let members = Membership::of(setup);
        let start =
            |term, members| CommittedEntry { entry: LogEntry { term, value: 0 }, term, members };
        let committed = match setup.has(LibraryOption::Bootstrap as u8) {
            true => vec![start(0, Some(members))],
            false => vec![start(0, Some(Membership::default())), start(1, Some(members))],
        };
        Self {
            setup,
            nodes: Default::default(),
            committed,
            acknowledged: 0,
            applied: 0,
            earlier_cause: None,
            has_misnumbered_append: false,
            members,
            leaders: Vec::new(),
            vote_requests: Vec::new(),
            reads: Vec::new(),
        }
    }

    pub fn has(&self, option: LibraryOption) -> bool {
        self.setup.has(option as u8)
    }

    pub fn node(&self, id: u8) -> &RaftNode {
        &self.nodes[id as usize]
    }

    /// The set of the nodes that pass `test`.
    #[inline]
    pub fn nodes_where(&self, test: impl Fn(&RaftNode) -> bool) -> u8 {
        set_where(&self.nodes, test)
    }

    pub fn last_committed(&self) -> u32 {
        self.committed.len() as u32 - 1
    }

    pub fn leader_of(&self, term: u32) -> Option<u8> {
        self.leaders.iter().rev().find(|&&(led, _)| led == term).map(|&(_, id)| id)
    }

    pub fn read(&self, id: u32) -> Option<&ClientRead> {
        self.reads.iter().rev().find(|read| read.id == id)
    }

    /// Updates the model with an event that the rules have checked.
    #[inline(always)]
    pub fn update(&mut self, history: &History, id: u8, event: &RaftEvent) {
        let node = &mut self.nodes[id as usize];
        match *event {
            RaftEvent::Step(op) => {
                node.input = None;
                match op {
                    Op::Crash { .. } => self.record_crash(id),
                    Op::RequestSnapshot { .. } => {
                        (node.awaits_snapshot, node.asked_for_snapshot) = (true, true)
                    }
                    Op::RetryRead { .. } => node.repeated_read |= node.is_leader(),
                    Op::Stall { stages, .. } => node.stalled |= stages,
                    Op::Resume { stages, .. } => node.stalled &= !stages,
                    Op::Recover { .. } => {
                        for node in &mut self.nodes {
                            (node.heartbeats, node.needless_refusals) = ([0; 8], 0);
                        }
                    }
                    _ => {}
                }
            }
            RaftEvent::CrashInWrite => {
                node.has_crashed_in_write = true;
                self.record_crash(id);
            }
            RaftEvent::Stop => self.record_crash(id),
            RaftEvent::Start(meta) => {
                node.install(meta);
                node.note_stored(meta.index, 0);
                (node.up, node.starting, node.stalled, node.input) = (true, true, 0, None);
                (node.state, node.campaign_term_before_restart) =
                    (NodeState::default(), node.last_campaign_term);
            }
            RaftEvent::State(state) => self.record_state(id, state),
            RaftEvent::Append { index, entry } => {
                node.log.put(index, entry);
                node.unsynced = !node.starting;
                // The write that a node crashed in may have landed unreported.
                if node.starting {
                    node.note_stored(index, entry.term);
                    // A later leader overrules an acknowledgement, even if its term was not stored.
                    if entry.term > node.acked.0 {
                        node.acked = (0, 0);
                    }
                }
            }
            RaftEvent::Snapshot(meta) => {
                node.snapshot_was_requested = node.awaits_snapshot;
                node.install(meta);
                let covered = &self.committed[..=meta.index as usize];
                node.probe_applied = covered.iter().any(|c| c.entry.value & PROBE_VALUE != 0);
            }
            RaftEvent::Stored { index, term } => {
                node.note_stored(index, term);
                node.unsynced = index < node.log.last();
            }
            RaftEvent::Apply { index, entry } => {
                (node.applied, self.applied) = (index, self.applied.max(index));
                node.probe_applied |= entry.value & PROBE_VALUE != 0;
                if entry.is_write() {
                    self.acknowledged = self.acknowledged.max(index);
                }
            }
            RaftEvent::Members { index, members } => {
                node.adopt(members);
                node.reads_before_members = self.reads.len();
                if self.committed[index as usize].members.replace(members).is_none() {
                    self.members = members;
                }
            }
            RaftEvent::Send(message) => self.record_send(message),
            RaftEvent::Receive { number, message } => self.record_receipt(number, message),
            RaftEvent::ReadBegin { read } => {
                let min_index = self.acknowledged;
                node.min_index = min_index;
                self.reads.push(ClientRead {
                    id: read,
                    min_index,
                    began: history.sent,
                    term: node.state.term,
                    reached: 0,
                    stale_cause: None,
                });
            }
            RaftEvent::ReadEnd { read, .. } => node.probe_answered |= read & PROBE_VALUE != 0,
        }
    }

    fn record_crash(&mut self, id: u8) {
        let node = &mut self.nodes[id as usize];
        node.up = false;
        // A term that no other node heard of may be lost, and then won by another.
        let announced_term = node.last_append_term.max(node.last_campaign_term);
        self.leaders.retain(|&(term, leader)| leader != id || term <= announced_term);
    }

    #[inline]
    fn record_state(&mut self, id: u8, state: NodeState) {
        if state.role == RaftRole::Leader && self.leader_of(state.term).is_none() {
            self.leaders.push((state.term, id));
        }
        let node = &mut self.nodes[id as usize];
        if state.term < node.last_append_term {
            self.earlier_cause.get_or_insert("a leader sends entries before its term is stored");
        } else if state.role >= RaftRole::Candidate
            && state.term <= node.campaign_term_before_restart
        {
            self.earlier_cause.get_or_insert("a node campaigns twice in one term, across a crash");
        }
        // A stalled leader may report its answers only after it has stepped down.
        node.repeated_read &= state.term == node.state.term || state.role < RaftRole::Candidate;
        if node.starting || state.term != node.state.term {
            node.own_vote_term = (state.vote == id).then_some(state.term);
        }
        node.highest_commit = node.highest_commit.max(state.commit);
        (node.state, node.starting) = (state, false);
        node.earlier_members.clear();
    }

    #[inline]
    fn record_send(&mut self, message: RaftMessage) {
        let node = &mut self.nodes[message.from as usize];
        match message.kind {
            MessageKind::VoteRequest => {
                node.last_campaign_term = node.last_campaign_term.max(message.term);
                let is_candidate =
                    node.state.role == RaftRole::Candidate && node.state.term == message.term;
                let last_position = is_candidate.then(|| node.log.last_position());
                let (candidate, term) = (message.from, message.term);
                self.vote_requests.push(VoteRequest { candidate, term, last_position });
            }
            MessageKind::VoteRefusal | MessageKind::PreVoteReply => self.record_refusal(message),
            MessageKind::Heartbeat => node.heartbeats[message.to as usize] += 1,
            MessageKind::AppendAck => node.acked = node.acked.max((message.term, message.index)),
            MessageKind::Vote => node.last_vote = node.last_vote.max((message.term, message.to)),
            MessageKind::Append => {
                node.last_append_term = node.last_append_term.max(message.term);
                // A node can win and lose a term between two reports of its state.
                if self.leader_of(message.term).is_none() {
                    self.leaders.push((message.term, message.from));
                }
            }
            MessageKind::ReadReply => {
                let cause = self.stale_read_cause(message.from, message.index);
                if let Some(read) = self.reads.iter_mut().rfind(|read| read.id == message.detail) {
                    read.stale_cause.get_or_insert(cause);
                }
            }
            _ => {}
        }
    }

    /// A pre-vote that is granted carries a later term than its sender's.
    fn record_refusal(&mut self, RaftMessage { from, to, kind, term, .. }: RaftMessage) {
        let (voter, candidate) = (self.node(from), self.node(to));
        let is_needless = term == voter.state.term
            && candidate.state.term >= term
            && (kind == MessageKind::PreVoteReply || voter.state.vote == 0)
            && candidate.log.last_position() > voter.log.last_position();
        self.nodes[from as usize].needless_refusals += u32::from(is_needless);
    }

    #[inline]
    fn record_receipt(&mut self, number: usize, message: RaftMessage) {
        let RaftMessage { from, to, kind, term, index, detail, is_misnumbered } = message;
        let node = &mut self.nodes[to as usize];
        self.has_misnumbered_append |= is_misnumbered && term >= node.state.term;
        node.input = (node.stalled == 0).then_some(message);
        if term >= node.state.term {
            node.last_heard[from as usize] = node.last_heard[from as usize].max(number + 1);
        }
        if kind == MessageKind::AppendAck {
            node.acks[from as usize] = node.acks[from as usize].max((term, index));
        } else if kind == MessageKind::Vote {
            node.votes.add(from, term);
        } else if kind == MessageKind::ReadRequest
            && let Some(read) = self.reads.iter_mut().rfind(|read| read.id == detail)
        {
            node.repeated_read |= read.reached & (1 << to) != 0;
            node.min_index = node.min_index.max(read.min_index);
            read.reached |= 1 << to;
        }
    }
}

/// A cause that panics, stalls and stale reads share.
pub const REMOVED_LEADER: &str = "a leader that is no longer a voter goes on leading";
