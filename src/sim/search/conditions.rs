//! Measures what a failure needs by trying without each of its circumstances, and looks for a
//! witness on an ordinary cluster.

use std::collections::BTreeSet;

use anyhow::Result;

use super::shrink::{FailingSchedule, Shrinker, Shrunk};
use crate::domain::{Action, Conditions, Harm, Need, ORDINARY_VOTERS, text};
use crate::sim::check::violation::Violation;
use crate::sim::judge::Judge;
use crate::sim::schedule::Schedule;
use crate::sim::schedule::confinement::{Confinement, actions_of};

/// A larger cluster, or one with the usual options, is further from the witness than a missing
/// option is.
const TRIES_FOR_A_CLUSTER: u64 = 3;
const LARGE_CLUSTER: u8 = 5;

/// The actions that a failure may be said to need, in words, and whether they are rare. Requests, and
/// the faults of a network that can stand in for each other, are in every deployment.
const ACTIONS: [(Action, &str, bool); 14] = [
    (Action::Crash, "a crash", false),
    (Action::StallNode, "a slow node", false),
    (Action::DeliverLate, "a late message", false),
    (Action::Duplicate, "a duplicated message", true),
    (Action::ChangeMembers, "a change of members", false),
    (Action::TransferLeader, "a transfer of leadership", false),
    (Action::Compact, "a compacted log", false),
    (Action::RequestSnapshot, "a follower that asks for a snapshot", true),
    (Action::ForgetLeader, "a node that is told to forget its leader", true),
    (Action::ReportUnreachable, "a report that a node is unreachable", false),
    (Action::Campaign, "a node that is told to campaign", false),
    (Action::RetryRead, "a retried read", false),
    (Action::CombineProposals, "a proposal of several entries", true),
    (Action::MutateMessage, "a faulty node that lies", false),
];

/// A bit for each option that is on, and above those one for each action that is taken.
fn circumstances(Schedule { setup, ops }: &Schedule) -> u128 {
    let actions = ops.iter().flat_map(|&op| actions_of(op));
    actions.fold(setup.options.into(), |bits, action| bits | 1 << (32 + action as u32))
}

/// The hits of one failure that differ from all before them in what may be a condition.
#[derive(Default)]
pub struct Samples {
    schedules: Vec<Schedule>,
    /// The circumstances that all of them have.
    shared: Option<u128>,
    /// For each: its fewest voters, whether it has the usual options, and its harm.
    kinds: BTreeSet<(u8, bool, Harm)>,
    /// Whether one has been added since the conditions were last measured.
    pub has_unmeasured: bool,
}

impl Samples {
    pub fn offer(&mut self, FailingSchedule { schedule, violation }: &FailingSchedule, usual: u32) {
        let shared = Some(circumstances(schedule) & self.shared.unwrap_or(u128::MAX));
        let has_usual = schedule.setup.options & usual == usual;
        if self.kinds.insert((violation.fewest_voters, has_usual, violation.harm))
            || shared != self.shared
        {
            self.schedules.push(schedule.clone());
            (self.shared, self.has_unmeasured) = (shared, true);
        }
    }
}

pub struct ConditionSearch<'a, 'b> {
    pub shrinker: &'a mut Shrinker<'b>,
    pub samples: &'a Samples,
    /// How many variations are tried for one condition.
    pub tries: u64,
}

impl ConditionSearch<'_, '_> {
    /// The best witness, and the conditions. Only the witness keeps to the profile.
    pub fn run(&mut self, witness: FailingSchedule) -> Result<(FailingSchedule, Conditions)> {
        let witness = self.on_an_ordinary_cluster(&witness)?.unwrap_or(witness);
        let (manifest, free) = (&*self.shrinker.judge.manifest, Confinement::default());
        let (setup, fewest) = (witness.schedule.setup, witness.violation.fewest_voters);
        let options = manifest.options.iter().filter(|&(&number, _)| setup.has(number));
        let options = options.map(|(&number, option)| {
            let is_rare = manifest.usual >> number & 1 == 0;
            (free.without_option(number), &*option.name, &*option.description, is_rare)
        });
        let taken = circumstances(&witness.schedule) >> 32;
        let actions = ACTIONS.into_iter().filter(|(action, ..)| taken >> *action as u32 & 1 == 1);
        let actions = actions.map(|(action, words, is_rare)| {
            (free.without_action(action), action.into(), words, is_rare)
        });
        let mut needs = Vec::new();
        for (without, name, words, is_rare) in options.chain(actions) {
            if self.reproduce(&witness, without, 1, &|_| true)?.is_none() {
                needs.push(Need { name: name.to_owned(), words: words.to_owned(), is_rare });
            }
        }

        let mut voters = BTreeSet::from([fewest]);
        for size in
            [ORDINARY_VOTERS, LARGE_CLUSTER].into_iter().filter(|_| !manifest.is_byzantine())
        {
            let (large, fits) =
                (free.with_voters_from(size), |it: &Violation| it.fewest_voters == size);
            let found = self.reproduce(&witness, large, TRIES_FOR_A_CLUSTER, &fits)?;
            voters.extend(found.map(|_| size));
        }

        let usual =
            manifest.options.iter().filter(|&(number, _)| manifest.usual >> number & 1 == 1);
        let usual = text::list(usual.map(|(_, option)| &option.description));
        let mut usual_options = None;
        if setup.options & manifest.usual != manifest.usual {
            let with_usual = free.with_options(manifest.usual, manifest);
            let found = self.reproduce(&witness, with_usual, TRIES_FOR_A_CLUSTER, &|_| true)?;
            usual_options = Some((usual, found.is_some()));
        }
        let has_ordinary_witness = fewest >= ORDINARY_VOTERS;
        Ok((witness, Conditions { needs, voters, has_ordinary_witness, usual_options }))
    }

    /// Shrinking goes down to the smallest cluster, which few people run.
    fn on_an_ordinary_cluster(
        &mut self,
        small: &FailingSchedule,
    ) -> Result<Option<FailingSchedule>> {
        let ordinary = self.shrinker.judge.confinement().with_voters_from(ORDINARY_VOTERS);
        let is_as_bad = |it: &Violation| {
            it.harm >= small.violation.harm && it.identity() == small.violation.identity()
        };
        if small.violation.fewest_voters >= ORDINARY_VOTERS {
            return Ok(None);
        }
        let Some(found) = self.reproduce(small, ordinary, TRIES_FOR_A_CLUSTER, &is_as_bad)? else {
            return Ok(None);
        };
        let judge = &self.shrinker.judge.under(ordinary);
        Ok(match self.judged_by(judge).shrink(&found)? {
            Shrunk::Witness(witness) => Some(witness).filter(|it| is_as_bad(&it.violation)),
            Shrunk::OnlySlow | Shrunk::Unrepeated => None,
        })
    }

    /// The same failure under `confinement`, with some harm if the witness does any.
    fn reproduce(
        &mut self,
        witness: &FailingSchedule,
        confinement: Confinement,
        effort: u64,
        fits: &dyn Fn(&Violation) -> bool,
    ) -> Result<Option<FailingSchedule>> {
        let (identity, harm) =
            (witness.violation.identity(), witness.violation.harm.min(Harm::Outage));
        let wanted = |it: &Violation| it.identity() == identity && it.harm >= harm && fits(it);
        let (judge, tries) = (&self.shrinker.judge.under(confinement), effort * self.tries);
        let mut samples = self.samples.schedules.clone();
        samples.retain(|sample| judge.admits(sample));
        let mut shrinker = self.judged_by(judge);
        match shrinker.search_near(&samples, 0, &wanted)? {
            None => shrinker.search_near(std::slice::from_ref(&witness.schedule), tries, &wanted),
            found => Ok(found),
        }
    }

    fn judged_by<'j>(&'j mut self, judge: &'j Judge) -> Shrinker<'j> {
        Shrinker { connections: self.shrinker.connections, judge, stopped: self.shrinker.stopped }
    }
}
