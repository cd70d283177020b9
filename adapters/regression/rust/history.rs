//! What the nodes of a cluster did, for the checks to read.

/// One thing that a node did.
#[derive(Clone, Debug, Default)]
struct Event {
    kind: &'static str,
    node: u64,
    peer: u64,
    /// A role, or a kind of message.
    name: &'static str,
    index: u64,
    term: u64,
    /// What an entry holds, a request's number, a commit index, or how many entries a message has.
    value: u64,
    voters: Vec<u64>,
    outgoing: Vec<u64>,
}

impl Event {
    fn of(kind: &'static str) -> Self {
        Self { kind, ..Self::default() }
    }

    fn is_send_of(&self, name: &str) -> bool {
        self.kind == "send" && self.name == name
    }

    fn is_write(&self) -> bool {
        self.value != 0 && !self.is_change()
    }

    fn is_change(&self) -> bool {
        self.value & (1 << 31) != 0
    }

    fn has_voter(&self, id: u64) -> bool {
        self.voters.contains(&id) || self.outgoing.contains(&id)
    }

    fn is_quorum(&self, has: &dyn Fn(u64) -> bool) -> bool {
        is_majority(&self.voters, has)
            && (self.outgoing.is_empty() || is_majority(&self.outgoing, has))
    }
}

fn is_majority(voters: &[u64], has: &dyn Fn(u64) -> bool) -> bool {
    2 * voters.iter().filter(|&&id| has(id)).count() > voters.len()
}

/// What the events so far say about one node.
#[derive(Default)]
struct View {
    up: bool,
    starting: bool,
    role: &'static str,
    term: u64,
    vote: u64,
    commit: u64,
    applied: u64,
    base: u64,
    /// By index. What a snapshot stands for, up to `base`, is blank.
    log: Vec<Event>,
    /// The event that gave it its members, and the one before.
    members: Event,
    former_members: Event,
}

impl View {
    fn last_index(&self) -> u64 {
        self.log.len() as u64 - 1
    }

    fn term_at(&self, index: u64) -> Option<u64> {
        self.log.get(index as usize).map(|entry| entry.term)
    }

    fn holds(&self, entry: &Event) -> bool {
        let own = self.log.get(entry.index as usize).map(|own| (own.term, own.value));
        entry.index <= self.base || own == Some((entry.term, entry.value))
    }

    /// It allows for a decision that was taken just before a change of members.
    fn has_quorum(&self, has: &dyn Fn(u64) -> bool) -> bool {
        self.members.is_quorum(has) || self.former_members.is_quorum(has)
    }
}

/// Gets each event, and says what it breaks, if anything.
type Check = fn(&History, &Event) -> Option<String>;

/// Fails the test at the first event that a check objects to.
#[derive(Default)]
struct History {
    checks: Vec<Check>,
    events: Vec<Event>,
    views: [View; 8],
    /// By index: the entry that was first committed there, and the term of the node that said so.
    committed: std::collections::BTreeMap<u64, (Event, u64)>,
}

impl History {
    fn record(&mut self, e: Event) {
        if let Some(broken) = self.checks.iter().find_map(|check| check(self, &e)) {
            panic!("broken guarantee: {}", broken);
        }
        let n = &mut self.views[e.node as usize];
        if e.kind == "start" {
            *n = View { up: true, starting: true, members: e.clone(), ..View::default() };
        }
        match e.kind {
            "start" | "snapshot" => {
                (n.base, n.applied) = (e.index, e.index);
                n.log = vec![Event::default(); e.index as usize + 1];
                n.log[e.index as usize].term = e.term;
                n.former_members = std::mem::replace(&mut n.members, e.clone());
            }
            "members" => n.former_members = std::mem::replace(&mut n.members, e.clone()),
            "crash" => n.up = false,
            "state" => {
                (n.role, n.term, n.vote, n.commit) = (e.name, e.term, e.peer, e.value);
                n.starting = false;
            }
            "append" => {
                n.log.truncate(e.index as usize);
                n.log.push(e.clone());
            }
            "apply" => n.applied = e.index,
            _ => {}
        }
        // Until a node acts on a commit, a crash can undo it unseen.
        if e.kind == "send" || e.kind == "apply" {
            for entry in n.log.iter().take(n.commit as usize + 1).skip(n.base as usize + 1) {
                self.committed.entry(entry.index).or_insert_with(|| (entry.clone(), n.term));
            }
        }
        self.events.push(e);
    }

    fn view(&self, id: u64) -> &View {
        &self.views[id as usize]
    }

    /// The events of a kind at a node, or with 0 at any.
    fn all(&self, kind: &'static str, node: u64) -> impl Iterator<Item = &Event> {
        self.events.iter().filter(move |e| e.kind == kind && (node == 0 || e.node == node))
    }

    /// The events before a request was first made, and those from then on.
    fn around(&self, kind: &str, request: u64) -> Option<(&[Event], &[Event])> {
        let began = self.events.iter().position(|e| e.kind == kind && e.value == request)?;
        Some(self.events.split_at(began))
    }

    fn wins(&self, e: &Event) -> bool {
        let n = self.view(e.node);
        e.kind == "state" && e.name == "leader" && (n.role, n.term) != (e.name, e.term)
    }
}
