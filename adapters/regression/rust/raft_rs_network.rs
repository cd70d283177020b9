//! The messages between raft-rs nodes.

/// Each message with the event of its sending, the oldest first.
type Queue = VecDeque<(Event, Message)>;

fn sending(m: &Message) -> Event {
    let name = match m.get_msg_type() {
        MessageType::MsgRequestVote => "vote request",
        MessageType::MsgRequestVoteResponse if m.reject => "vote refusal",
        MessageType::MsgRequestVoteResponse => "vote",
        MessageType::MsgRequestPreVote => "pre-vote request",
        MessageType::MsgRequestPreVoteResponse => "pre-vote reply",
        MessageType::MsgAppend => "append",
        MessageType::MsgAppendResponse if m.reject => "append refusal",
        MessageType::MsgAppendResponse => "append ack",
        MessageType::MsgHeartbeat => "heartbeat",
        MessageType::MsgHeartbeatResponse => "heartbeat reply",
        MessageType::MsgSnapshot => "snapshot",
        MessageType::MsgPropose => "forwarded proposal",
        MessageType::MsgReadIndex => "read request",
        MessageType::MsgReadIndexResp => "read reply",
        MessageType::MsgTimeoutNow => "order to campaign",
        _ => "message",
    };
    let index = if name == "snapshot" { m.get_snapshot().get_metadata().index } else { m.index };
    let value =
        if name == "read reply" { number_in(&m.entries[0].data) } else { m.entries.len() as u64 };
    Event { peer: m.to, name, index, term: m.term, value, ..Event::of("send") }
}

/// Keeps the last 128 messages.
fn remember(queue: &mut Queue, packet: (Event, Message)) {
    queue.push_back(packet);
    if queue.len() > 128 {
        queue.pop_front();
    }
}

/// Removes a message of that kind and route, counting from 0.
fn take(queue: &mut Queue, kind: &str, from: u64, to: u64, nth: usize) -> Option<(Event, Message)> {
    let fits =
        |&at: &usize| (queue[at].0.name, queue[at].0.node, queue[at].0.peer) == (kind, from, to);
    let at = (0..queue.len()).filter(fits).cycle().nth(nth)?;
    queue.remove(at)
}

impl Cluster {
    /// Delivers the messages in flight, and their replies, until none is left.
    fn flow(&mut self) {
        self.flow_for(u32::MAX);
    }

    fn flow_for(&mut self, mut hops: u32) {
        // Nodes that never fall silent must not keep time from passing.
        let mut budget = if self.world.storms < 8 { 500 } else { 32 };
        while hops > 0 && budget > 0 && !self.world.in_flight.is_empty() {
            let wave = self.world.in_flight.len().min(budget);
            (hops, budget) = (hops - 1, budget - wave);
            for packet in self.world.in_flight.drain(..wave).collect::<Vec<_>>() {
                self.transmit(packet);
            }
        }
        let w = &mut self.world;
        w.storms = if w.in_flight.is_empty() { 0 } else { w.storms + u32::from(budget == 0) };
    }

    fn transmit(&mut self, packet: (Event, Message)) {
        let sent = packet.0.clone();
        let mut cuts =
            self.world.cuts.iter().filter(|cut| (cut.0, cut.1) == (sent.node, sent.peer));
        if self.replicas[sent.peer as usize].is_none()
            || cuts.any(|cut| cut.2.is_empty() || cut.2.contains(&sent.name))
        {
            return self.withhold(packet);
        }
        self.arrive(packet);
        self.give_receipt(&sent, SnapshotStatus::Finish);
    }

    fn withhold(&mut self, packet: (Event, Message)) {
        self.give_receipt(&packet.0, SnapshotStatus::Failure);
        remember(&mut self.world.held_back, packet);
    }

    fn arrive(&mut self, (sent, m): (Event, Message)) {
        remember(&mut self.world.delivered, (sent.clone(), m.clone()));
        self.give(sent.peer, |r, w| {
            r.report(w, Event { kind: "receive", peer: sent.node, ..sent.clone() });
            let raw = r.library(w);
            if sent.name == "snapshot" {
                // MemStorage refuses a snapshot from before its log, so the library is not given one.
                let is_outdated = sent.index < raw.raft.pending_request_snapshot
                    && sent.index <= raw.store().base.0;
                if is_outdated && !w.options.contains(&"uncorrected") {
                    return;
                }
                // A snapshot replaces the membership at once, so no older change may be applied after it.
                while r.work_once(w, "apply") {}
            }
            let _ = r.raw.step(m);
        });
    }

    /// Tells a leader what became of a snapshot.
    fn give_receipt(&mut self, sent: &Event, status: SnapshotStatus) {
        if sent.name == "snapshot" {
            self.give(sent.node, |r, w| r.library(w).report_snapshot(sent.peer, status));
        }
    }

    fn deliver(&mut self, kind: &str, from: u64, to: u64, nth: usize) {
        if let Some(packet) = take(&mut self.world.in_flight, kind, from, to, nth) {
            self.transmit(packet);
        }
    }

    fn hold_back(&mut self, kind: &str, from: u64, to: u64, nth: usize) {
        if let Some(packet) = take(&mut self.world.in_flight, kind, from, to, nth) {
            self.withhold(packet);
        }
    }

    fn deliver_late(&mut self, kind: &str, from: u64, to: u64, nth: usize) {
        if let Some(packet) = take(&mut self.world.held_back, kind, from, to, nth) {
            self.arrive(packet);
        }
    }

    fn deliver_again(&mut self, kind: &str, from: u64, to: u64, nth: usize) {
        if let Some(packet) = take(&mut self.world.delivered, kind, from, to, nth) {
            self.arrive(packet);
        }
    }

    /// Holds back these kinds of message, or with none all, from some nodes to others.
    fn cut(&mut self, senders: &[u64], receivers: &[u64], kinds: &'static [&'static str]) {
        for &from in senders {
            self.world.cuts.extend(receivers.iter().map(|&to| (from, to, kinds)));
        }
    }

    /// Cuts both ways.
    fn partition(&mut self, some: &[u64], others: &[u64], kinds: &'static [&'static str]) {
        self.cut(some, others, kinds);
        self.cut(others, some, kinds);
    }

    fn heal(&mut self) {
        self.world.cuts.clear();
    }
}
