//! Describes nodes, entries, messages and operations in English.

use strum::IntoEnumIterator;

use crate::domain::LibraryOption;
use crate::sim::adapter::trace::{LogEntry, Membership, MessageKind, PROBE_VALUE};
use crate::sim::schedule::{Op, OpKind, Setup, direction, first_nodes, node_ids, stage};

pub fn list(items: impl IntoIterator<Item = impl Into<String>>) -> String {
    let items: Vec<String> = items.into_iter().map(Into::into).collect();
    match items.split_last() {
        None => "nobody".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
    }
}

pub fn nodes(set: u8) -> String {
    list(node_ids(set).map(|id| format!("n{id}")))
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

pub fn entry(entry: LogEntry) -> String {
    match entry.value {
        0 => format!("the empty entry of term {}", entry.term),
        value if entry.is_change() => format!("the change to {}", change(value)),
        value if value & PROBE_VALUE != 0 => "a write made after healing".to_owned(),
        value => format!("write #{value}"),
    }
}

pub fn read(id: u32) -> String {
    if id & PROBE_VALUE == 0 {
        format!("read #{id}")
    } else {
        "a read made after healing".to_owned()
    }
}

fn change(value: u32) -> String {
    let [add, demote, remove, style] = value.to_le_bytes();
    let parts =
        [("make ", add, " a voter"), ("make ", demote, " a learner"), ("remove ", remove, "")];
    let parts = parts
        .iter()
        .flat_map(|&(verb, set, role)| node_ids(set).map(move |id| format!("{verb}n{id}{role}")));
    match (add | demote | remove, style & 3) {
        (0, _) => "leave the joint configuration".to_owned(),
        (_, 2) => list(parts) + " through a joint configuration",
        (_, 3) => list(parts) + " and stay in the joint configuration",
        _ => list(parts),
    }
}

pub fn message_kind(kind: MessageKind) -> &'static str {
    match kind {
        MessageKind::VoteRequest => "vote request",
        MessageKind::Vote => "vote",
        MessageKind::VoteRefusal => "vote refusal",
        MessageKind::PreVoteRequest => "pre-vote request",
        MessageKind::PreVoteReply => "pre-vote reply",
        MessageKind::Append => "append",
        MessageKind::AppendAck => "append ack",
        MessageKind::AppendRefusal => "append refusal",
        MessageKind::Heartbeat => "heartbeat",
        MessageKind::HeartbeatReply => "heartbeat reply",
        MessageKind::Snapshot => "snapshot",
        MessageKind::Proposal => "forwarded proposal",
        MessageKind::ReadRequest => "read request",
        MessageKind::ReadReply => "read reply",
        MessageKind::TimeoutNow => "order to campaign",
        MessageKind::Other => "message",
    }
}

fn option(option: LibraryOption) -> &'static str {
    match option {
        LibraryOption::PreVote => "pre-vote",
        LibraryOption::CheckQuorum => "check-quorum",
        LibraryOption::AsyncWrites => "asynchronous storage writes",
        LibraryOption::BatchAppends => "batched appends",
        LibraryOption::LazyCommit => "no broadcast of the commit index",
        LibraryOption::SmallMessages => "one entry in each message",
        LibraryOption::NarrowWindow => "two appends in flight at most",
        LibraryOption::SmallApplies => "one committed entry at a time",
        LibraryOption::EarlyApply => "applying in parallel with storing",
        LibraryOption::SmallQuotas => "quotas of a few entries on what is sent or uncommitted",
    }
}

pub fn setup(setup: Setup) -> String {
    let mut text = format!("Voters: {}.", nodes(setup.voters));
    let spare = first_nodes(setup.nodes) & !setup.voters & !setup.learners;
    for (label, set) in [("Learners", setup.learners), ("Not yet members", spare)] {
        if set != 0 {
            text += &format!(" {label}: {}.", nodes(set));
        }
    }
    let options: Vec<_> = LibraryOption::iter().filter(|&o| setup.has(o)).map(option).collect();
    text + &format!(
        " Options: {}.",
        if options.is_empty() { "none".to_owned() } else { list(options) }
    )
}

fn stages(set: u8) -> String {
    let names = [
        (stage::READY, "collecting its output"),
        (stage::DISK, "writing to disk"),
        (stage::APPLY, "applying entries"),
    ];
    list(names.iter().filter(|(stage, _)| set & stage != 0).map(|&(_, name)| name))
}

fn cut(op: Op, all_nodes: u8) -> String {
    let group = (op.peer | 1 << op.node) & all_nodes;
    let (inside, outside) = (nodes(group), nodes(all_nodes & !group));
    let route = match op.sort {
        direction::BOTH => format!("between {inside} on one side and {outside} on the other"),
        direction::OUT => format!("from {inside} to {outside}"),
        direction::IN => format!("from {outside} to {inside}"),
        _ => format!("from n{} to {}", op.node, nodes(op.peer & all_nodes & !(1 << op.node))),
    };
    let kinds = (1..32).filter(|bit| op.n & (1 << bit) != 0).filter_map(MessageKind::from_repr);
    let what = if op.n == 0 { "message".to_owned() } else { list(kinds.map(message_kind)) };
    format!("The network starts to hold back every {what} {route}")
}

/// What a step does, without a full stop.
pub fn step(op: Op, setup: Setup) -> String {
    let Op { node, peer, n, .. } = op;
    let message = || {
        format!(
            "{} from n{peer} to n{node}",
            MessageKind::from_repr(op.sort).map_or("message", message_kind)
        )
    };
    let ticks = || if n == 1 { "One tick passes".to_owned() } else { format!("{n} ticks pass") };
    match op.kind {
        OpKind::Deliver => format!("The {} arrives", message()),
        OpKind::Drop => format!("The {} is held back", message()),
        OpKind::DeliverLate => format!("A held-back {} arrives late", message()),
        OpKind::Duplicate => format!("An earlier {} arrives again", message()),
        OpKind::Settle if n == 0 => "Messages flow until none is left".to_owned(),
        OpKind::Settle if n == 1 => "The messages in flight arrive".to_owned(),
        OpKind::Settle => format!("Messages flow for {n} hops"),
        OpKind::Tick if node == 0 => format!("{} on every node", ticks()),
        OpKind::Tick => format!("{} on n{node}", ticks()),
        OpKind::Timeout => format!("An election timeout passes on n{node}"),
        OpKind::Cut => cut(op, first_nodes(setup.nodes)),
        OpKind::Heal => "The network heals".to_owned(),
        OpKind::Crash => format!("n{node} crashes"),
        OpKind::Restart => format!("n{node} restarts from its disk"),
        OpKind::Stall => format!("n{node} becomes slow at {}", stages(op.sort)),
        OpKind::Resume => format!("n{node} catches up with {}", stages(op.sort)),
        OpKind::Work => format!("n{node} gets one step further with {}", stages(op.sort)),
        OpKind::Write => format!("A client sends write #{n} to n{node}"),
        OpKind::Read => format!("A client sends read #{n} to n{node}"),
        OpKind::Change => format!("n{node} is asked to {}", change(n)),
        OpKind::Transfer => format!("n{node} is asked to move the leadership to n{peer}"),
        OpKind::Compact => format!(
            "n{node} saves its state and compacts its log, keeping up to {n} applied entries"
        ),
        OpKind::Unreachable => format!("n{node} is told that n{peer} is unreachable"),
        OpKind::RequestSnapshot => format!("n{node} asks its leader for a snapshot"),
        OpKind::ForgetLeader => format!("n{node} is told to forget its leader"),
        OpKind::Recover => "Every fault ends, time passes, and clients keep trying".to_owned(),
    }
}
