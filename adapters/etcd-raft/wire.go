// The records that Agora and an adapter exchange. docs/adapters.md defines them.

package main

import "encoding/binary"

const greeting = "agora-adapter 1\n"

const (
	opDeliver = iota + 1
	opDrop
	opDeliverLate
	opDuplicate
	opSettle
	opTick
	opTimeout
	opCut
	opHeal
	opCrash
	opRestart
	opStall
	opResume
	opWork
	opWrite
	opRead
	opChange
	opTransfer
	opCompact
	opUnreachable
	_ // The library has no way to ask for a snapshot.
	opForgetLeader
	opRecover
)

const (
	eventStep = iota + 1
	eventStart
	eventState
	eventAppend
	eventSnapshot
	eventStored
	eventApply
	eventMembers
	eventSend
	eventReceive
	eventReadBegin
	eventReadEnd
	eventPanic
)

const (
	optionPreVote       = 1
	optionCheckQuorum   = 1 << 1
	optionAsyncWrites   = 1 << 2
	optionSmallMessages = 1 << 5
	optionNarrowWindow  = 1 << 6
	optionSmallApplies  = 1 << 7
	optionEarlyApply    = 1 << 8
	optionSmallQuotas   = 1 << 9
)

const (
	stageReady = 1
	stageDisk  = 2
	stageApply = 4
	stageAll   = 7
)

const (
	// changeValue marks the value of a membership entry.
	changeValue = 1 << 31
	// probeValue marks the writes and reads that probe a healed cluster.
	probeValue = 1 << 30
)

var le = binary.LittleEndian

type setup struct {
	nodes, voters, learners uint8
	options                 uint32
}

type op struct {
	kind, node, peer, sort uint8
	n                      uint32
}

// takeSchedule splits the first schedule off b.
func takeSchedule(b []byte) (setup, []op, []byte) {
	s := setup{b[0], b[1], b[2], le.Uint32(b[4:])}
	ops := make([]op, le.Uint32(b[8:]))
	b = b[12:]
	for i := range ops {
		ops[i] = op{b[0], b[1], b[2], b[3], le.Uint32(b[4:])}
		b = b[8:]
	}
	return s, ops, b
}

type trace struct {
	bytes []byte
	// A rehearsal records nothing.
	muted bool
}

func (t *trace) record(kind, node, peer, sort uint8, a, b uint64, c uint32) {
	if t.muted {
		return
	}
	head := uint64(kind) | uint64(node)<<8 | uint64(peer)<<16 | uint64(sort)<<24
	t.bytes = le.AppendUint64(le.AppendUint64(t.bytes, head|a<<32), uint64(uint32(b))|uint64(c)<<32)
}

func (t *trace) note(kind, node uint8, a, b uint64, c uint32) {
	t.record(kind, node, 0, 0, a, b, c)
}
