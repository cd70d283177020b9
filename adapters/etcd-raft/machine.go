// The replicated application, and how its values are written in the library's types.

package main

import pb "go.etcd.io/raft/v3/raftpb"

// Each set of nodes has bit `id` set for each member.
type machine struct {
	index, term uint64
	// Voters, outgoing voters, learners and next learners.
	members   [4]uint8
	autoLeave bool
	// An id is never used again once it has been removed.
	retired uint8
	probed  uint8
}

func ids(set uint8) (list []uint64) {
	for id := uint64(1); id < 8; id++ {
		if set&(1<<id) != 0 {
			list = append(list, id)
		}
	}
	return list
}

func (m *machine) everyone() uint8 {
	return m.members[0] | m.members[1] | m.members[2] | m.members[3]
}

func (m *machine) packedMembers() uint32 { return le.Uint32(m.members[:]) }

// accepts rests on replicated state alone, so every node makes the same decision.
func (m *machine) accepts(change uint32) bool {
	add, demote, remove := uint8(change), uint8(change>>8), uint8(change>>16)
	return (m.members[0]|add)&^demote&^remove != 0 && (add|demote)&m.retired == 0
}

func (m *machine) adopt(state confState) {
	before := m.everyone()
	for i, list := range [][]uint64{state.Voters, state.VotersOutgoing, state.Learners, state.LearnersNext} {
		m.members[i] = 0
		for _, id := range list {
			m.members[i] |= 1 << id
		}
	}
	m.autoLeave = get(state.AutoLeave)
	m.retired |= before &^ m.everyone()
}

func (m *machine) confState() confState {
	return held(&pb.ConfState{
		Voters:         ids(m.members[0]),
		VotersOutgoing: ids(m.members[1]),
		Learners:       ids(m.members[2]),
		LearnersNext:   ids(m.members[3]),
		AutoLeave:      field(m.autoLeave),
	})
}

func (m *machine) snapshot() snapshot {
	metadata := &pb.SnapshotMetadata{Index: field(m.index), Term: field(m.term), ConfState: m.confState()}
	return held(&pb.Snapshot{Data: []byte{m.retired, m.probed}, Metadata: held(metadata)})
}

func machineIn(s snapshot) *machine {
	m := &machine{index: get(s.Metadata.Index), term: get(s.Metadata.Term)}
	m.adopt(s.Metadata.ConfState)
	if len(s.Data) == 2 {
		m.retired, m.probed = s.Data[0], s.Data[1]
	}
	return m
}

// number is what a payload or a context holds, or 0.
func number(b []byte) uint32 {
	if len(b) != 4 {
		return 0
	}
	return le.Uint32(b)
}

// decode gives an entry's value, and its membership change if it is one.
func decode(e entry) (uint32, pb.ConfChangeI) {
	switch get(e.Type) {
	case pb.EntryConfChange:
		change := &pb.ConfChange{}
		must(unmarshal(e.Data, change))
		return changeValue | number(change.Context), change
	case pb.EntryConfChangeV2:
		change := &pb.ConfChangeV2{}
		must(unmarshal(e.Data, change))
		return changeValue | number(change.Context), change
	}
	return number(e.Data), nil
}

func encodeChange(change uint32) pb.ConfChangeI {
	var singles []single
	kinds := []pb.ConfChangeType{pb.ConfChangeAddNode, pb.ConfChangeAddLearnerNode, pb.ConfChangeRemoveNode}
	for i, kind := range kinds {
		for _, id := range ids(uint8(change >> (8 * i))) {
			singles = append(singles, newSingle(kind, id))
		}
	}
	context, transition := le.AppendUint32(nil, change), pb.ConfChangeTransitionAuto
	switch style := change >> 24; {
	case len(singles) == 0:
		return &pb.ConfChangeV2{}
	case style == 0 && len(singles) == 1:
		return asOldChange(singles[0], context)
	case style == 2:
		transition = pb.ConfChangeTransitionJointImplicit
	case style == 3:
		transition = pb.ConfChangeTransitionJointExplicit
	}
	return &pb.ConfChangeV2{Transition: field(transition), Changes: singles, Context: context}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
