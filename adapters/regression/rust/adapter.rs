//! Runs a schedule through this package's adapter, and records the events of its trace.

/// One schedule. A set of nodes has the bit of each one's id.
#[derive(Default)]
struct Run {
    history: History,
    /// The number of nodes, and the sets of the voters and of the learners.
    cluster: [u8; 3],
    options: u32,
    seed: u32,
    /// The manifest's names, by their numbers.
    states: &'static [&'static str],
    messages: &'static [&'static str],
    lease_ticks: u64,
    steps: Vec<u8>,
}

impl Run {
    /// Adds an operation, in the five numbers that the SDK reads.
    fn step(&mut self, kind: u8, node: u8, peer: u8, sort: u8, n: u32) {
        self.steps.extend([[kind, node, peer, sort], n.to_le_bytes()].concat());
    }

    fn finish(mut self) {
        use std::process::{Command, Stdio};
        let [nodes, voters, learners] = self.cluster;
        let (length, cluster) =
            (self.steps.len() as u32, u32::from_le_bytes([nodes, voters, learners, 0]));
        let header = [16 + length, 0, 0, cluster, self.options, self.seed, length / 8];
        let input = [header.map(u32::to_le_bytes).concat(), self.steps.clone()].concat();
        let mut adapter = Command::new(env!("CARGO_BIN_EXE_agora-adapter"));
        let mut adapter = adapter.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        std::io::Write::write_all(&mut adapter.stdin.take().unwrap(), &input).unwrap();
        let output = adapter.wait_with_output().unwrap();
        assert!(output.status.success(), "the adapter failed");
        self.follow(&output.stdout.splitn(3, |&byte| byte == b'\n').last().unwrap()[4..]);
        self.history.record(Event::of("end"));
    }

    fn follow(&mut self, mut trace: &[u8]) {
        const KINDS: &str =
            ",step,start,state,append,snapshot,store,apply,members,send,receive,read,answer,panic,\
                             write,acknowledge,refuse,vote,crash,tick,,give up,,,,,,crash";
        const CRASH: u64 = 10;
        const RECOVER: u64 = 23;
        let ids = |set: u64| (1..8).filter(|id| set & (1 << id) != 0).collect();
        let mut is_recovering = false;
        while let Some((record, rest)) = trace.split_first_chunk::<16>() {
            let [a, b, c] = [4, 8, 12]
                .map(|at| u64::from(u32::from_le_bytes(*record[at..].first_chunk().unwrap())));
            let [kind, node, peer, sort] = [0, 1, 2, 3].map(|at| usize::from(record[at]));
            let kind = KINDS.split(',').nth(kind).unwrap_or_default();
            let text;
            (text, trace) =
                rest.split_at(if matches!(kind, "panic" | "refuse") { a as usize } else { 0 });
            let mut e = Event {
                node: node as u64,
                peer: peer as u64,
                index: a,
                term: b,
                value: c,
                ..Event::of(kind)
            };
            match kind {
                "step" => {
                    if std::mem::replace(&mut is_recovering, b == RECOVER) {
                        self.history.record(Event::of("recovered"));
                    }
                    e.kind = if b == CRASH { "crash" } else { kind };
                }
                "start" | "snapshot" | "members" => (e.voters, e.outgoing) = (ids(c), ids(c >> 8)),
                "state" => (e.name, e.term, e.value) = (self.states[sort], a, b),
                "send" | "vote" => (e.name, e.term, e.index) = (self.messages[sort], a, b),
                "receive" => {
                    let sent = self.history.all("send", 0).nth(a as usize).unwrap();
                    e = Event { kind, node: sent.peer, peer: sent.node, ..sent.clone() };
                }
                "tick" => e.value = self.lease_ticks,
                "panic" => {
                    panic!("broken guarantee: n{node} panics at {}", String::from_utf8_lossy(text))
                }
                _ => {}
            }
            self.history.record(e);
        }
    }
}
