// One running etcd raft node.

package regression

import (
	"encoding/binary"
	"math"
	"reflect"
	"slices"

	raft "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// A replica is one life of a node: the loop around RawNode that the documentation prescribes.
type replica struct {
	c     *cluster
	id    uint64
	raw   *raft.RawNode
	store *storage
	disk  *disk
	state event
	// The work that waits for the disk and for the application, and what is written but not synced.
	toWrite, toApply, unsynced []update
	// Without asynchronous writes, a Ready is held until it is stored and applied.
	held *raft.Ready

	slow               map[string]bool
	crashed, lastLands bool
	writesLeft         int
	gathering          int
	gathered           []*pb.Entry
	hasServedProbe     bool
}

func (r *replica) has(option string) bool {
	shared := []string{"lease_reads", "slow_snapshots", "removed_nodes_stop", "no_forwarding"}
	return r.c.has(option) && (!r.c.has("mixed_options") || r.id%2 == 1 || slices.Contains(shared, option))
}

func (r *replica) configure() *raft.Config {
	limit := func(option string, small, large uint64) uint64 {
		if r.has(option) {
			return small
		}
		return large
	}
	quota := limit("small_quotas", 24, math.MaxUint64)
	config := &raft.Config{
		ID: r.id, Storage: r.store, Applied: r.disk.machine.index,
		ElectionTick: 4, HeartbeatTick: 1,
		PreVote:                   r.has("pre_vote"),
		CheckQuorum:               r.has("check_quorum"),
		DisableProposalForwarding: r.has("no_forwarding"),
		MaxSizePerMsg:             limit("small_messages", 0, quota),
		MaxUncommittedEntriesSize: quota,
		MaxCommittedSizePerReady:  limit("small_applies", 1, math.MaxUint64),
		MaxInflightMsgs:           int(limit("narrow_window", 2, 32)),
	}
	if r.has("lease_reads") {
		config.ReadOnlyOption = raft.ReadOnlyLeaseBased
	}
	r.configureRelease(config)
	return config
}

func (r *replica) boot() {
	d := r.disk
	r.store = &storage{MemoryStorage: raft.NewMemoryStorage(), onDisk: *d, machine: d.machine, isSlow: r.has("slow_snapshots")}
	if d.baseIndex > 0 {
		r.c.must(r.store.ApplySnapshot(machine{index: d.baseIndex, term: d.baseTerm}.toSnapshot()))
	}
	r.c.must(r.store.Append(d.entries))
	r.report(d.machine.toEvent("start"))
	for _, entry := range d.entries {
		if entry.GetIndex() > d.machine.index {
			r.reportEntry("append", entry)
			r.reportEntry("store", entry)
		}
	}
	raw, err := raft.NewRawNode(r.configure())
	r.c.must(err)
	status := raw.BasicStatus()
	r.raw, r.state = raw, event{kind: "state", name: "follower", term: status.GetTerm(), peer: status.GetVote(), value: status.GetCommit()}
	r.report(r.state)
	if r.c.has("bootstrap") && slices.Contains(r.c.voters, r.id) && d.term|d.vote|d.commit == 0 {
		var peers []raft.Peer
		for _, id := range r.c.voters {
			peers = append(peers, raft.Peer{ID: id, Context: r.c.payload(0)})
		}
		r.c.must(raw.Bootstrap(peers))
	}
}

// report does nothing after a crash, as a dead process would.
func (r *replica) report(e event) {
	if e.node = r.id; !r.crashed {
		r.c.record(e)
	}
}

func (r *replica) reportEntry(kind string, entry *pb.Entry) {
	value := r.numberIn(entry.GetData())
	if change := r.changeIn(entry); change != nil {
		value = 1<<31 | r.numberIn(change.AsV2().Context)
	}
	r.report(event{kind: kind, index: entry.GetIndex(), term: entry.GetTerm(), value: value})
}

func (r *replica) numberIn(data []byte) uint64 {
	if len(data) != 4 {
		return 0
	}
	return uint64(binary.LittleEndian.Uint32(data))
}

func (r *replica) changeIn(entry *pb.Entry) pb.ConfChangeI {
	switch entry.GetType() {
	case pb.EntryConfChange:
		change := &pb.ConfChange{}
		r.c.must(proto.Unmarshal(entry.Data, change))
		return change
	case pb.EntryConfChangeV2:
		change := &pb.ConfChangeV2{}
		r.c.must(proto.Unmarshal(entry.Data, change))
		return change
	}
	return nil
}

func (r *replica) die() {
	r.report(event{kind: "crash"})
	r.crashed = true
}

// tickOnce pins the random election timeout, to a value that the library could have drawn.
func (r *replica) tickOnce(isHurried bool) {
	r.proposeGathered()
	field := reflect.ValueOf(r.raw)
	for _, name := range []string{"raft", "randomizedElectionTimeout"} {
		if field = field.Elem().FieldByName(name); !field.IsValid() {
			r.c.t.Fatalf("this test sets the library's private field %s, which has been renamed", name)
		}
	}
	*(*int)(field.Addr().UnsafePointer()) = map[bool]int{true: 4, false: 7}[isHurried]
	r.raw.Tick()
}

func (r *replica) reportSnapshot(to uint64, hasArrived bool) {
	r.raw.ReportSnapshot(to, map[bool]raft.SnapshotStatus{true: raft.SnapshotFinish, false: raft.SnapshotFailure}[hasArrived])
}

// propose takes a write or a change.
func (r *replica) propose(data []byte, change pb.ConfChangeI) {
	switch {
	case r.gathering > 0:
		kind, err := pb.EntryNormal, error(nil)
		if change != nil {
			kind, data, err = pb.MarshalConfChange(change)
			r.c.must(err)
		}
		if r.gathered = append(r.gathered, &pb.Entry{Type: new(kind), Data: data}); len(r.gathered) == r.gathering {
			r.proposeGathered()
		}
	case change != nil:
		_ = r.raw.ProposeConfChange(change)
	case r.raw.Propose(data) != nil:
		r.report(event{kind: "refuse", value: r.numberIn(data)})
	}
}

func (r *replica) proposeGathered() {
	entries := r.gathered
	r.gathered, r.gathering = nil, 0
	if entries == nil || r.raw.Step(&pb.Message{Type: new(pb.MsgProp), From: new(r.id), Entries: entries}) == nil {
		return
	}
	for _, entry := range entries {
		if entry.GetType() == pb.EntryNormal {
			r.report(event{kind: "refuse", value: r.numberIn(entry.GetData())})
		}
	}
}

// workOnce does one piece of work in a stage that may run, and says whether there was any.
func (r *replica) workOnce(mayRun func(stage string) bool) bool {
	mayApply := r.has("async_writes") || len(r.toWrite) == 0 || r.has("early_apply") && r.toWrite[0].snapshot == nil
	switch {
	case mayRun("disk") && len(r.toWrite) > 0:
		r.finishWrite()
	case mayRun("apply") && len(r.toApply) > 0 && mayApply:
		r.applyBatch()
	case mayRun("output") && r.held == nil && r.raw.HasReady():
		r.takeReady()
	default:
		return false
	}
	if ready := r.held; ready != nil && len(r.toWrite) == 0 && len(r.toApply) == 0 {
		r.held = nil
		r.raw.Advance(*ready)
	}
	return true
}

func (r *replica) takeReady() {
	ready := r.raw.Ready()
	u := update{entries: ready.Entries, mustSync: ready.MustSync, then: ready.Messages}
	if !raft.IsEmptySnap(ready.Snapshot) {
		u.snapshot, u.mustSync = r.machineIn(ready.Snapshot.GetMetadata(), ready.Snapshot.GetData()), true
		r.report(u.snapshot.toEvent("snapshot"))
	}
	for _, entry := range ready.Entries {
		r.reportEntry("append", entry)
	}
	if ready.SoftState != nil {
		r.state.name = map[raft.StateType]string{
			raft.StateFollower: "follower", raft.StatePreCandidate: "pre-candidate",
			raft.StateCandidate: "candidate", raft.StateLeader: "leader",
		}[ready.RaftState]
	}
	if !raft.IsEmptyHardState(ready.HardState) {
		u.term, u.vote, u.commit = ready.HardState.GetTerm(), ready.HardState.GetVote(), ready.HardState.GetCommit()
		r.state.term, r.state.peer, r.state.value = u.term, u.vote, u.commit
	}
	if ready.SoftState != nil || u.hasHardState() {
		r.report(r.state)
	}
	for _, read := range ready.ReadStates {
		r.hasServedProbe = r.hasServedProbe || r.numberIn(read.RequestCtx)&(1<<30) != 0
		r.report(event{kind: "answer", index: read.Index, value: r.numberIn(read.RequestCtx)})
	}
	if r.has("async_writes") {
		r.route(ready.Messages)
		return
	}
	// A leader may write in parallel with its followers, once its hard state is stored.
	if r.state.name == "leader" && !u.hasHardState() {
		r.dispatch(u.then)
		u.then = nil
	}
	r.held, r.toWrite = &ready, append(r.toWrite, u)
	if len(ready.CommittedEntries) > 0 {
		r.toApply = append(r.toApply, update{entries: ready.CommittedEntries})
	}
}

func (r *replica) dispatch(messages []*pb.Message) {
	for _, m := range messages {
		if r.has("async_writes") && m.GetTo() == r.id {
			_ = r.raw.Step(m)
		} else {
			r.send(m)
		}
	}
}

func (r *replica) finishWrite() {
	u := r.toWrite[0]
	r.toWrite, r.unsynced = r.toWrite[1:], append(r.unsynced, u)
	if u.snapshot != nil {
		_ = r.store.ApplySnapshot(u.snapshot.toSnapshot())
		r.store.machine = *u.snapshot
	}
	r.c.must(r.store.Append(u.entries))
	if u.mustSync {
		r.sync()
	}
	r.dispatch(u.then)
}

func (r *replica) sync() {
	for _, u := range r.unsynced {
		entries := u.entries
		if u.snapshot == nil && len(entries) > 0 && u.hasHardState() {
			// The documented order for a store without atomic writes: entries, then the hard state.
			r.writeToDisk(func() { r.disk.save(update{entries: entries}) })
			u.entries = nil
		}
		r.writeToDisk(func() { r.disk.save(u) })
		if u.snapshot != nil {
			r.report(event{kind: "store", index: u.snapshot.index})
		}
		for _, entry := range entries {
			r.reportEntry("store", entry)
		}
	}
	r.unsynced = nil
}

// writeToDisk makes one change, whole and durable. The node can crash here.
func (r *replica) writeToDisk(change func()) {
	isLast := r.writesLeft == 1
	if r.writesLeft--; !r.crashed && (!isLast || r.lastLands) {
		change()
	}
	if isLast {
		r.die()
	}
}

func (r *replica) applyBatch() {
	batch, m := r.toApply[0], &r.store.machine
	r.toApply = r.toApply[1:]
	for _, entry := range batch.entries {
		r.reportEntry("apply", entry)
		r.reportEntry("acknowledge", entry)
		if change := r.changeIn(entry); change != nil && m.accepts(change) {
			state := r.raw.ApplyConfChange(change)
			if entry.GetTerm() > 1 {
				m.adopt(state.Voters, state.VotersOutgoing, state.Learners, state.LearnersNext, state.GetAutoLeave())
			} else {
				// Bootstrap gives a founder all the voters at once, but a later node one by one.
				m.voters = append(slices.Clone(m.voters), change.AsV2().Changes[0].GetNodeId())
			}
			adopted := m.toEvent("members")
			adopted.index, adopted.term = entry.GetIndex(), entry.GetTerm()
			r.report(adopted)
			if slices.Contains(m.retired, r.id) && r.has("removed_nodes_stop") && !r.crashed {
				r.c.gone[r.id] = true
				r.die()
			}
		}
		m.index, m.term = entry.GetIndex(), entry.GetTerm()
	}
	r.dispatch(batch.then)
}
