// The replicated application, and how its values are written in the library's types.

package main

import (
	"encoding/binary"

	"agora/sdk"
	pb "go.etcd.io/raft/v3/raftpb"
)

var le = binary.LittleEndian

type machine struct {
	sdk.Checkpoint
	// An id is never used again once it has been removed.
	retired sdk.Set
}

func ids(set sdk.Set) (list []uint64) {
	for id := sdk.ID(1); id < 8; id++ {
		if set.Has(id) {
			list = append(list, uint64(id))
		}
	}
	return list
}

func setOf(ids []uint64) (set sdk.Set) {
	for _, id := range ids {
		set |= 1 << id
	}
	return set
}

// accepts rests on replicated state alone, so every node makes the same decision.
func (m *machine) accepts(c sdk.Change) bool {
	return (m.Members.Voters|c.Voters())&^c.Learners()&^c.Removed() != 0 && (c.Voters()|c.Learners())&m.retired == 0
}

func (m *machine) adopt(state confState) {
	before := m.Members.All()
	m.Members = sdk.Members{
		Voters:       setOf(state.Voters),
		Outgoing:     setOf(state.VotersOutgoing),
		Learners:     setOf(state.Learners),
		NextLearners: setOf(state.LearnersNext),
		LeavesJoint:  get(state.AutoLeave),
	}
	m.retired |= before &^ m.Members.All()
}

func (m *machine) confState() confState {
	return held(&pb.ConfState{
		Voters:         ids(m.Members.Voters),
		VotersOutgoing: ids(m.Members.Outgoing),
		Learners:       ids(m.Members.Learners),
		LearnersNext:   ids(m.Members.NextLearners),
		AutoLeave:      field(m.Members.LeavesJoint),
	})
}

func (m *machine) snapshot() snapshot {
	metadata := &pb.SnapshotMetadata{Index: field(m.Position), Term: field(m.Round), ConfState: m.confState()}
	return held(&pb.Snapshot{Data: []byte{byte(m.retired)}, Metadata: held(metadata)})
}

func machineAt(index, term uint64) *machine {
	return &machine{Checkpoint: sdk.Checkpoint{Position: index, Round: term}}
}

func machineIn(s snapshot) *machine {
	m := machineAt(get(s.Metadata.Index), get(s.Metadata.Term))
	m.adopt(s.Metadata.ConfState)
	if len(s.Data) == 1 {
		m.retired = sdk.Set(s.Data[0])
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
		return sdk.Change(number(change.Context)).Value(), change
	case pb.EntryConfChangeV2:
		change := &pb.ConfChangeV2{}
		must(unmarshal(e.Data, change))
		return sdk.Change(number(change.Context)).Value(), change
	}
	return number(e.Data), nil
}

func encodeChange(change sdk.Change) pb.ConfChangeI {
	var singles []single
	kinds := []pb.ConfChangeType{pb.ConfChangeAddNode, pb.ConfChangeAddLearnerNode, pb.ConfChangeRemoveNode}
	for i, set := range []sdk.Set{change.Voters(), change.Learners(), change.Removed()} {
		for _, id := range ids(set) {
			singles = append(singles, newSingle(kinds[i], id))
		}
	}
	context, transition := le.AppendUint32(nil, uint32(change)), pb.ConfChangeTransitionAuto
	switch style := change.Style(); {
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
