//! Which of the checks in `adapters/regression/` stand for an invariant.

use super::Case;
use crate::domain::Invariant::*;
use crate::sim::schedule::Op;

/// Their names in snake case. A panic needs none.
pub fn names(case: &Case) -> Vec<String> {
    let (has_logs, is_byzantine) = (case.manifest.logs, case.manifest.is_byzantine());
    let ends_in_recovery = matches!(case.schedule.ops.last(), Some(Op::Recover { .. }));
    let names: &[&str] = match case.invariant {
        NoPanic | NoEndlessLoop => &[],
        Agreement if is_byzantine => &["decisions", "chain"],
        Agreement | Durability => &["decisions"],
        Validity => &["decisions_were_proposed"],
        Linearizability => &["replies"],
        NoEquivocation => &["one_vote_in_a_round"],
        ProgressAfterHealing if ends_in_recovery => &["progress"],
        ProgressAfterHealing => &["requests_end"],
        CertificateRules => &["certificates"],
        LockingRules => &["locks"],
        OneLeaderPerTerm => &["one_leader_per_term"],
        LogMatching if has_logs => &["logs_match", "acknowledgements"],
        LogMatching => &["only_leaders_append"],
        LeaderCompleteness => &["leaders_hold_committed_entries"],
        OneValuePerIndex => &["one_value_per_index"],
        AcknowledgedWritesSurvive if case.is_latent => &["acknowledged_entries_are_kept"],
        AcknowledgedWritesSurvive => &["applied_entries_survive"],
        ReadsAreNotStale if case.is_latent => &["reads_are_confirmed"],
        ReadsAreNotStale => &["reads_are_not_stale"],
        LeaderStepsDown => &["lease"],
        ElectionRules if has_logs => &[
            "terms",
            "votes_are_kept",
            "votes_go_to_newer_logs",
            "only_voters_campaign",
            "leaders_have_a_quorum",
        ],
        ElectionRules => &["terms", "only_voters_campaign", "leaders_have_a_quorum"],
        CommitRules => &["commits"],
        MembershipRules => &["changes_of_members"],
    };
    names.iter().map(|name| format!("check_{name}")).collect()
}
