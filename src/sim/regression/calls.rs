//! An operation as a call to the cluster of a plain test, in Go or in Rust.

use anyhow::{Result, bail};

use super::source::camel_case;
use crate::domain::Language;
use crate::sim::manifest::Manifest;
use crate::sim::schedule::{Change, Direction, Op, Pick, Setup, node_ids, stage};

pub fn nodes(language: Language, set: u8) -> String {
    list(language, "uint64", node_ids(set).map(|id| id.to_string()))
}

pub fn texts<'a>(language: Language, texts: impl Iterator<Item = &'a str>) -> String {
    list(language, "string", texts.map(|text| format!("{text:?}")))
}

fn list(language: Language, go_type: &str, items: impl Iterator<Item = String>) -> String {
    match (language, items.collect::<Vec<String>>().join(", ")) {
        (Language::Go, items) if items.is_empty() => "nil".to_owned(),
        (Language::Go, items) => format!("[]{go_type}{{{items}}}"),
        (_, items) => format!("&[{items}]"),
    }
}

pub fn call(language: Language, manifest: &Manifest, setup: Setup, op: Op) -> Result<String> {
    let picked = |Pick { to, from, message_kind, nth }: Pick| {
        let kind = manifest.messages.get(&message_kind).map_or("", String::as_str);
        format!("{kind:?}, {from}, {to}, {nth}")
    };
    let staged = |node: u8, stages: u8| {
        let names = [(stage::OUTPUT, "output"), (stage::DISK, "disk"), (stage::APPLY, "apply")];
        let names = names.iter().filter(|(stage, _)| stages & stage != 0).map(|&(_, name)| name);
        format!("{node}, {:?}", names.collect::<Vec<&str>>().join(" "))
    };
    let (method, arguments) = match op {
        Op::Deliver(pick) => ("deliver", picked(pick)),
        Op::Drop(pick) => ("hold_back", picked(pick)),
        Op::DeliverLate(pick) => ("deliver_late", picked(pick)),
        Op::Duplicate(pick) => ("deliver_again", picked(pick)),
        Op::Settle { hops: 0 } => ("flow", String::new()),
        Op::Settle { hops } => ("flow_for", hops.to_string()),
        Op::Tick { node, ticks } => ("tick", format!("{node}, {ticks}")),
        Op::Elapse { node, ticks } => ("elapse", format!("{node}, {ticks}")),
        Op::Timeout { node } => ("time_out", node.to_string()),
        Op::Cut { node, group, direction, message_kinds } => {
            let inside = (group | 1 << node) & setup.all_nodes();
            let (method, from, to) = match (direction, setup.all_nodes() & !inside) {
                (Direction::Both, outside) => ("partition", inside, outside),
                (Direction::Out, outside) => ("cut", inside, outside),
                (Direction::In, outside) => ("cut", outside, inside),
                (Direction::ToGroup, _) => ("cut", 1 << node, group),
            };
            let kinds =
                manifest.messages.iter().filter(|&(kind, _)| message_kinds >> kind & 1 == 1);
            let kinds = texts(language, kinds.map(|(_, name)| name.as_str()));
            (method, format!("{}, {}, {kinds}", nodes(language, from), nodes(language, to)))
        }
        Op::Heal => ("heal", String::new()),
        Op::Crash { node } => ("crash", node.to_string()),
        Op::CrashInWrite { node, write, lands } => {
            ("crash_in_write", format!("{node}, {write}, {lands}"))
        }
        Op::Restart { node } => ("restart", node.to_string()),
        Op::Stall { node, stages } => ("slow_down", staged(node, stages)),
        Op::Resume { node, stages } => ("catch_up", staged(node, stages)),
        Op::Work { node, stages } => ("step_on", staged(node, stages)),
        Op::Write { node, request } => ("write", format!("{node}, {request}")),
        Op::Read { node, request } => ("read", format!("{node}, {request}")),
        Op::RetryRead { node, request } => ("retry_read", format!("{node}, {request}")),
        Op::Change { node, change, .. } => {
            ("change_members", format!("{node}, {}", changes(change)))
        }
        Op::Combine { node, count } => ("gather", format!("{node}, {count}")),
        Op::Transfer { node, to } => ("transfer_leader", format!("{node}, {to}")),
        Op::Compact { node, keep } => ("compact", format!("{node}, {keep}")),
        Op::Unreachable { node, peer } => ("report_unreachable", format!("{node}, {peer}")),
        Op::RequestSnapshot { node } => ("request_snapshot", node.to_string()),
        Op::ForgetLeader { node } => ("forget_leader", node.to_string()),
        Op::Campaign { node } => ("campaign", node.to_string()),
        Op::Recover { ticks, left_out, skips_reads } => {
            ("end_faults", format!("{ticks}, {}, {}", !skips_reads, nodes(language, left_out)))
        }
        Op::Round(_) | Op::Mutate { .. } | Op::Reset { .. } => {
            bail!("Raft has no step like {op:?}")
        }
    };
    Ok(match language {
        Language::Go => format!("c.{}({arguments})", camel_case(method)),
        _ => format!("c.{method}({arguments});"),
    })
}

/// In the notation of etcd raft's own tests, such as `"v2 r3", "auto"`.
fn changes(Change { voters, learners, removed, style }: Change) -> String {
    let sets = [('v', voters), ('l', learners), ('r', removed)];
    let each =
        sets.into_iter().flat_map(|(kind, set)| node_ids(set).map(move |id| format!("{kind}{id}")));
    let each: Vec<String> = each.collect();
    let transition = match style {
        0 if each.len() == 1 => "simple",
        Change::JOINT => "implicit",
        Change::JOINT_UNTIL_TOLD => "explicit",
        _ => "auto",
    };
    format!("{:?}, {transition:?}", each.join(" "))
}
