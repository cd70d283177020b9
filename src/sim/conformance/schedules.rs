//! The experiments' own schedules: plain ones, which any correct library survives.

use crate::sim::judge::Judge;
use crate::sim::schedule::generator::RECOVERY_TICKS;
use crate::sim::schedule::select::{ANY, NEWEST_LEADER};
use crate::sim::schedule::{
    Direction, ELECTION_TICKS, Op, OpKind, Round, Schedule, Setup, first_nodes,
};

pub const WRITES: usize = 3;
const RECOVER: Op = Op::Recover { ticks: RECOVERY_TICKS, left_out: 0, skips_reads: false };

pub struct PlainSchedules<'a>(pub &'a Judge);

fn passing(ticks: u32) -> Vec<Op> {
    [
        vec![Op::SETTLE_FULLY],
        [Op::Tick { node: ANY, ticks: 1 }, Op::SETTLE_FULLY].repeat(ticks as usize),
    ]
    .concat()
}

fn cut_off(node: u8, group: u8) -> Op {
    Op::Cut { node, group, direction: Direction::Both, message_kinds: 0 }
}

fn write_at(node: u8) -> Vec<Op> {
    [vec![Op::write(node)], passing(ELECTION_TICKS)].concat()
}

impl PlainSchedules<'_> {
    fn is_byzantine(&self) -> bool {
        self.0.manifest.is_byzantine()
    }

    /// With the options of an ordinary deployment.
    fn schedule(&self, nodes: u8, parts: &[&[Op]]) -> Schedule {
        let options = self.0.manifest.usual | self.0.manifest.always_on;
        let setup =
            Setup { nodes, voters: first_nodes(nodes), options, seed: 1, ..Setup::default() };
        Schedule { setup: self.0.repertoire().fitted(setup), ops: parts.concat() }
    }

    /// Gets a cluster going, with n1 as its leader if it has one.
    fn open(&self) -> Vec<Op> {
        match self.is_byzantine() {
            true => vec![Op::Round(Round { leader: 1, ..Round::default() }); 10],
            false => [vec![Op::Timeout { node: 1 }], passing(4 * ELECTION_TICKS)].concat(),
        }
    }

    /// `WRITES` writes, and a read.
    fn requests(&self) -> Vec<Op> {
        let contact = if self.0.manifest.leader_state().is_some() { NEWEST_LEADER } else { 1 };
        match self.is_byzantine() {
            true => Vec::new(),
            false => {
                [write_at(contact).repeat(WRITES), vec![Op::read(contact)], passing(ELECTION_TICKS)]
                    .concat()
            }
        }
    }

    fn restart(&self, nodes: &[u8]) -> Vec<Op> {
        let crashes: Vec<Op> = match self.0.manifest.offers(OpKind::Crash) {
            true => nodes.iter().map(|&node| Op::Crash { node }).collect(),
            // n1 goes last, since the others write what it sends them.
            false => nodes
                .chunk_by(|&a, _| a != 1)
                .rev()
                .flat_map(|it| self.crash_in_writes(it))
                .collect(),
        };
        [crashes, nodes.iter().map(|&node| Op::Restart { node }).collect()].concat()
    }

    /// Makes each node crash in its next write, and gives it reasons to write.
    fn crash_in_writes(&self, nodes: &[u8]) -> Vec<Op> {
        let crashes = nodes.iter().map(|&node| Op::CrashInWrite { node, write: 1, lands: false });
        let write = (!self.is_byzantine()).then(|| Op::write(1));
        let timeouts = nodes.iter().flat_map(|&node| [Op::Timeout { node }, Op::SETTLE_FULLY]);
        crashes.chain(write).chain(passing(1)).chain(timeouts).collect()
    }

    pub fn without_faults(&self) -> Vec<Schedule> {
        let sizes = if self.is_byzantine() { [4, 5] } else { [3, 5] };
        sizes
            .map(|nodes| self.schedule(nodes, &[&self.open(), &self.requests(), &[RECOVER]]))
            .to_vec()
    }

    /// No part of the cluster is a quorum from the first cut on, and each node gets a write.
    pub fn without_quorum(&self) -> Schedule {
        if self.is_byzantine() {
            return self.schedule(4, &[&[cut_off(1, 1 << 2)], &passing(10 * ELECTION_TICKS)]);
        }
        let writes: Vec<Op> = (1..=5)
            .flat_map(|node| [write_at(node), vec![Op::Timeout { node }], write_at(node)].concat())
            .collect();
        self.schedule(5, &[&self.open(), &[cut_off(1, 1 << 2), cut_off(3, 1 << 4)], &writes])
    }

    /// Two of four voters have twins, so each side of a partition has a quorum.
    pub fn with_too_many_twins(&self) -> Schedule {
        let mut schedule = self.schedule(
            4,
            &[&[cut_off(3, first_nodes(2))], &self.open(), &passing(20 * ELECTION_TICKS)],
        );
        (schedule.setup.nodes, schedule.setup.faulty) = (6, first_nodes(2));
        schedule
    }

    pub fn restarting_all(&self) -> Schedule {
        let nodes = if self.is_byzantine() { 4 } else { 3 };
        let all = Vec::from_iter(1..=nodes);
        self.schedule(nodes, &[&self.open(), &self.requests(), &self.restart(&all), &[RECOVER]])
    }

    /// Each needs n2 to remember what it has told n1, its only partner in a quorum.
    pub fn restarting_one(&self) -> Vec<Schedule> {
        if self.is_byzantine() {
            return Vec::new();
        }
        let apart = |node: u8, other: u8| Op::Cut {
            node,
            group: 1 << other,
            direction: Direction::ToGroup,
            message_kinds: 0,
        };
        let after_its_vote = (1..=4).map(|hops| {
            let first = [
                cut_off(3, 0),
                Op::Timeout { node: 1 },
                Op::Settle { hops },
                Op::Heal,
                cut_off(1, 0),
            ];
            let second =
                [Op::Timeout { node: 3 }, Op::SETTLE_FULLY, Op::Heal, apart(1, 3), apart(3, 1)];
            let writes = [Op::write(1), Op::SETTLE_FULLY, Op::write(3)];
            self.schedule(
                3,
                &[&first, &self.restart(&[2]), &second, &writes, &passing(2), &[RECOVER]],
            )
        });
        let in_a_write =
            (1..=3).filter(|_| self.0.manifest.offers(OpKind::CrashInWrite)).map(|write| {
                let faults = [cut_off(3, 0), Op::CrashInWrite { node: 2, write, lands: false }];
                let takeover = [
                    Op::Heal,
                    cut_off(1, 0),
                    Op::Timeout { node: 3 },
                    Op::SETTLE_FULLY,
                    Op::Timeout { node: 2 },
                ];
                let later = [passing(4 * ELECTION_TICKS), write_at(2), write_at(3)].concat();
                self.schedule(
                    3,
                    &[
                        &self.open(),
                        &faults,
                        &write_at(1),
                        &self.restart(&[2]),
                        &takeover,
                        &later,
                        &[RECOVER],
                    ],
                )
            });
        after_its_vote.chain(in_a_write).collect()
    }
}
