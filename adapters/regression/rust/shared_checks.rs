//! The guarantees of every protocol.

impl History {
    /// Holds every node to the values that were decided first, in their order.
    fn check_decisions(&self, e: &Event) -> Option<String> {
        let last = self.view(e.node).applied;
        if e.kind != "apply" {
            return None;
        } else if e.index <= last {
            return Some(format!("n{} decides position {} after {last}", e.node, e.index));
        }
        let first = self.all("apply", 0).find(|first| first.index > last)?;
        ((first.index, first.value) != (e.index, e.value)).then(|| {
            let [ours, theirs] = [e, first]
                .map(|it| format!("n{} decides {:#x} at {}", it.node, it.value, it.index));
            format!("after position {last}, {theirs}, and {ours}")
        })
    }

    fn check_decisions_were_proposed(&self, e: &Event) -> Option<String> {
        if e.kind == "apply" && e.is_write() && self.around("write", e.value).is_none() {
            return Some(format!("n{} decides {}, which no client wrote", e.node, e.value));
        }
        (e.kind == "snapshot" && self.all("apply", 0).all(|other| other.index < e.index)).then(
            || {
                format!(
                    "n{} installs a snapshot at position {}, which nobody reached",
                    e.node, e.index
                )
            },
        )
    }

    /// Holds each reply to the decided order, and to what clients knew when it was asked.
    fn check_replies(&self, e: &Event) -> Option<String> {
        let (request, served_at) = match e.kind {
            "answer" => ("read", e.index.max(self.view(e.node).applied)),
            "acknowledge" => ("write", e.index),
            _ => return None,
        };
        let reply = format!("n{} serves {request} {} at position {served_at}", e.node, e.value);
        if request == "write"
            && self.all("apply", 0).all(|it| (it.index, it.value) != (e.index, e.value))
        {
            return Some(format!("{reply}, where it was not decided"));
        }
        let mut before = self.around(request, e.value)?.0.iter();
        let seen = before
            .find(|it| matches!(it.kind, "acknowledge" | "answer") && it.index > served_at)?;
        Some(format!("{reply}, though a client saw position {} before that began", seen.index))
    }

    fn check_one_vote_in_a_round(&self, e: &Event) -> Option<String> {
        let conflicts = |it: &Event| {
            (it.name, it.term, it.index) == (e.name, e.term, e.index) && it.value != e.value
        };
        (e.kind == "vote" && self.all("vote", e.node).any(conflicts))
            .then(|| format!("n{} sends a {} for two values in round {}", e.node, e.name, e.term))
    }

    fn check_progress(&self, e: &Event) -> Option<String> {
        let running = self.views.iter().enumerate().filter(|(_, n)| n.up);
        let states = running.map(|(id, n)| {
            format!(
                "\nn{id}: {} in round {}, has applied up to {}, voters {:?}",
                n.role, n.term, n.applied, n.members.voters
            )
        });
        (e.kind == "give up")
            .then(|| format!("the healed cluster makes no progress{}", states.collect::<String>()))
    }

    /// Wants a reply to every request that was made of the recovered cluster.
    fn check_requests_end(&self, e: &Event) -> Option<String> {
        if e.kind != "end" {
            return None;
        }
        let calm = &self.events[self.events.iter().rposition(|it| it.kind == "recovered")?..];
        let mut requests = calm.iter().filter(|it| matches!(it.kind, "write" | "read"));
        let replies =
            || calm.iter().filter(|it| matches!(it.kind, "acknowledge" | "answer" | "refuse"));
        let lost = requests
            .find(|it| replies().all(|reply| (reply.node, reply.value) != (it.node, it.value)))?;
        Some(format!(
            "n{} never answers {} {}, though nothing fails",
            lost.node, lost.kind, lost.value
        ))
    }
}
