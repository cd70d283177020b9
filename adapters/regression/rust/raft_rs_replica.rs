//! One running raft-rs node.

/// One life of a node: the loop around `RawNode` that the documentation prescribes.
struct Replica {
    raw: RawNode<Store>,
    /// The work that waits for the disk and for the application, and what is written but not synced.
    to_write: VecDeque<Update>,
    to_apply: VecDeque<Entry>,
    unsynced: Vec<Update>,
    /// Without asynchronous writes, a `Ready` is held until it is stored.
    held: Option<Ready>,
    slow: Vec<&'static str>,
    crashed: bool,
    writes_left: u32,
    last_lands: bool,
    gathering: usize,
    gathered: Vec<Entry>,
    has_served_probe: bool,
}

impl World {
    /// With mixed options, an even-numbered node has the library's default settings.
    fn has_setting(&self, id: u64, option: &str) -> bool {
        self.options.contains(&option) && (id % 2 == 1 || !self.options.contains(&"mixed_options"))
    }

    fn configure(&self, id: u64) -> Config {
        let has = |option| self.has_setting(id, option);
        let limit = |option, small| if has(option) { small } else { raft::NO_LIMIT };
        Config {
            id,
            applied: self.disks[id as usize].machine.index,
            election_tick: 4,
            heartbeat_tick: 1,
            pre_vote: has("pre_vote"),
            check_quorum: has("check_quorum"),
            batch_append: has("batch_appends"),
            skip_bcast_commit: has("lazy_commit"),
            max_size_per_msg: limit("small_messages", 0).min(limit("small_quotas", 24)),
            max_uncommitted_size: limit("small_quotas", 24),
            max_committed_size_per_ready: limit("small_applies", 0),
            max_inflight_msgs: if has("narrow_window") { 2 } else { 32 },
            read_only_option: if has("lease_reads") {
                ReadOnlyOption::LeaseBased
            } else {
                ReadOnlyOption::Safe
            },
            priority: if self.options.contains(&"priorities") { id as _ } else { 0 },
            ..Config::default()
        }
    }
}

fn number_in(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => 0,
    }
}

fn about(kind: &'static str, entry: &Entry) -> Event {
    let value = match entry.get_entry_type() {
        EntryType::EntryNormal => number_in(&entry.data),
        _ => 1 << 31 | number_in(&entry.context),
    };
    Event { index: entry.index, term: entry.term, value, ..Event::of(kind) }
}

impl Replica {
    fn boot(id: u64, w: &mut World) -> Self {
        let delays = Delays {
            has_slow_snapshots: w.options.contains(&"slow_snapshots"),
            ..Delays::default()
        };
        delays.fetches_slowly.set(w.options.contains(&"async_fetches"));
        let store = Store { delays: Rc::new(delays), ..w.disks[id as usize].clone() };
        w.history.record(Event { node: id, ..store.machine.to_event("start") });
        for entry in store.entries.iter().filter(|entry| entry.index > store.machine.index) {
            w.history.record(Event { node: id, ..about("append", entry) });
            w.history.record(Event { node: id, ..about("store", entry) });
        }
        let logger = slog::Logger::root(slog::Discard, slog::o!());
        let mut r = Self {
            raw: RawNode::new(&w.configure(id), store, &logger).unwrap(),
            to_write: VecDeque::new(),
            to_apply: VecDeque::new(),
            unsynced: Vec::new(),
            held: None,
            slow: Vec::new(),
            crashed: false,
            writes_left: 0,
            last_lands: false,
            gathering: 0,
            gathered: Vec::new(),
            has_served_probe: false,
        };
        r.assign_groups(w);
        r.report_state(w);
        r
    }

    /// The library keeps commit groups only in memory, and only for its members of the moment.
    fn assign_groups(&mut self, w: &World) {
        if w.options.contains(&"group_commit") {
            self.raw.raft.enable_group_commit(true);
            self.raw
                .raft
                .assign_commit_groups(&(1..=w.size).map(|id| (id, id % 2 + 1)).collect::<Vec<_>>());
        }
    }

    /// It does nothing after a crash, as a dead process would.
    fn report(&self, w: &mut World, e: Event) {
        if !self.crashed {
            w.history.record(Event { node: self.raw.raft.id, ..e });
        }
    }

    fn report_state(&self, w: &mut World) {
        let raft = &self.raw.raft;
        let name = match raft.state {
            StateRole::Follower => "follower",
            StateRole::PreCandidate => "pre-candidate",
            StateRole::Candidate => "candidate",
            StateRole::Leader => "leader",
        };
        self.report(
            w,
            Event {
                name,
                term: raft.term,
                peer: raft.vote,
                value: raft.raft_log.committed,
                ..Event::of("state")
            },
        );
    }

    fn die(&mut self, w: &mut World) {
        self.report(w, Event::of("crash"));
        self.crashed = true;
    }

    fn send(&self, w: &mut World, messages: Vec<Message>) {
        for m in messages.into_iter().filter(|_| !self.crashed) {
            let sent = Event { node: self.raw.raft.id, ..sending(&m) };
            w.history.record(sent.clone());
            w.in_flight.push_back((sent, m));
        }
    }

    /// The library may not be called while a `Ready` is held, or a snapshot is half stored.
    fn must_wait(&self) -> bool {
        self.held.is_some() || self.to_write.back().is_some_and(|u| u.snapshot.is_some())
    }

    fn library(&mut self, w: &mut World) -> &mut RawNode<Store> {
        while self.must_wait() {
            self.finish_write(w);
        }
        &mut self.raw
    }

    fn propose(&mut self, w: &mut World, entry: Entry) {
        self.library(w);
        self.gathered.push(entry);
        if self.gathered.len() >= self.gathering {
            self.propose_gathered(w);
        }
    }

    /// Steps the message that `RawNode::propose` and `propose_conf_change` would.
    fn propose_gathered(&mut self, w: &mut World) {
        self.library(w);
        let entries = std::mem::take(&mut self.gathered);
        self.gathering = 0;
        let (msg_type, from) = (MessageType::MsgPropose, self.raw.raft.id);
        let proposal =
            Message { msg_type, from, entries: entries.clone().into(), ..Message::default() };
        if !entries.is_empty() && self.raw.step(proposal).is_err() {
            entries.iter().for_each(|entry| self.report(w, about("refuse", entry)));
        }
    }

    /// Does one piece of work in one of the stages, and says whether there was any.
    fn work_once(&mut self, w: &mut World, stages: &str) -> bool {
        if stages.contains("disk") && !self.to_write.is_empty() {
            self.finish_write(w);
        } else if self.must_wait() {
            return false;
        } else if stages.contains("apply") && !self.to_apply.is_empty() {
            self.apply_next(w);
        } else if stages.contains("output") && self.raw.has_ready() {
            self.take_ready(w);
        } else {
            return stages.contains("disk") && self.finish_fetch();
        }
        true
    }

    fn finish_fetch(&mut self) -> bool {
        let delays = Rc::clone(&self.raw.store().delays);
        let Some(finish) = delays.fetches.borrow_mut().pop_front() else { return false };
        delays.fetches_slowly.set(false);
        finish(&mut self.raw);
        delays.fetches_slowly.set(true);
        true
    }

    fn take_ready(&mut self, w: &mut World) {
        let mut ready = self.raw.ready();
        let snapshot = Some(ready.snapshot()).filter(|it| !it.is_empty()).map(Machine::in_snapshot);
        let entries = ready.take_entries();
        snapshot.iter().for_each(|machine| self.report(w, machine.to_event("snapshot")));
        entries.iter().for_each(|entry| self.report(w, about("append", entry)));
        if ready.hs().is_some() || ready.ss().is_some() {
            self.report_state(w);
        }
        for read in ready.read_states() {
            let value = number_in(&read.request_ctx);
            self.has_served_probe |= value & (1 << 30) != 0;
            self.report(w, Event { index: read.index, value, ..Event::of("answer") });
        }
        self.send(w, ready.take_messages());
        self.to_apply.extend(ready.take_committed_entries());
        let u = Update {
            snapshot,
            entries,
            hard_state: ready.hs().cloned(),
            must_sync: ready.must_sync(),
            then: ready.take_persisted_messages(),
            number: ready.number(),
        };
        self.raw.mut_store().save(&u);
        self.to_write.push_back(u);
        if w.has_setting(self.raw.raft.id, "async_writes") {
            self.raw.advance_append_async(ready);
        } else {
            self.held = Some(ready);
        }
    }

    fn finish_write(&mut self, w: &mut World) {
        let u = self.to_write.pop_front().unwrap();
        self.unsynced.push(u.clone());
        if u.must_sync {
            self.sync(w);
        }
        self.send(w, u.then);
        if let Some(ready) = self.held.take() {
            let mut light = self.raw.advance_append(ready);
            if let Some(commit) = light.commit_index() {
                self.raw.mut_store().hard_state.commit = commit;
                self.unsynced.push(Update {
                    hard_state: Some(self.raw.store().hard_state.clone()),
                    ..Update::default()
                });
                self.report_state(w);
            }
            self.send(w, light.take_messages());
            self.to_apply.extend(light.take_committed_entries());
        } else {
            self.raw.on_persist_ready(u.number);
        }
        if let Some(machine) = u.snapshot {
            self.raw.advance_apply_to(machine.index);
            self.assign_groups(w);
        }
    }

    fn sync(&mut self, w: &mut World) {
        for mut u in std::mem::take(&mut self.unsynced) {
            let entries = u.entries.clone();
            if u.snapshot.is_none() && u.hard_state.is_some() && !entries.is_empty() {
                // The documented order: the entries, then the hard state.
                let first = Update { entries: std::mem::take(&mut u.entries), ..Update::default() };
                self.write_to_disk(w, |disk| disk.save(&first));
            }
            self.write_to_disk(w, |disk| disk.save(&u));
            u.snapshot
                .iter()
                .for_each(|it| self.report(w, Event { index: it.index, ..Event::of("store") }));
            entries.iter().for_each(|entry| self.report(w, about("store", entry)));
        }
    }

    /// Makes one change, whole and durable. The node can crash here.
    fn write_to_disk(&mut self, w: &mut World, change: impl FnOnce(&mut Store)) {
        let is_last = self.writes_left == 1;
        self.writes_left = self.writes_left.saturating_sub(1);
        if !self.crashed && (!is_last || self.last_lands) {
            change(&mut w.disks[self.raw.raft.id as usize]);
        }
        if is_last {
            self.die(w);
        }
    }

    fn apply_next(&mut self, w: &mut World) {
        let entry = self.to_apply.pop_front().unwrap();
        self.report(w, about("apply", &entry));
        self.report(w, about("acknowledge", &entry));
        let change = change_in(&entry).filter(|change| self.raw.store().machine.accepts(change));
        if let Some(Ok(members)) = change.map(|change| self.raw.apply_conf_change(&change)) {
            self.raw.mut_store().machine.adopt(members);
            let (machine, id) = (&self.raw.store().machine, self.raw.raft.id);
            self.report(w, Event { index: entry.index, ..machine.to_event("members") });
            if machine.retired.contains(&id) && w.options.contains(&"removed_nodes_stop") {
                w.gone[id as usize] = !self.crashed;
                return self.die(w);
            }
            self.assign_groups(w);
        }
        let machine = &mut self.raw.mut_store().machine;
        (machine.index, machine.term) = (entry.index, entry.term);
        self.raw.advance_apply_to(entry.index);
    }
}

fn change_in(entry: &Entry) -> Option<ConfChangeV2> {
    match entry.get_entry_type() {
        EntryType::EntryNormal => None,
        EntryType::EntryConfChangeV2 => ConfChangeV2::parse_from_bytes(&entry.data).ok(),
        EntryType::EntryConfChange => {
            let ConfChange { change_type, node_id, .. } =
                ConfChange::parse_from_bytes(&entry.data).ok()?;
            let changes =
                vec![ConfChangeSingle { change_type, node_id, ..Default::default() }].into();
            Some(ConfChangeV2 { changes, ..Default::default() })
        }
    }
}
