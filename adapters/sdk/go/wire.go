// The records that Agora and an adapter exchange. docs/wire.md defines them.

package sdk

import (
	"encoding/binary"
	"io"
	"math"
)

var le = binary.LittleEndian

const (
	eventStep = iota + 1
	eventStart
	eventState
	eventAppend
	eventRestore
	eventStored
	eventDecide
	eventMembers
	eventSend
	eventReceive
	eventRead
	eventAnswer
	eventPanic
	eventWrite
	eventAcknowledge
	eventRefuse
	eventVote
	eventCrashInWrite
	eventTick
	eventRecoveryTick
	eventGiveUp
	eventMutate
	eventBlock
	eventLock
	eventCertify
	eventTurn
	eventStop
	eventNote
)

// An op is one step of a schedule. `fields` says which of these each kind uses.
type op struct {
	kind Operation
	// Either may be a selector, such as newestLeader.
	node, peer uint8

	messageKind, group, direction, stages uint8
	spareLeader, lands, muted, skipsReads uint8
	nth, messageKinds, count, request     uint32
	change, mutation                      uint32
}

// fields gives those that fill the last three places of the operation's record.
func (o *op) fields() (third, fourth *uint8, word *uint32) {
	switch o.kind {
	case deliver, drop, deliverLate, Duplicate:
		return &o.peer, &o.messageKind, &o.nth
	case cut:
		return &o.group, &o.direction, &o.messageKinds
	case Write, Read, RetryRead, Combine:
		return &o.peer, &o.stages, &o.request
	case ChangeMembers:
		return &o.peer, &o.spareLeader, &o.change
	case CrashInWrite:
		return &o.peer, &o.lands, &o.count
	case recovery:
		return &o.group, &o.skipsReads, &o.count
	case round:
		return &o.group, &o.muted, &o.messageKinds
	case mutate:
		return &o.group, &o.messageKind, &o.mutation
	}
	return &o.peer, &o.stages, &o.count
}

// takeSchedule splits the first schedule off b, and appends its operations to ops.
func takeSchedule(b []byte, ops []op) (Setup, []op, []byte) {
	setup := Setup{b[0], Set(b[1]), Set(b[2]), Set(b[3]), le.Uint32(b[4:]), le.Uint32(b[8:])}
	count := le.Uint32(b[12:])
	for b = b[16:]; count > 0; count, b = count-1, b[8:] {
		ops = append(ops, op{kind: Operation(b[0]), node: b[1]})
		third, fourth, word := ops[len(ops)-1].fields()
		*third, *fourth, *word = b[2], b[3], le.Uint32(b[4:])
	}
	return setup, ops, b
}

func (m Members) packed() uint32 {
	return uint32(m.Voters) | uint32(m.Outgoing)<<8 | uint32(m.Learners)<<16 | uint32(m.NextLearners)<<24
}

// A trace collects the events of a batch.
type trace struct {
	out   io.Writer
	bytes []byte
	// Where the length of the open chunk goes.
	chunk int
	// A rehearsal records nothing.
	muted bool
	// A streamed event is sent at once, in case the process dies.
	streamed bool
}

func (t *trace) openChunk() {
	t.chunk = len(t.bytes)
	t.bytes = append(t.bytes, 0, 0, 0, 0)
}

func (t *trace) closeChunk(more uint32) {
	le.PutUint32(t.bytes[t.chunk:], uint32(len(t.bytes)-t.chunk-4)|more<<31)
}

func (t *trace) flush() error {
	_, err := t.out.Write(t.bytes)
	t.bytes = t.bytes[:0]
	return err
}

func (t *trace) record(kind, node, peer, label uint8, a, b uint64, c uint32) {
	if t.muted {
		return
	}
	// Agora refuses a number that is too large, but would believe its low bits.
	a, b = min(a, math.MaxUint32), min(b, math.MaxUint32)
	head := uint64(kind) | uint64(node)<<8 | uint64(peer)<<16 | uint64(label)<<24
	t.bytes = le.AppendUint64(le.AppendUint64(t.bytes, head|a<<32), b|uint64(c)<<32)
	if t.streamed {
		t.stream()
	}
}

func (t *trace) recordText(kind, node uint8, b uint64, c uint32, text string) {
	if t.muted {
		return
	}
	// A death must not part the record from its text.
	streamed := t.streamed
	t.streamed = false
	t.record(kind, node, 0, 0, uint64(len(text)), b, c)
	if t.bytes, t.streamed = append(t.bytes, text...), streamed; streamed {
		t.stream()
	}
}

func (t *trace) stream() {
	t.closeChunk(1)
	// The flush at the end of the batch reports a closed pipe.
	_ = t.flush()
	t.openChunk()
}
