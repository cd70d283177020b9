// What an etcd raft node stores.

package regression

import (
	"slices"

	raft "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// An update is what one Ready asks to have stored or applied, and the messages that wait for that.
type update struct {
	snapshot           *machine
	entries            []*pb.Entry
	term, vote, commit uint64
	mustSync           bool
	then               []*pb.Message
}

func (u update) hasHardState() bool { return u.term|u.vote|u.commit != 0 }

// A disk holds what survives a crash.
type disk struct {
	term, vote, commit  uint64
	baseIndex, baseTerm uint64
	entries             []*pb.Entry
	machine             machine
}

func (d *disk) save(u update) {
	if u.snapshot != nil {
		d.baseIndex, d.baseTerm, d.entries, d.machine = u.snapshot.index, u.snapshot.term, nil, *u.snapshot
	}
	for _, entry := range u.entries {
		if entry.GetIndex() > d.baseIndex {
			isReplaced := func(old *pb.Entry) bool { return old.GetIndex() >= entry.GetIndex() }
			d.entries = append(slices.DeleteFunc(d.entries, isReplaced), entry)
		}
	}
	if u.hasHardState() {
		d.term, d.vote, d.commit = u.term, u.vote, u.commit
	}
}

// A machine is the replicated application. It knows only how far it has got, and its members.
type machine struct {
	index, term                              uint64
	voters, outgoing, learners, nextLearners []uint64
	leavesJoint                              bool
	// A removed id is never used again.
	retired []uint64
}

func (m machine) members() (all []uint64) {
	for _, ids := range [][]uint64{m.voters, m.outgoing, m.learners, m.nextLearners} {
		all = append(all, ids...)
	}
	return all
}

// accepts refuses a change that leaves no voter, or that brings back a removed id.
func (m machine) accepts(change pb.ConfChangeI) bool {
	voters := slices.Clone(m.voters)
	for _, single := range change.AsV2().Changes {
		voters = slices.DeleteFunc(voters, func(id uint64) bool { return id == single.GetNodeId() })
		if single.GetType() != pb.ConfChangeRemoveNode && slices.Contains(m.retired, single.GetNodeId()) {
			return false
		} else if single.GetType() == pb.ConfChangeAddNode {
			voters = append(voters, single.GetNodeId())
		}
	}
	return len(voters) > 0
}

func (m *machine) adopt(voters, outgoing, learners, nextLearners []uint64, leavesJoint bool) {
	before := m.members()
	m.voters, m.outgoing, m.learners, m.nextLearners, m.leavesJoint = voters, outgoing, learners, nextLearners, leavesJoint
	isMember := func(id uint64) bool { return slices.Contains(m.members(), id) }
	m.retired = append(slices.DeleteFunc(before, isMember), m.retired...)
}

func (m machine) toEvent(kind string) event {
	return event{
		kind: kind, index: m.index, term: m.term, voters: m.voters, outgoing: m.outgoing,
		learners: append(slices.Clone(m.learners), m.nextLearners...), leavesJoint: m.leavesJoint,
	}
}

func (m machine) toConfState() *pb.ConfState {
	return &pb.ConfState{
		Voters: m.voters, VotersOutgoing: m.outgoing, Learners: m.learners, LearnersNext: m.nextLearners,
		AutoLeave: new(m.leavesJoint),
	}
}

func (m machine) toSnapshot() *pb.Snapshot {
	snapshot := &pb.Snapshot{Metadata: &pb.SnapshotMetadata{Index: new(m.index), Term: new(m.term), ConfState: m.toConfState()}}
	for _, id := range m.retired {
		snapshot.Data = append(snapshot.Data, byte(id))
	}
	return snapshot
}

func (r *replica) machineIn(metadata *pb.SnapshotMetadata, data []byte) *machine {
	m, state := &machine{index: metadata.GetIndex(), term: metadata.GetTerm()}, metadata.GetConfState()
	m.adopt(state.Voters, state.VotersOutgoing, state.Learners, state.LearnersNext, state.GetAutoLeave())
	for _, id := range data {
		m.retired = append(m.retired, uint64(id))
	}
	return m
}

// A storage is the library's MemoryStorage, with snapshots made on demand.
type storage struct {
	*raft.MemoryStorage
	onDisk  disk
	machine machine
	// A slow snapshot is begun by one call, and returned by the next.
	isSlow bool
	begun  *machine
}

func (s *storage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	state := &pb.HardState{Term: new(s.onDisk.term), Vote: new(s.onDisk.vote), Commit: new(s.onDisk.commit)}
	return state, s.machine.toConfState(), nil
}

func (s *storage) Snapshot() (none *pb.Snapshot, _ error) {
	current, begun := s.machine, s.begun
	if first, _ := s.FirstIndex(); s.isSlow && (begun == nil || begun.index+1 < first) {
		s.begun = &current
		return none, raft.ErrSnapshotTemporarilyUnavailable
	} else if s.begun = nil; s.isSlow {
		current = *begun
	}
	return current.toSnapshot(), nil
}
