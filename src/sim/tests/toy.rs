//! A toy protocol that runs on the Rust SDK in this process: a fixed primary copies its log to the
//! others, and decides what a majority has stored.

use std::io::{BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use agora_sdk::{Label, Manifest, Node, Operation, Replica, Request, State};

use crate::sim::adapter::connection::{AdapterConnection, AdapterProcess, Launcher, WaitTimer};

pub const SOUND: u8 = 0;
pub const FORGETS_ITS_LOG: u8 = 1;
pub const READS_TOO_SOON: u8 = 2;
/// A backup that restarts never takes the log again.
pub const DEAF_AFTER_RESTART: u8 = 3;
/// It decides a value of its own now and then, whatever the schedule.
pub const ERRATIC: u8 = 4;
const PRIMARY: u8 = 1;

#[derive(Clone)]
pub enum Body {
    Log { log: Vec<u32>, commit: usize },
    Stored(usize),
}

#[derive(Default)]
pub struct Toy<const BUG: u8> {
    log: Vec<u32>,
    decided: usize,
    stored: [usize; 8],
    /// Each with the length of the log when it came.
    reads: Vec<(u32, usize)>,
    is_deaf: bool,
}

impl<const BUG: u8> Toy<BUG> {
    fn store(&mut self, node: &mut Node<Self>) {
        if BUG != FORGETS_ITS_LOG {
            node.write(|disk| disk.clone_from(&self.log));
        }
    }

    fn decide(&mut self, node: &mut Node<Self>, through: usize) {
        while self.decided < through.min(self.log.len()) {
            let value = self.log[self.decided];
            self.decided += 1;
            node.decide(self.decided as u64, 0, value);
            node.acknowledge(value, self.decided as u64);
        }
        let is_ready = |&mut (_, length): &mut _| BUG == READS_TOO_SOON || length <= self.decided;
        for (read, _) in self.reads.extract_if(.., is_ready) {
            node.answer(read, self.decided as u64);
        }
    }

    fn lead(&mut self, node: &mut Node<Self>, broadcast: bool) {
        self.stored[PRIMARY as usize] = self.log.len();
        let mut stored = self.stored[1..=node.setup.nodes as usize].to_vec();
        stored.sort_unstable();
        self.decide(node, stored[(stored.len() - 1) / 2]);
        for to in (2..=node.setup.nodes).filter(|_| broadcast) {
            let body = Body::Log { log: self.log.clone(), commit: self.decided };
            node.send(Label { to, kind: 1, ..Label::default() }, body);
        }
    }
}

impl<const BUG: u8> Replica for Toy<BUG> {
    type Body = Body;
    type Disk = Vec<u32>;
    const LIBRARY: &'static str = "toy";

    fn manifest() -> Manifest {
        use Operation::*;
        Manifest {
            messages: vec![(1, "log"), (2, "receipt")],
            states: vec![(0, "backup"), (1, "leader")],
            options: vec![(0, "idle", "an option that changes nothing")],
            operations: vec![Duplicate, Crash, CrashInWrite, Elapse, Read],
            leader_reads: true,
            speed: 100,
            ..Manifest::default()
        }
    }

    fn start(node: &mut Node<Self>) -> Self {
        node.enter(State { name: (node.id == PRIMARY).into(), ..State::default() });
        let log = node.disk().clone();
        Self { is_deaf: BUG == DEAF_AFTER_RESTART && !log.is_empty(), log, ..Self::default() }
    }

    fn receive(&mut self, node: &mut Node<Self>, from: u8, body: Body) {
        match body {
            Body::Log { .. } if self.is_deaf => {}
            Body::Log { log, commit } => {
                if log.len() > self.log.len() {
                    self.log = log;
                    self.store(node);
                }
                self.decide(node, commit);
                node.send(
                    Label { to: from, kind: 2, ..Label::default() },
                    Body::Stored(self.log.len()),
                );
            }
            Body::Stored(length) => {
                self.stored[from as usize] = length.max(self.stored[from as usize]);
                self.lead(node, false);
            }
        }
    }

    fn tick(&mut self, node: &mut Node<Self>, _: bool) {
        if node.id == PRIMARY {
            self.lead(node, true);
        }
    }

    fn submit(&mut self, node: &mut Node<Self>, request: Request) {
        static WRITES: AtomicU32 = AtomicU32::new(0);
        match request {
            Request::Write(number) | Request::Read(number) if node.id != PRIMARY => {
                return node.refuse(number, "not the primary");
            }
            Request::Write(value) => {
                let errs = BUG == ERRATIC && WRITES.fetch_add(1, Ordering::Relaxed) == 40;
                self.log.push(if errs { 999 } else { value });
                self.store(node);
            }
            Request::Read(read) => self.reads.push((read, self.log.len())),
            _ => {}
        }
        self.lead(node, true);
    }
}

impl<const BUG: u8> Launcher for Toy<BUG> {
    fn launch(&self) -> anyhow::Result<AdapterProcess> {
        let ((their_input, input), (output, their_output)) = (std::io::pipe()?, std::io::pipe()?);
        std::thread::spawn(|| agora_sdk::converse::<Self>(their_input, their_output));
        let output: Box<dyn Read + Send> = Box::new(output);
        Ok(AdapterProcess {
            input: Box::new(input),
            output: BufReader::new(output),
            end: Box::new(String::new),
        })
    }

    fn package(&self) -> &str {
        "toy"
    }
}

pub fn connect<const BUG: u8>(count: usize) -> Vec<AdapterConnection> {
    let open = |_| AdapterConnection::open(Arc::new(Toy::<BUG>::default()), WaitTimer::default());
    (0..count).map(open).collect::<anyhow::Result<_>>().unwrap()
}
