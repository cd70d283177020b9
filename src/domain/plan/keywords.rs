//! Derives a plan from the keywords in a text. For example, "snapshot" favours log compaction.

use std::collections::BTreeSet;

use super::{Action, LibraryOption, Plan, Weight};
use crate::domain::{Fault, Scenario};

const ACTION_KEYWORDS: &[(&str, &[Action])] = &[
    ("read", &[Action::Read, Action::DeposeLeader]),
    ("linearizab", &[Action::Read]),
    ("propos", &[Action::Write]),
    ("commit", &[Action::Write]),
    ("elect", &[Action::Election]),
    ("vote", &[Action::Election]),
    ("campaign", &[Action::Election, Action::Campaign]),
    ("retr", &[Action::RetryRead]),
    ("heartbeat", &[Action::Tick]),
    ("conf", &[Action::ChangeMembers]),
    ("member", &[Action::ChangeMembers]),
    ("learner", &[Action::ChangeMembers]),
    ("joint", &[Action::ChangeMembers, Action::LeaveJoint]),
    ("transfer", &[Action::TransferLeader]),
    ("snapshot", &[Action::Compact, Action::RequestSnapshot, Action::StrandFollower]),
    ("compact", &[Action::Compact]),
    ("partition", &[Action::Partition, Action::Heal]),
    ("duplicat", &[Action::Duplicate]),
    ("crash", &[Action::CrashAndRestart]),
    ("restart", &[Action::CrashAndRestart]),
    ("unreachable", &[Action::ReportUnreachable]),
    ("equivocat", &[Action::Equivocate]),
    ("twin", &[Action::Equivocate]),
    ("fork", &[Action::Equivocate, Action::RepeatRounds]),
    ("mutat", &[Action::MutateMessage]),
    ("malformed", &[Action::MutateMessage]),
    ("replay", &[Action::ReplayMessage]),
    ("signature", &[Action::ForgeSignature]),
    ("withh", &[Action::SendSelectively]),
];

const OPTION_KEYWORDS: &[(&str, LibraryOption)] = &[
    ("prevote", LibraryOption::PreVote),
    ("checkquorum", LibraryOption::CheckQuorum),
    ("async", LibraryOption::AsyncWrites),
    ("batch", LibraryOption::BatchAppends),
    ("inflight", LibraryOption::NarrowWindow),
    ("quota", LibraryOption::SmallQuotas),
    ("leaseread", LibraryOption::LeaseReads),
    ("leasebased", LibraryOption::LeaseReads),
    ("bootstrap", LibraryOption::Bootstrap),
    ("groupcommit", LibraryOption::GroupCommit),
    ("priorit", LibraryOption::Priorities),
    ("fasthotstuff", LibraryOption::FastRules),
    ("simplehotstuff", LibraryOption::SimpleRules),
    ("extension", LibraryOption::VoteExtensions),
    ("blockpart", LibraryOption::SeveralParts),
];

/// Words that start like one of `ACTION_KEYWORDS`, and mean something else: "ready" is no read.
const IGNORED_WORDS: &[&str] = &["ready", "conflict", "confirm"];

impl Plan {
    pub(super) fn from_scenario_text(scenario: &Scenario) -> Self {
        let parts = [&scenario.component, &scenario.hypothesis, &scenario.expected];
        let parts = parts.into_iter().chain(&scenario.preconditions).chain(&scenario.steps);
        Self::from_keywords(&parts.cloned().collect::<Vec<_>>().join(" "), &scenario.faults)
    }

    /// The plan that the keywords in `text` suggest, such as the value of `--focus`.
    pub fn from_text(text: &str) -> Self {
        Self::from_keywords(text, &[])
    }

    fn from_keywords(text: &str, faults: &[Fault]) -> Self {
        let text = text.to_lowercase();
        let words: Vec<&str> = (text.split(|c: char| !c.is_alphabetic()))
            .map(|word| word.trim_start_matches("msg"))
            .filter(|word| !word.is_empty())
            .filter(|word| !IGNORED_WORDS.iter().any(|ignored| word.starts_with(ignored)))
            .collect();
        let named =
            ACTION_KEYWORDS.iter().filter(|(stem, _)| words.iter().any(|w| w.starts_with(stem)));
        let injected = faults.iter().flat_map(|&fault| actions_for(fault));
        let actions: BTreeSet<Action> =
            named.flat_map(|(_, actions)| *actions).chain(injected).copied().collect();
        // "Lease reads" names an option, and "release reads" none.
        let is_named = |keyword: &str| {
            words.iter().any(|word| word.contains(keyword))
                || words.windows(2).any(|pair| pair.concat().starts_with(keyword))
        };
        let focus = OPTION_KEYWORDS.iter().filter(|(keyword, _)| is_named(keyword));
        Self {
            weights: actions.into_iter().map(|action| Weight { action, weight: 5.0 }).collect(),
            prefix: Vec::new(),
            focus: focus.map(|&(_, option)| option).collect(),
        }
    }
}

fn actions_for(fault: Fault) -> &'static [Action] {
    match fault {
        Fault::NodeCrash => &[Action::Crash, Action::Restart],
        Fault::NodeRestart => &[Action::CrashAndRestart],
        Fault::NetworkPartition => &[Action::Partition, Action::DeposeLeader, Action::Heal],
        Fault::NetworkDelay => &[Action::Drop, Action::DeliverLate],
        Fault::MessageDrop => &[Action::Drop],
        Fault::MessageReorder => &[Action::Reorder],
        Fault::MessageDuplicate => &[Action::Duplicate],
        Fault::DiskFailure => &[
            Action::LoseUnsyncedWrites,
            Action::RepeatAfterCrash,
            Action::StallNode,
            Action::ResumeNode,
        ],
        Fault::ByzantineMessage => &[Action::MutateMessage, Action::ReplayMessage],
        Fault::Equivocation => &[Action::Equivocate, Action::RepeatRounds],
        Fault::InvalidSignature => &[Action::ForgeSignature],
        Fault::SelectiveSend => &[Action::SendSelectively],
    }
}
