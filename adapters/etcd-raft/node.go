// One running node: the loop around RawNode that the package's documentation prescribes.

package main

import (
	"agora/sdk"
	family "agora/sdk/raft"
	raft "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// A batch is committed entries, and the messages that wait for them to be applied.
type batch struct {
	entries []entry
	then    []message
}

type node struct {
	*sdk.Node
	raw                 *raft.RawNode
	store               *store
	disk                *disk
	timeout             *int
	threads, earlyApply bool
	role                raft.StateType
	state               votes
	writes, unsynced    []write
	batches             []batch
	// Without storage threads, a Ready is held until it is stored and applied.
	holding bool
	ready   raft.Ready
	// How many requests go into the next proposal, and those so far. A tick sends it as it is.
	combining int
	combined  []sdk.Request
}

func (n *node) Tick(hurried bool) {
	n.proposeCombined()
	*n.timeout = 2*sdk.ElectionTicks - 1
	if hurried {
		*n.timeout = sdk.ElectionTicks
	}
	n.raw.Tick()
}

func (n *node) Receipt(to sdk.ID, _ any, arrived bool) {
	status := raft.SnapshotFailure
	if arrived {
		status = raft.SnapshotFinish
	}
	n.raw.ReportSnapshot(uint64(to), status)
}

func (n *node) Receive(_ sdk.ID, body any) {
	m := body.(message)
	if get(m.Type) == pb.MsgSnap {
		// A snapshot replaces the membership at once, so no older change may be applied after it.
		for len(n.batches) > 0 && n.Work(sdk.StageDisk|sdk.StageApply) {
		}
	}
	_ = n.raw.Step(m)
}

// compact saves the application's state, and drops all but `keep` of the entries that it covers.
func (n *node) compact(keep uint64) {
	for n.Work(sdk.StageDisk | sdk.StageApply) {
	}
	n.sync()
	n.Write(func() { n.disk.machine = n.store.machine })
	if applied := n.store.machine.Position; applied > n.disk.baseIndex+keep {
		n.Write(func() { n.disk.compact(applied - keep) })
		_ = n.store.Compact(applied - keep)
	}
}

// Work does one piece of work in one of the stages, if there is any.
func (n *node) Work(stages sdk.Stages) bool {
	mayApply := n.threads || len(n.writes) == 0 || n.earlyApply && n.writes[0].snapshot == nil
	switch {
	case stages&sdk.StageDisk != 0 && len(n.writes) > 0:
		n.finishWrite()
	case stages&sdk.StageApply != 0 && len(n.batches) > 0 && mayApply:
		n.applyBatch()
	case stages&sdk.StageOutput != 0 && !n.holding && n.raw.HasReady():
		n.takeReady()
	default:
		return false
	}
	if n.holding && len(n.writes) == 0 && len(n.batches) == 0 {
		n.holding = false
		n.raw.Advance(n.ready)
	}
	return true
}

func (n *node) takeReady() {
	rd := n.raw.Ready()
	w := write{entries: rd.Entries, then: rd.Messages}
	w.setHardState(rd.HardState)
	w.setSnapshot(rd.Snapshot)
	w.mustSync = rd.MustSync || w.snapshot != nil
	n.report(&rd, &w)
	if n.threads {
		for _, m := range rd.Messages {
			n.route(m)
		}
		return
	}
	// A leader may write in parallel with its followers, once its hard state is stored.
	if n.role == raft.StateLeader && w.state == (votes{}) {
		n.dispatch(w.then)
		w.then = nil
	}
	n.holding, n.ready, n.writes = true, rd, append(n.writes, w)
	if len(rd.CommittedEntries) > 0 {
		n.batches = append(n.batches, batch{entries: rd.CommittedEntries})
	}
}

func (n *node) dispatch(messages []message) {
	for _, m := range messages {
		if n.threads && get(m.To) == uint64(n.ID) {
			_ = n.raw.Step(m)
		} else {
			n.send(m)
		}
	}
}

func (n *node) finishWrite() {
	w := n.writes[0]
	n.writes = append(n.writes[:0], n.writes[1:]...)
	n.store.write(&w)
	n.unsynced = append(n.unsynced, w)
	if w.mustSync {
		n.sync()
	}
	n.dispatch(w.then)
}

func (n *node) sync() {
	for i := range n.unsynced {
		w := &n.unsynced[i]
		if w.snapshot == nil && len(w.entries) > 0 && w.state != (votes{}) {
			// The README's order for a store without atomic writes.
			n.Write(func() { n.disk.write(&write{entries: w.entries}) })
			n.Write(func() { n.disk.state = w.state })
		} else {
			n.Write(func() { n.disk.write(w) })
		}
		if w.snapshot != nil {
			n.Stored(w.snapshot.Position, 0)
		}
		for j, e := range w.entries {
			if j+1 == len(w.entries) || get(w.entries[j+1].Term) != get(e.Term) {
				n.Stored(get(e.Index), get(e.Term))
			}
		}
	}
	n.unsynced = n.unsynced[:0]
}

func (n *node) applyBatch() {
	b, m := n.batches[0], &n.store.machine
	n.batches = append(n.batches[:0], n.batches[1:]...)
	for _, e := range b.entries {
		value, change := decode(e)
		n.Decide(get(e.Index), get(e.Term), value)
		n.Acknowledge(value, get(e.Index))
		if change != nil && m.accepts(sdk.Change(value)) {
			if state := n.raw.ApplyConfChange(change); get(e.Term) > 1 {
				m.adopt(held(state))
			} else {
				// Bootstrap gives a founder all the voters at once, but a later node one by one.
				m.Members.Voters |= sdk.Change(value).Voters()
			}
			n.Adopt(m.Members)
			if m.retired.Has(n.ID) && n.Setup.Has(family.RemovedNodesStop) {
				n.Stop()
			}
		}
		// Only now: the library may take a snapshot while it changes its members.
		m.Position, m.Round = get(e.Index), get(e.Term)
	}
	n.dispatch(b.then)
}

func (n *node) report(rd *raft.Ready, w *write) {
	if s := w.snapshot; s != nil {
		n.Restore(s.Checkpoint)
	}
	n.reportEntries(rd.Entries)
	if rd.SoftState != nil {
		n.role = rd.RaftState
	}
	if w.state != (votes{}) {
		n.state = w.state
	}
	if rd.SoftState != nil || w.state != (votes{}) {
		n.reportState()
	}
	for _, read := range rd.ReadStates {
		n.Answer(number(read.RequestCtx), read.Index)
	}
}

func (n *node) reportEntries(entries []entry) {
	for _, e := range entries {
		value, _ := decode(e)
		n.Appended(get(e.Index), get(e.Term), value)
	}
}

var roles = [...]uint8{
	raft.StateFollower: family.Follower, raft.StatePreCandidate: family.PreCandidate,
	raft.StateCandidate: family.Candidate, raft.StateLeader: family.Leader,
}

func (n *node) reportState() {
	n.Enter(sdk.State{Name: roles[n.role], Round: n.state.term, Vote: sdk.ID(n.state.vote), Commit: n.state.commit})
}
