//! Raft's guarantees on logs, commitment, members and reads.

impl History {
    fn check_leaders_hold_committed_entries(&self, e: &Event) -> Option<String> {
        let is_lacking =
            |(entry, term): &&(Event, u64)| *term < e.term && !self.view(e.node).holds(entry);
        let (entry, _) = self.wins(e).then(|| self.committed.values().find(is_lacking))??;
        Some(format!(
            "n{} leads term {} without the entry that was committed at index {}",
            e.node, e.term, entry.index
        ))
    }

    fn check_one_value_per_index(&self, e: &Event) -> Option<String> {
        let (n, first) = (self.view(e.node), self.committed.get(&e.index).map(|(first, _)| first));
        let differs = first.is_some_and(|first| (first.term, first.value) != (e.term, e.value));
        let flaw = match e.kind {
            "append" if e.index <= n.commit && differs => "overwrites a committed entry",
            "apply" if e.index != n.applied + 1 || e.index > n.commit || differs => {
                "applies another entry than the next committed one"
            }
            "snapshot" if e.index < n.commit || first.is_some_and(|first| first.term != e.term) => {
                "installs a snapshot that does not fit the committed log"
            }
            "send" | "apply" => {
                let (_, (first, _)) =
                    self.committed.range(..=n.commit).find(|(_, (first, _))| !n.holds(first))?;
                return Some(format!(
                    "n{} commits another entry at index {} than n{} did",
                    e.node, first.index, first.node
                ));
            }
            _ => return None,
        };
        Some(format!("at index {}, n{} {flaw}", e.index, e.node))
    }

    fn check_logs_match(&self, e: &Event) -> Option<String> {
        let n = (e.kind == "append").then(|| self.view(e.node))?;
        if e.index <= n.base || n.term_at(e.index - 1).unwrap_or(u64::MAX) > e.term {
            return Some(format!(
                "n{} appends an entry at index {} that does not follow on from its log",
                e.node, e.index
            ));
        }
        let conflicts = |other: &View| {
            let shares = other.up && e.index > other.base && other.term_at(e.index) == Some(e.term);
            shares && (!other.holds(e) || other.term_at(e.index - 1) != n.term_at(e.index - 1))
        };
        let other = (1..8).find(|&id| id != e.node && conflicts(self.view(id)))?;
        Some(format!(
            "n{} and n{other} both hold index {} of term {}, but their logs differ up to it",
            e.node, e.index, e.term
        ))
    }

    fn check_acknowledgements(&self, e: &Event) -> Option<String> {
        let (n, leader) =
            e.is_send_of("append ack").then(|| (self.view(e.node), self.view(e.peer)))?;
        let own = n.log.get(e.index as usize).filter(|_| e.index > n.base);
        let differs = (leader.role, leader.term) == ("leader", e.term)
            && own.is_some_and(|own| !leader.holds(own));
        (n.term == e.term && (differs || e.index > self.matched_index(e.node))).then(|| {
            format!(
                "n{} acknowledges index {}, up to which it has not matched the log of n{}",
                e.node, e.index, e.peer
            )
        })
    }

    /// How far the messages of a node's term have proved its log to be the leader's.
    fn matched_index(&self, node: u64) -> u64 {
        let n = self.view(node);
        let proofs = self
            .all("receive", node)
            .filter(|it| matches!(it.name, "append" | "snapshot") && it.term >= n.term);
        proofs.map(|it| it.index + it.value).fold(n.commit, u64::max)
    }

    fn check_acknowledged_entries_are_kept(&self, e: &Event) -> Option<String> {
        let last = (e.kind == "state" || e.is_send_of("append ack"))
            .then(|| self.view(e.node).last_index())?;
        let ack = self
            .all("send", e.node)
            .find(|it| it.name == "append ack" && it.term == e.term && it.index > last)?;
        Some(format!(
            "n{} no longer has index {}, which it acknowledged to the leader of term {}",
            e.node, ack.index, e.term
        ))
    }

    fn check_applied_entries_survive(&self, e: &Event) -> Option<String> {
        let is_lost = |applied: &&Event| self.views.iter().all(|n| !n.holds(applied));
        let restarts = e.kind == "state" && self.view(e.node).starting;
        let lost = restarts.then(|| self.all("apply", 0).find(is_lost))??;
        Some(format!(
            "index {} was applied, but after n{} restarts no node has it",
            lost.index, e.node
        ))
    }

    fn check_commits(&self, e: &Event) -> Option<String> {
        let (n, index) = (self.view(e.node), e.value);
        let is_first = !self.committed.contains_key(&index)
            && index > n.base
            && (e.name, e.term) == (n.role, n.term);
        let has_acknowledged = |id: u64| {
            let has_stored =
                self.all("store", id).any(|it| it.index >= index && [0, e.term].contains(&it.term));
            let is_ack = |it: &Event| {
                (it.name, it.peer, it.term) == ("append ack", id, e.term) && it.index >= index
            };
            id == e.node || has_stored && self.all("receive", e.node).any(is_ack)
        };
        let flaw = if e.kind != "state" || index == n.commit {
            return None;
        } else if index > n.last_index() || index < n.commit {
            "outside its log, or below its commit index"
        } else if is_first && (e.name != "leader" || n.term_at(index) != Some(e.term)) {
            "as the first, without leading that entry's term"
        } else if is_first && !n.has_quorum(&has_acknowledged) {
            "which no quorum has stored and acknowledged"
        } else if (e.name, n.role) == ("follower", "follower") && index > self.matched_index(e.node)
        {
            "up to which it has not matched the leader's log"
        } else {
            return None;
        };
        Some(format!("n{} commits index {index}, {flaw}", e.node))
    }

    fn check_changes_of_members(&self, e: &Event) -> Option<String> {
        let n = self.view(e.node);
        let changes_after =
            |index: u64| n.log.iter().filter(|it| it.index > index && it.is_change()).count();
        let disagrees = |it: &Event| {
            it.index == e.index && (&it.voters, &it.outgoing) != (&e.voters, &e.outgoing)
        };
        let moved = (1..8).filter(|&id| e.has_voter(id) != n.members.has_voter(id));
        let flaw = match e.kind {
            "state" if self.wins(e) && changes_after(n.applied) > 1 => {
                "wins by a membership two changes behind its log"
            }
            "append"
                if e.is_change()
                    && (n.role, n.term) == ("leader", e.term)
                    && changes_after(n.commit) > 0 =>
            {
                "appends a change while an earlier one is not committed"
            }
            "members" if self.all("members", 0).any(disagrees) => {
                "has other voters than another node had at that index"
            }
            "members"
                if e.outgoing.is_empty() && n.members.outgoing.is_empty() && moved.count() > 1 =>
            {
                "changes several voters in one step"
            }
            _ => return None,
        };
        Some(format!("n{} {flaw}", e.node))
    }

    fn check_reads_are_not_stale(&self, e: &Event) -> Option<String> {
        let (before, _) = (e.kind == "answer").then(|| self.around("read", e.value))??;
        let served_at = e.index.max(self.view(e.node).applied);
        let write =
            before.iter().find(|it| it.kind == "apply" && it.is_write() && it.index > served_at)?;
        Some(format!(
            "n{} serves read {} at index {served_at}, though write {} was applied at index {} before the read began",
            e.node, e.value, write.value, write.index
        ))
    }

    /// Wants a leader to know, before it answers, that nothing later is committed.
    fn check_reads_are_confirmed(&self, e: &Event) -> Option<String> {
        let n = self.view(e.node);
        let answers = (e.kind == "answer" || e.is_send_of("read reply")) && n.role == "leader";
        let (_, since) = answers.then(|| self.around("read", e.value))??;
        let is_silent = |id: u64| {
            let has_arrived = |(at, sent): (usize, &Event)| {
                let is_receipt = |it: &Event| {
                    (it.kind, it.node, it.peer, it.name) == ("receive", e.node, id, sent.name)
                };
                (sent.kind, sent.node, sent.peer) == ("send", id, e.node)
                    && sent.term >= n.term
                    && since[at..].iter().any(is_receipt)
            };
            id != e.node && !since.iter().enumerate().any(has_arrived)
        };
        let flaw = if is_majority(&n.members.voters, &is_silent)
            || is_majority(&n.members.outgoing, &is_silent)
        {
            "without hearing from a quorum since it began"
        } else if e.index >= n.base && n.term_at(e.index + 1).is_some_and(|term| term < n.term) {
            "though an earlier leader may have committed the next entry"
        } else {
            return None;
        };
        Some(format!("n{} answers read {} with index {}, {flaw}", e.node, e.value, e.index))
    }
}
