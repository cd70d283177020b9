package sdk

import (
	"runtime"
	"slices"
)

// probeValue marks the writes and reads that probe a healed cluster.
const probeValue = 1 << 30

// A Node is all that one life of a replica can do outside itself. After a crash it does nothing.
type Node struct {
	ID    ID
	Setup Setup

	world   *world
	replica Replica
	worker  Worker
	bubble  *bubble
	crashed bool
	stalled Stages
	// The node crashes in the write that counts this down to zero.
	writesLeft uint32
	lastLands  bool

	state   State
	decided uint64
	members Members
	// The writes whose clients are waiting.
	waiting []uint32
	// Its latest read, until that is answered.
	openRead      uint32
	probeAnswered bool
	probeDecided  bool
	// Whether it has changed its state, or sent anything as a non-leader.
	hasReacted bool
}

func (n *Node) record(kind, peer, label uint8, a, b uint64, c uint32) {
	if (a|b)>>29 != 0 && n.world.byzantine {
		a, b = folded(a), folded(b)
	}
	if !n.crashed {
		n.world.trace.record(kind, n.ID, peer, label, a, b, c)
	}
}

func (n *Node) leads() bool { return int(n.state.Name) == n.world.leaderState }

// Send puts a message in flight. The body must not change afterwards.
func (n *Node) Send(m Message) {
	if n.countSend(); n.crashed {
		return
	}
	n.hasReacted = n.hasReacted || !n.leads()
	p := packet{from: n.ID, to: m.To, kind: m.Kind, wantsReceipt: m.WantsReceipt, body: m.Body}
	if n.world.byzantine {
		p.origin = &origin{n, n.state.roundNumber()}
		n.world.remember(n.ID, p)
	}
	n.record(eventSend, m.To, m.Kind, m.Round, m.Position, m.Detail)
	if traced != nil {
		n.world.noteFields(m.Body)
	}
	n.world.net.send(p)
}

// Write makes one change to the disk, whole and durable. Every change goes through it, since the
// node can crash here, and with its own threads can wait here for a slow disk.
func (n *Node) Write(change func()) {
	if n.bubble != nil {
		n.bubble.awaitDisk()
	}
	if !n.crashed && n.writesLeft > 0 {
		if n.writesLeft--; n.writesLeft == 0 {
			n.record(eventCrashInWrite, 0, flag(n.lastLands), 0, 0, 0)
			n.crashed = true
			if n.lastLands {
				change()
			}
		}
	}
	if !n.crashed {
		change()
	} else if n.bubble != nil {
		runtime.Goexit()
	}
}

// Enter reports the node's state.
func (n *Node) Enter(s State) {
	n.hasReacted = n.hasReacted || s.Name != n.state.Name || s.Round != n.state.Round
	n.state = s
	if n.world.byzantine && !n.crashed {
		n.world.newestRound = max(n.world.newestRound, s.roundNumber())
	}
	n.record(eventState, s.Vote, s.Name, s.Round, s.Commit, 0)
}

// Decide reports that the library has handed over a value for good: a write's number, the Value
// of a change or a block, or 0 for one of its own. Positions rise, and may leave gaps.
func (n *Node) Decide(position, round uint64, value uint32) {
	n.decided = position
	if value&probeValue != 0 && !n.crashed && !n.Setup.IsFaulty(n.ID) {
		n.probeDecided = true
		n.world.firstProbe = min(n.world.firstProbe, position)
	}
	n.record(eventDecide, 0, 0, position, round, value)
}

// Restore reports that a snapshot has replaced the node's state.
func (n *Node) Restore(c Checkpoint) {
	n.decided, n.members = c.Position, c.Members
	n.record(eventRestore, 0, 0, c.Position, c.Round, c.Members.packed())
}

// Adopt reports the membership that the node now goes by.
func (n *Node) Adopt(m Members) {
	n.members = m
	n.record(eventMembers, 0, 0, n.decided, 0, m.packed())
}

// Vote reports that the node has bound itself to one value for a kind of message, a round and a
// position.
func (n *Node) Vote(kind uint8, round, position uint64, value uint32) {
	n.record(eventVote, 0, kind, round, position, value)
}

// Acknowledge tells a write's client, if it waits at this node, where the write was decided.
func (n *Node) Acknowledge(write uint32, position uint64) {
	if at := slices.Index(n.waiting, write); at >= 0 {
		n.waiting = slices.Delete(n.waiting, at, at+1)
		n.record(eventAcknowledge, 0, 0, position, 0, write)
	}
}

// Answer serves a read from the node's state, once it has decided up to the position.
func (n *Node) Answer(read uint32, position uint64) {
	if read == n.openRead {
		n.openRead = 0
	}
	n.probeAnswered = n.probeAnswered || read&probeValue != 0
	n.record(eventAnswer, 0, 0, position, 0, read)
}

// Refuse gives a client an error. A refused write may still take effect.
func (n *Node) Refuse(request uint32, reason string) {
	if !n.crashed {
		n.world.trace.recordText(eventRefuse, n.ID, 0, request, reason)
	}
}

// Stop ends the node for good, as an application does once it has been removed.
func (n *Node) Stop() {
	if !n.crashed {
		n.record(eventStop, 0, 0, 0, 0, 0)
		n.crashed = true
		n.world.stoppedForGood |= 1 << n.ID
	}
}

// Appended reports an entry that replaces the log from its index on, for a manifest with Logs.
func (n *Node) Appended(index, term uint64, value uint32) {
	n.record(eventAppend, 0, 0, index, term, value)
}

// Stored reports that a term's entries are durable up to the index, for a manifest with Logs.
// Term 0 stands for a snapshot.
func (n *Node) Stored(index, term uint64) { n.record(eventStored, 0, 0, index, term, 0) }

func flag(set bool) uint8 {
	if set {
		return 1
	}
	return 0
}
