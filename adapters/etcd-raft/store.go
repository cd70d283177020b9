// A node's storage: one copy that the library reads, and one that survives a crash.

package main

import (
	"agora/sdk"
	family "agora/sdk/raft"
	raft "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

type votes struct{ term, vote, commit uint64 }

// A write is what one Ready asks to have stored.
type write struct {
	snapshot *machine
	entries  []entry
	// Zero where the hard state has not changed.
	state    votes
	mustSync bool
	// The messages that wait for it.
	then []message
}

func (w *write) setHardState(s hardState) {
	if !raft.IsEmptyHardState(s) {
		w.state = votes{get(s.Term), get(s.Vote), get(s.Commit)}
	}
}

func (w *write) setSnapshot(s snapshot) {
	if !raft.IsEmptySnap(s) {
		w.snapshot = machineIn(s)
	}
}

type disk struct {
	state votes
	// The index and term of the entry before `entries`.
	baseIndex, baseTerm uint64
	entries             []entry
	machine             machine
}

// format starts each member from a snapshot at index 1 of term 1, unless the cluster bootstraps.
func format(d *disk, id sdk.ID, setup sdk.Setup) {
	first := machineAt(1, 1)
	first.Members = sdk.Members{Voters: setup.Voters, Learners: setup.Learners}
	if first.Members.All().Has(id) && !setup.Has(family.Bootstrap) {
		d.write(&write{snapshot: first, state: votes{term: 1, commit: 1}})
	}
}

func (d *disk) write(w *write) {
	if w.snapshot != nil {
		d.baseIndex, d.baseTerm, d.entries, d.machine = w.snapshot.Position, w.snapshot.Round, nil, *w.snapshot
	}
	for _, e := range w.entries {
		// The library may hand over again entries that have since been compacted.
		if index := get(e.Index); index > d.baseIndex {
			d.entries = append(d.entries[:min(int(index-d.baseIndex-1), len(d.entries))], e)
		}
	}
	if w.state != (votes{}) {
		d.state = w.state
	}
}

func (d *disk) compact(through uint64) {
	for len(d.entries) > 0 && d.baseIndex < through {
		d.baseIndex, d.baseTerm, d.entries = get(d.entries[0].Index), get(d.entries[0].Term), d.entries[1:]
	}
}

// store is the library's own MemoryStorage, with snapshots made on demand.
type store struct {
	*raft.MemoryStorage
	initial votes
	machine machine
	// A slow snapshot is begun by one call, and returned by the next.
	isSlow bool
	begun  *machine
}

func load(d *disk, isSlow bool) *store {
	s := &store{MemoryStorage: raft.NewMemoryStorage(), initial: d.state, machine: d.machine, isSlow: isSlow}
	if d.baseIndex > 0 {
		must(s.ApplySnapshot(machineAt(d.baseIndex, d.baseTerm).snapshot()))
	}
	must(s.Append(d.entries))
	return s
}

func (s *store) write(w *write) {
	if w.snapshot != nil {
		// Only a snapshot that goes backwards is refused, and the trace already shows that.
		_ = s.ApplySnapshot(w.snapshot.snapshot())
		s.machine = *w.snapshot
	}
	must(s.Append(w.entries))
}

func (s *store) InitialState() (hardState, confState, error) {
	state := &pb.HardState{Term: field(s.initial.term), Vote: field(s.initial.vote), Commit: field(s.initial.commit)}
	return held(state), s.machine.confState(), nil
}

func (s *store) Snapshot() (none snapshot, _ error) {
	current, begun := s.machine, s.begun
	first, _ := s.FirstIndex()
	switch {
	case !s.isSlow:
		return current.snapshot(), nil
	case begun == nil, begun.Position+1 < first: // An older one would leave a gap before the log.
		s.begun = &current
		return none, raft.ErrSnapshotTemporarilyUnavailable
	}
	s.begun = nil
	return begun.snapshot(), nil
}
