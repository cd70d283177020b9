//! Describes nodes, values, messages and operations in English.

use super::adapter::event::{
    BLOCK_VALUE, CHANGE_VALUE, Membership, Message, PROBE_VALUE, block_number,
};
use super::manifest::Manifest;
use super::schedule::{
    Change, Direction, ELECTION_TICKS, Mutation, Op, Pick, Replacement, Round, Setup, node_ids,
    stage,
};
pub use crate::domain::text::list;

/// What a message is for, which decides its colour in a diagram.
#[derive(Debug, Clone, Copy)]
pub enum Purpose {
    Replication,
    Election,
    Query,
    Upkeep,
}

/// The words of one family of protocols.
pub struct Words {
    pub round: &'static str,
    pub position: &'static str,
    /// What follows a message's name in a diagram, such as the positions that it carries.
    pub contents: fn(Message) -> String,
    pub purpose: fn(u8) -> Purpose,
    pub legend: &'static str,
    /// Whether a diagram has the messages whose purpose is upkeep.
    pub draws_upkeep: bool,
    /// A step's sentence names at most this many of its effects.
    pub max_effects: usize,
}

impl Words {
    pub const USUAL: Self = Self {
        round: "round",
        position: "position",
        contents: |message| match message.position {
            0 => String::new(),
            position => format!(" {position}"),
        },
        purpose: |_| Purpose::Replication,
        legend: "Green: leader. Amber: candidate. Dotted: stopped. A dashed arrow is late or a \
                 duplicate; a stub never arrives.",
        draws_upkeep: true,
        max_effects: 10,
    };
}

/// Describes things in one adapter's terms.
#[derive(Clone, Copy)]
pub struct Describer<'a> {
    pub manifest: &'a Manifest,
    pub words: &'a Words,
}

pub fn nodes(set: u8) -> String {
    list(node_ids(set).map(|id| format!("n{id}")))
}

pub fn nodes_have(set: u8) -> String {
    format!("{} {}", nodes(set), if set.count_ones() == 1 { "has" } else { "have" })
}

/// What a set of nodes has failed to do since healing, such as "served no read".
pub fn stall(ticks: u32, left_out: u8, stuck: u8, task: &str) -> String {
    format!("{}, {} {task}", since_healing(ticks, left_out), nodes_have(stuck))
}

pub fn since_healing(ticks: u32, left_out: u8) -> String {
    format!("{ticks} ticks after every fault{} ended", except(left_out))
}

fn except(left_out: u8) -> String {
    if left_out == 0 { String::new() } else { format!(" but those of {}", nodes(left_out)) }
}

pub fn members(members: Membership) -> String {
    let set = |set| node_ids(set).map(|id| format!("n{id}")).collect::<Vec<_>>().join(" ");
    let mut text = format!("voters ({})", set(members.voters));
    if members.is_joint() {
        text += &format!(" jointly with ({})", set(members.outgoing));
    }
    if members.learners != 0 {
        text += &format!(", learners ({})", set(members.learners));
    }
    text
}

pub fn value(value: u32) -> String {
    match value {
        0 => "an empty value".to_owned(),
        _ if value & CHANGE_VALUE != 0 => {
            format!("the change to {}", change(Change::from_bits(value)))
        }
        _ if value & BLOCK_VALUE != 0 => block(value),
        _ if value & PROBE_VALUE != 0 => "a write made after healing".to_owned(),
        _ => format!("write #{value}"),
    }
}

pub fn block(value: u32) -> String {
    if value == 0 { "nil".to_owned() } else { format!("block #{}", block_number(value)) }
}

pub fn replacement(value: Replacement) -> &'static str {
    match value {
        Replacement::Next => "the next value",
        Replacement::Previous => "the previous value",
        Replacement::Earlier => "an earlier value",
        Replacement::Empty => "an empty value",
        Replacement::Repeated => "a list with an element twice",
        Replacement::Largest => "the largest value",
        Replacement::Smallest => "the smallest value",
    }
}

pub fn read(id: u32) -> String {
    if id & PROBE_VALUE == 0 {
        format!("read #{id}")
    } else {
        "a read made after healing".to_owned()
    }
}

fn change(Change { voters, learners, removed, style }: Change) -> String {
    let parts = [
        ("make ", voters, " a voter"),
        ("make ", learners, " a learner"),
        ("remove ", removed, ""),
    ];
    let parts = parts
        .iter()
        .flat_map(|&(verb, set, role)| node_ids(set).map(move |id| format!("{verb}n{id}{role}")));
    match (voters | learners | removed, style) {
        (0, _) => "leave the joint configuration".to_owned(),
        (_, Change::JOINT) => list(parts) + " through a joint configuration",
        (_, Change::JOINT_UNTIL_TOLD) => list(parts) + " and stay in the joint configuration",
        _ => list(parts),
    }
}

pub fn stages(set: u8) -> String {
    let names = [
        (stage::OUTPUT, "collecting its output"),
        (stage::DISK, "writing to disk"),
        (stage::APPLY, "applying entries"),
    ];
    list(names.iter().filter(|(stage, _)| set & stage != 0).map(|&(_, name)| name))
}

fn passing(ticks: u32, node: u8) -> String {
    let time =
        if ticks == 1 { "One tick passes".to_owned() } else { format!("{ticks} ticks pass") };
    if node == 0 { format!("{time} on every node") } else { format!("{time} on n{node}") }
}

impl Describer<'_> {
    pub fn message_kind(&self, kind: u8) -> &str {
        self.manifest.messages.get(&kind).map_or("message", String::as_str)
    }

    /// `kinds` has a bit for each.
    pub fn message_kinds(&self, kinds: u32) -> String {
        let named = self.manifest.messages.iter().filter(|&(kind, _)| kinds & (1 << kind) != 0);
        list(named.map(|(_, name)| name))
    }

    /// Such as "the round of a vote".
    pub fn field(&self, number: u8) -> String {
        self.manifest.field(number).map_or("a field".to_owned(), |field| {
            format!("the {} of a {}", field.name, self.message_kind(field.message))
        })
    }

    /// The descriptions of the options that are on.
    pub fn options(&self, setup: Setup) -> Vec<&str> {
        let on = self.manifest.options.iter().filter(|&(&number, _)| setup.has(number));
        on.map(|(_, option)| option.description.as_str()).collect()
    }

    pub fn setup(&self, setup: Setup) -> String {
        let mut text = format!("Voters: {}.", nodes(setup.voters));
        let spare = setup.correct() & !setup.voters & !setup.learners;
        let sets =
            [("Learners", setup.learners), ("Not yet members", spare), ("Faulty", setup.faulty)];
        for (label, set) in sets.into_iter().filter(|&(_, set)| set != 0) {
            text += &format!(" {label}: {}.", nodes(set));
        }
        for twin in node_ids(setup.all_nodes()).filter(|&id| setup.identity(id) != id) {
            text += &format!(" n{twin} is a twin of n{}, with the same key.", setup.identity(twin));
        }
        let options = self.options(setup);
        if options.is_empty() { text } else { format!("{text} Options: {}.", list(options)) }
    }

    /// What a step does, without a full stop.
    pub fn step(&self, op: Op, setup: Setup) -> String {
        let message = |Pick { to, from, message_kind, .. }| {
            format!("{} from n{from} to n{to}", self.message_kind(message_kind))
        };
        match op {
            Op::Deliver(pick) => format!("The {} arrives", message(pick)),
            Op::Drop(pick) => format!("The {} is held back", message(pick)),
            Op::DeliverLate(pick) => format!("A held-back {} arrives late", message(pick)),
            Op::Duplicate(pick) => format!("An earlier {} arrives again", message(pick)),
            Op::Settle { hops: 0 } => "Messages flow until none is left".to_owned(),
            Op::Settle { hops: 1 } => "The messages in flight arrive".to_owned(),
            Op::Settle { hops } => format!("Messages flow for {hops} hops"),
            Op::Tick { node, ticks } => passing(ticks, node),
            Op::Elapse { node, ticks } => format!("{}, while messages flow", passing(ticks, node)),
            Op::Timeout { node } if setup.options & self.manifest.one_clock != 0 => {
                format!("{}, which is n{node}'s election timeout", passing(ELECTION_TICKS, 0))
            }
            Op::Timeout { node } => format!("An election timeout passes on n{node}"),
            Op::Cut { node, group, direction, message_kinds } => {
                let what = self.held_back(message_kinds);
                let route = route(node, group, direction, setup.all_nodes());
                format!("The network starts to hold back every {what} {route}")
            }
            Op::Heal => "The network heals".to_owned(),
            Op::Crash { node } => format!("n{node} crashes"),
            Op::CrashInWrite { node, write: 1, .. } => {
                format!("n{node} is set to crash in its next write to disk")
            }
            Op::CrashInWrite { node, write, .. } => {
                format!("n{node} is set to crash in the last of its next {write} writes to disk")
            }
            Op::Restart { node } => format!("n{node} restarts from its disk"),
            Op::Stall { node, stages: set } => format!("n{node} becomes slow at {}", stages(set)),
            Op::Resume { node, stages: set } => format!("n{node} catches up with {}", stages(set)),
            Op::Work { node, stages: set } => {
                format!("n{node} gets one step further with {}", stages(set))
            }
            Op::Write { node, request } => format!("A client sends write #{request} to n{node}"),
            Op::Read { node, request } => format!("A client sends read #{request} to n{node}"),
            Op::Change { node, change: it, .. } => format!("n{node} is asked to {}", change(it)),
            Op::Transfer { node, to } if node == to && !self.manifest.logs => {
                format!("n{node} is asked to move the leadership to a node of its choice")
            }
            Op::Transfer { node, to } => {
                format!("n{node} is asked to move the leadership to n{to}")
            }
            Op::Compact { node, keep } if self.manifest.logs => format!(
                "n{node} saves its state and compacts its log, keeping up to {keep} applied entries"
            ),
            Op::Compact { node, .. } => format!("n{node} is asked to take a snapshot"),
            Op::Unreachable { node, peer } => {
                format!("n{node} is told that n{peer} is unreachable")
            }
            Op::RequestSnapshot { node } => format!("n{node} asks its leader for a snapshot"),
            Op::ForgetLeader { node } => format!("n{node} is told to forget its leader"),
            Op::Recover { .. } if self.manifest.is_byzantine() => {
                "The network heals, every node runs, and time passes".to_owned()
            }
            Op::Recover { left_out, .. } => {
                format!(
                    "Every fault{} ends, time passes, and clients keep trying",
                    except(left_out)
                )
            }
            Op::Campaign { node } => format!("n{node} is told to campaign"),
            Op::RetryRead { node, request } => {
                format!("The client of {} sends it to n{node} again", read(request))
            }
            Op::Combine { node, count } => {
                format!("n{node} starts to gather {count} requests for one proposal")
            }
            Op::Round(round) => self.round(round, setup),
            Op::Mutate { node, to, message_kind, mutation } => {
                let span = if mutation.lasting { "From now on" } else { "For one round" };
                let to = match setup.all_nodes() & !to & !(1 << node) {
                    0 => "everyone".to_owned(),
                    _ => nodes(to & !(1 << node)),
                };
                format!("{span}, n{node} {}", self.mutation(message_kind, &to, mutation))
            }
            Op::Reset { node, peer } => {
                format!("The connection between n{node} and n{peer} breaks, and opens again")
            }
        }
    }

    fn held_back(&self, kinds: u32) -> String {
        if kinds == 0 { "message".to_owned() } else { self.message_kinds(kinds) }
    }

    fn round(&self, Round { leader, group, muted, message_kinds }: Round, setup: Setup) -> String {
        let split = (group != 0).then(|| route(0, group, Direction::Both, setup.all_nodes()));
        let muted = (muted != 0).then(|| format!("from {}", nodes(muted)));
        let mut text = "A round passes".to_owned();
        if let Some(routes) = split.into_iter().chain(muted).reduce(|a, b| format!("{a}, or {b}")) {
            text += &format!(", with every {} held back {routes}", self.held_back(message_kinds));
        }
        if leader != 0 {
            text += &format!(" (n{} leads from the next)", setup.identity(leader));
        }
        text
    }

    fn mutation(&self, kind: u8, to: &str, mutation: Mutation) -> String {
        let kind = self.message_kind(kind);
        let field = self.manifest.field(mutation.field);
        let action = match (field, mutation.value) {
            (None, Replacement::Earlier) => {
                format!("sends {to} an earlier {kind} for each new one")
            }
            (None, Replacement::Repeated) => format!("sends {to} each {kind} twice"),
            (None, _) => format!("withholds every {kind} from {to}"),
            (Some(field), value) => {
                let is_unsigned = !mutation.resigned && !field.signature;
                format!(
                    "changes the {} of each {kind} for {to} to {}{}",
                    field.name,
                    replacement(value),
                    if is_unsigned { ", under its old signature" } else { "" }
                )
            }
        };
        if mutation.beside_original { format!("{action}, after the original") } else { action }
    }
}

fn route(node: u8, group: u8, direction: Direction, all_nodes: u8) -> String {
    let cut_off = (group | 1 << node) & all_nodes;
    let (inside, outside) = (nodes(cut_off), nodes(all_nodes & !cut_off));
    match direction {
        Direction::Both => format!("between {inside} on one side and {outside} on the other"),
        Direction::Out => format!("from {inside} to {outside}"),
        Direction::In => format!("from {outside} to {inside}"),
        Direction::ToGroup => format!("from n{node} to {}", nodes(cut_off & !(1 << node))),
    }
}
