//! Raft's guarantees on terms, votes and leaders.

impl History {
    fn check_one_leader_per_term(&self, e: &Event) -> Option<String> {
        let is_rival = |it: &&Event| it.name == "leader" && it.term == e.term && it.node != e.node;
        let rival = self.wins(e).then(|| self.all("state", 0).find(is_rival))??;
        Some(format!("n{} and n{} both lead term {}", e.node, rival.node, e.term))
    }

    /// Holds a node to its term, and after a restart to every term in which it voted or led.
    fn check_terms(&self, e: &Event) -> Option<String> {
        let binding =
            self.all("send", e.node).filter(|sent| matches!(sent.name, "vote" | "append"));
        let terms = binding.map(|sent| sent.term).chain(Some(self.view(e.node).term));
        let term = (e.kind == "state").then(|| terms.max())??;
        (e.term < term)
            .then(|| format!("n{} goes back from term {term} to term {}", e.node, e.term))
    }

    fn check_votes_are_kept(&self, e: &Event) -> Option<String> {
        if e.kind != "state" && !e.is_send_of("vote") {
            return None;
        }
        let n = self.view(e.node);
        let sent =
            self.all("send", e.node).filter(|sent| sent.term == e.term).map(|sent| {
                match sent.name {
                    "vote" => sent.peer,
                    "vote request" => sent.node,
                    _ => 0,
                }
            });
        let mut choices = sent.chain(Some(n.vote).filter(|_| n.term == e.term));
        let choice = choices.find(|&choice| choice != 0 && choice != e.peer)?;
        Some(format!("n{} forgets that it voted for n{choice} in term {}", e.node, e.term))
    }

    fn check_votes_go_to_newer_logs(&self, e: &Event) -> Option<String> {
        let (own, theirs) = e.is_send_of("vote").then(|| (self.view(e.node), self.view(e.peer)))?;
        let position = |n: &View| (n.term_at(n.last_index()), n.last_index());
        let is_open = own.term == e.term && (theirs.role, theirs.term) == ("candidate", e.term);
        (is_open && position(theirs) < position(own)).then(|| {
            format!(
                "n{} votes for n{} in term {}, though its own log is newer",
                e.node, e.peer, e.term
            )
        })
    }

    fn check_only_voters_campaign(&self, e: &Event) -> Option<String> {
        let n = self.view(e.node);
        let campaigns =
            e.kind == "state" && e.name != "follower" && (e.name, e.term) != (n.role, n.term);
        (campaigns && !n.members.has_voter(e.node) && !n.former_members.has_voter(e.node)).then(
            || format!("n{} stands for election, though it knows that it is no voter", e.node),
        )
    }

    fn check_leaders_have_a_quorum(&self, e: &Event) -> Option<String> {
        let has_voted = |id: u64| {
            id == e.node
                || self
                    .all("receive", e.node)
                    .any(|it| (it.name, it.peer, it.term) == ("vote", id, e.term))
        };
        (self.wins(e) && !self.view(e.node).has_quorum(&has_voted))
            .then(|| format!("n{} leads term {} without the votes of a quorum", e.node, e.term))
    }

    /// For a library whose followers do not forward writes.
    fn check_only_leaders_append(&self, e: &Event) -> Option<String> {
        let (before, since) = (e.kind == "apply").then(|| self.around("write", e.value))??;
        let is_takers_state = |it: &&Event| it.kind == "state" && it.node == since[0].node;
        let mut states = before
            .iter()
            .rfind(is_takers_state)
            .into_iter()
            .chain(since.iter().filter(is_takers_state));
        states.all(|state| state.name != "leader").then(|| {
            format!(
                "n{} decides write {}, which n{} took while it did not lead",
                e.node, e.value, since[0].node
            )
        })
    }

    /// It reads the length of the lease, in ticks, from each tick's value.
    fn check_lease(&self, e: &Event) -> Option<String> {
        let has_heard = |id: u64| {
            let is_news = |it: &Event| {
                matches!(it.kind, "state" | "members") || (it.kind, it.peer) == ("receive", id)
            };
            let silence = self
                .events
                .iter()
                .rev()
                .filter(|it| it.node == e.node)
                .take_while(|it| !is_news(it));
            id == e.node || silence.filter(|it| it.kind == "tick").count() as u64 <= e.value
        };
        let n = self.view(e.node);
        (e.kind == "tick" && n.role == "leader" && !n.members.is_quorum(&has_heard)).then(|| {
            format!("n{} still leads after {} ticks without word from a quorum", e.node, e.value)
        })
    }
}
