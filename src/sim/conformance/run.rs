//! Runs the experiments' schedules, and keeps their events.

use anyhow::Result;
use fastrand::Rng;

use crate::domain::Plan;
use crate::sim::adapter::connection::AdapterConnection;
use crate::sim::adapter::decoder::Decoder;
use crate::sim::adapter::event::Event;
use crate::sim::check::violation::Violation;
use crate::sim::judge::{Gather, Judge};
use crate::sim::schedule::Schedule;
use crate::sim::search::budget::Budget;
use crate::sim::search::corpus::ScheduleCorpus;
use crate::sim::search::draw::ScheduleSampler;
use crate::sim::search::guidance::Guidance;

pub struct Run {
    pub schedule: Schedule,
    pub violation: Option<Box<Violation>>,
    /// With their nodes, and without their texts.
    pub events: Vec<(u8, Event<'static>)>,
}

impl Run {
    pub fn has(&self, wanted: impl Fn(&Event) -> bool) -> bool {
        self.events.iter().any(|(_, event)| wanted(event))
    }
}

pub struct Runner<'a> {
    pub connection: &'a mut AdapterConnection,
    pub judge: &'a Judge,
    pub budget: Budget,
    rng: Rng,
}

impl<'a> Runner<'a> {
    pub fn new(connection: &'a mut AdapterConnection, judge: &'a Judge) -> Self {
        connection.is_searching = true;
        Self { connection, judge, budget: Budget::of(&judge.manifest), rng: Rng::with_seed(1) }
    }

    /// Such as a search begins with.
    pub fn draw(&mut self, count: u64) -> Vec<Schedule> {
        let (plan, corpus) = (&Plan::default(), &ScheduleCorpus::default());
        let sampler = ScheduleSampler {
            repertoire: self.judge.repertoire(),
            plan,
            guidance: Guidance::default(),
            corpus,
        };
        (0..count).map(|_| sampler.next(&mut self.rng).0).collect()
    }

    pub fn run(&mut self, schedules: &[Schedule]) -> Result<Vec<Run>> {
        let (judge, mut runs) = (self.judge, Vec::new());
        for batch in schedules.chunks(self.budget.batch() as usize) {
            runs.extend(self.connection.run(batch, |schedule, trace| {
                let violation = judge.check(schedule, trace, Gather::Nothing)?.violation;
                let (mut decoder, mut events) = (Decoder::new(trace, &judge.manifest), Vec::new());
                while let Some((id, event)) = decoder.next_event()? {
                    events.extend(without_text(event).map(|event| (id, event)));
                }
                Ok(Run { schedule: schedule.clone(), violation, events })
            })?);
        }
        Ok(runs)
    }

    /// With disks that lose everything at a crash, and any number of Byzantine nodes.
    pub fn run_with_planted_faults(&mut self, schedules: &[Schedule]) -> Result<Vec<Run>> {
        self.connection.has_planted_faults = true;
        let runs = self.run(schedules);
        self.connection.has_planted_faults = false;
        runs
    }
}

fn without_text(event: Event) -> Option<Event<'static>> {
    use Event::*;
    Some(match event {
        Step(op) => Step(op),
        Start(checkpoint) => Start(checkpoint),
        State(state) => State(state),
        Restore(checkpoint) => Restore(checkpoint),
        Decide { position, round, value } => Decide { position, round, value },
        Members { position, members } => Members { position, members },
        Send(message) => Send(message),
        Receive { number, message } => Receive { number, message },
        Invoke { request, is_read } => Invoke { request, is_read },
        Acknowledge { write, position } => Acknowledge { write, position },
        Answer { read, position } => Answer { read, position },
        Refuse { request, .. } => Refuse { request, reason: "" },
        Vote { slot, value } => Vote { slot, value },
        Lock { slot, value } => Lock { slot, value },
        Certify { slot, value, signers } => Certify { slot, value, signers },
        Append { position, round, value } => Append { position, round, value },
        Stored { position, round } => Stored { position, round },
        CrashInWrite { landed } => CrashInWrite { landed },
        Panic(_) => Panic(""),
        Stop => Stop,
        GiveUp => GiveUp,
        Tick | RecoveryTick | Mutate { .. } | Block { .. } | Turn | Note(..) | Violation | End => {
            return None;
        }
    })
}
