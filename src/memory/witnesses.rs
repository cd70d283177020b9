//! Which of a finding's witnesses are kept, and in what order.

use std::cmp::Reverse;

use crate::domain::{CheckStatus, Evidence, Finding, Witness};

pub(super) const MAX_FURTHER: usize = 8;

/// `earlier` with the witnesses of `incoming`. Among equals, the one seen first stays in front.
pub(super) fn combine(mut earlier: Finding, mut incoming: Finding) -> Finding {
    for evidence in std::iter::once(&mut incoming.evidence).chain(&mut incoming.further) {
        earlier.apply_objection_to(evidence);
    }
    for evidence in std::iter::once(&mut earlier.evidence).chain(&mut earlier.further) {
        incoming.apply_objection_to(evidence);
    }
    let mut all = vec![earlier.evidence];
    all.extend(earlier.further.into_iter().chain([incoming.evidence]).chain(incoming.further));
    all.sort_by_key(|Evidence { verdict, witness, .. }| {
        // In front stands the witness that was upheld, or else one that a review could confirm.
        let review = verdict.review().map(|review| review.status == CheckStatus::Passed);
        let promise = (
            verdict.obstacle_besides_review().is_none(),
            review.map_or(1, |upheld| 2 * u8::from(upheld)),
        );
        (Reverse((verdict.grade(), promise)), weakness(witness))
    });
    let mut kept: Vec<Evidence> = Vec::new();
    for evidence in all {
        if kept.len() <= MAX_FURTHER && !kept.iter().any(|other| same_witness(other, &evidence)) {
            kept.push(evidence);
        }
    }
    earlier.cause = earlier.cause.or(incoming.cause);
    earlier.further = kept.split_off(1);
    earlier.evidence = kept.remove(0);
    earlier
}

/// Orders schedules by their harm, then by how ordinary their conditions are known to be, then by
/// their steps. A test or an input stands on its own, so it goes before them.
fn weakness(witness: &Witness) -> [usize; 6] {
    let Witness::Schedule(schedule) = witness else { return [0; 6] };
    let [is_small, rarities, needs, sizes_missed] =
        schedule.conditions.as_ref().map_or([usize::MAX; 4], |it| {
            let sizes_missed = usize::MAX - it.voters.len();
            [(!it.has_ordinary_witness).into(), it.rarities(), it.needs.len(), sizes_missed]
        });
    let harm = (u8::MAX - schedule.harm).into();
    [harm, is_small, rarities, needs, sizes_missed, schedule.steps.len()]
}

fn same_witness(a: &Evidence, b: &Evidence) -> bool {
    a.revision.origin.content_id() == b.revision.origin.content_id()
        && match (&a.witness, &b.witness) {
            // Its conditions may have been measured again.
            (Witness::Schedule(a), Witness::Schedule(b)) => {
                (&a.wire, &a.steps) == (&b.wire, &b.steps)
            }
            (a, b) => a == b,
        }
}
