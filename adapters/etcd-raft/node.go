// One running node: the loop around RawNode that the package's documentation prescribes.

package main

import (
	"math"
	"reflect"

	raft "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

const (
	electionTicks = 4
	// Bounds the work after one input, should the library never run out of it.
	maxWork = 1000
	// Two entries in a message, or six writes.
	quotaBytes = 24
)

// A batch is committed entries, and the messages that wait for them to be applied.
type batch struct {
	entries []entry
	then    []message
}

type node struct {
	id                  uint8
	raw                 *raft.RawNode
	net                 *network
	store               *store
	disk                *disk
	timeout             *int
	threads, earlyApply bool
	stalled             uint8
	probeAnswered       bool
	role                raft.StateType
	state               votes
	writes, unsynced    []write
	batches             []batch
	// Without storage threads, a Ready is held until it is stored and applied.
	holding bool
	ready   raft.Ready
}

func startNode(id uint8, options uint32, d *disk, net *network) *node {
	n := &node{id: id, net: net, store: load(d), disk: d, state: d.state}
	limit := func(option uint32, small, large uint64) uint64 {
		if options&option != 0 {
			return small
		}
		return large
	}
	quota := limit(optionSmallQuotas, quotaBytes, math.MaxUint64)
	config := &raft.Config{
		ID:                        uint64(id),
		ElectionTick:              electionTicks,
		HeartbeatTick:             1,
		Storage:                   n.store,
		Applied:                   d.machine.index,
		PreVote:                   options&optionPreVote != 0,
		CheckQuorum:               options&optionCheckQuorum != 0,
		MaxSizePerMsg:             limit(optionSmallMessages, 0, quota),
		MaxUncommittedEntriesSize: quota,
		MaxCommittedSizePerReady:  limit(optionSmallApplies, 1, math.MaxUint64),
		MaxInflightMsgs:           int(limit(optionNarrowWindow, 2, 32)),
		Logger:                    quietLogger{},
	}
	// A safeguard that the library offers is always on: what happens without it is documented.
	if safeguard := reflect.ValueOf(config).Elem().FieldByName("StepDownOnRemoval"); safeguard.IsValid() {
		safeguard.SetBool(true)
	}
	if window := reflect.ValueOf(config).Elem().FieldByName("MaxInflightBytes"); window.IsValid() {
		window.SetUint(quota)
	}
	n.threads = options&optionAsyncWrites != 0 && enableStorageThreads(config)
	n.earlyApply = options&optionEarlyApply != 0
	net.note(eventStart, id, d.machine.index, d.machine.term, d.machine.packedMembers())
	n.reportEntries(d.entries[min(int(d.machine.index-d.baseIndex), len(d.entries)):])
	raw, err := raft.NewRawNode(config)
	must(err)
	n.raw, n.timeout = raw, electionTimeout(raw)
	status := raw.BasicStatus()
	n.state = votes{get(status.Term), get(status.Vote), get(status.Commit)}
	n.reportState()
	return n
}

// electionTimeout is the one hook into private state: the library draws this number from a source
// that cannot be seeded. It is only ever set to a value that the library could have drawn.
func electionTimeout(raw *raft.RawNode) *int {
	if state := reflect.ValueOf(raw).Elem().FieldByName("raft"); state.IsValid() {
		if timeout := state.Elem().FieldByName("randomizedElectionTimeout"); timeout.Kind() == reflect.Int {
			return (*int)(timeout.Addr().UnsafePointer())
		}
	}
	panic("this revision has no RawNode.raft.randomizedElectionTimeout, so its runs cannot be repeated")
}

func (n *node) tick(timeout int) {
	*n.timeout = timeout
	n.raw.Tick()
}

func (n *node) receive(m message) {
	if get(m.Type) == pb.MsgSnap {
		// A snapshot replaces the membership at once, so no older change may be applied after it.
		for len(n.batches) > 0 && n.work(stageDisk|stageApply) {
		}
	}
	_ = n.raw.Step(m)
}

// compact saves the application's state, and drops all but `keep` of the entries that it covers.
func (n *node) compact(keep uint64) {
	for n.work(stageDisk | stageApply) {
	}
	n.sync()
	n.disk.machine = n.store.machine
	if applied := n.store.machine.index; applied > n.disk.baseIndex+keep {
		n.disk.compact(applied - keep)
		_ = n.store.Compact(applied - keep)
	}
}

// run does all the work that is not stalled.
func (n *node) run() {
	for i := 0; i < maxWork && n.work(^n.stalled); i++ {
	}
}

// work does one piece of work in one of the stages, if there is any.
func (n *node) work(stages uint8) bool {
	mayApply := n.threads || len(n.writes) == 0 || n.earlyApply && n.writes[0].snapshot == nil
	switch {
	case stages&stageDisk != 0 && len(n.writes) > 0:
		n.finishWrite()
	case stages&stageApply != 0 && len(n.batches) > 0 && mayApply:
		n.applyBatch()
	case stages&stageReady != 0 && !n.holding && n.raw.HasReady():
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
		if n.threads && get(m.To) == uint64(n.id) {
			_ = n.raw.Step(m)
		} else {
			n.net.send(n.id, m)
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
		n.disk.write(w)
		if w.snapshot != nil {
			n.net.note(eventStored, n.id, w.snapshot.index, 0, 0)
		}
		for j, e := range w.entries {
			if j+1 == len(w.entries) || get(w.entries[j+1].Term) != get(e.Term) {
				n.net.note(eventStored, n.id, get(e.Index), get(e.Term), 0)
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
		n.net.note(eventApply, n.id, get(e.Index), get(e.Term), value)
		if change != nil && m.accepts(value) {
			m.adopt(held(n.raw.ApplyConfChange(change)))
			n.net.note(eventMembers, n.id, get(e.Index), 0, m.packedMembers())
		}
		// Only now: the library may take a snapshot while it changes its members.
		m.index, m.term = get(e.Index), get(e.Term)
		if value&probeValue != 0 {
			m.probed = 1
		}
	}
	n.dispatch(b.then)
}

func (n *node) report(rd *raft.Ready, w *write) {
	if s := w.snapshot; s != nil {
		n.net.note(eventSnapshot, n.id, s.index, s.term, s.packedMembers())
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
		id := number(read.RequestCtx)
		n.probeAnswered = n.probeAnswered || id&probeValue != 0
		n.net.note(eventReadEnd, n.id, read.Index, 0, id)
	}
}

func (n *node) reportEntries(entries []entry) {
	for _, e := range entries {
		value, _ := decode(e)
		n.net.note(eventAppend, n.id, get(e.Index), get(e.Term), value)
	}
}

var roles = [...]uint8{raft.StateFollower: 0, raft.StatePreCandidate: 1, raft.StateCandidate: 2, raft.StateLeader: 3}

func (n *node) reportState() {
	n.net.record(eventState, n.id, uint8(n.state.vote), roles[n.role], n.state.term, n.state.commit, 0)
}
