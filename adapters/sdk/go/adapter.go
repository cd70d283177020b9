// Package sdk runs Agora's schedules over a replica. It owns the network, the disks, the clocks,
// the clients and the wire. docs/adapters.md walks through an adapter that uses it.
package sdk

import "math/bits"

// ElectionTicks is the shortest election timeout. The longest is one tick under twice as long.
const ElectionTicks = 4

// An ID names a node, from 1 to at most 7.
type ID = uint8

// A Set of nodes has bit `id` set for each.
type Set uint8

func (s Set) Has(id ID) bool { return s&(1<<id) != 0 }

// Setup is the cluster that a schedule starts from.
type Setup struct {
	Nodes            uint8
	Voters, Learners Set
	// Faulty is the set of the Byzantine voters.
	Faulty  Set
	Options uint32
	Seed    uint32
}

// Has says whether the manifest's option of that number is on.
func (s Setup) Has(option uint8) bool { return s.Options&(1<<option) != 0 }

// An Adapter says how to run one library. D is what a node keeps on its disk.
type Adapter[D, R any] struct {
	Manifest Manifest
	// Library is the import path of the library. A panic in it is a finding.
	Library string
	// Format prepares a node's empty disk. It may be nil.
	Format func(disk *D, id ID, setup Setup)
	// Checkpoint says where a node starts from. If it is nil, a node starts before position 1 with
	// the setup's members.
	Checkpoint func(disk *D) Checkpoint
	// Start begins one life of a node.
	Start func(node *Node, disk *D) R
	// Copy copies a message's body, so that it can be delivered twice or mutated. If it is nil, the
	// receivers share the body, and the manifest can have no Fields.
	Copy func(body any) any
}

// A Replica is a state machine that does nothing between calls.
type Replica interface {
	Receive(from ID, body any)
	// Tick lets one tick pass. A hurried node draws its shortest timeout, any other its longest.
	Tick(hurried bool)
	Submit(Request)
}

// A Worker is a replica that works in stages, which a schedule can slow down.
type Worker interface {
	// Work does one piece of work in one of the stages, and says whether there was any.
	Work(Stages) bool
}

// A ReceiptReader learns what became of each message that it sent with WantsReceipt.
type ReceiptReader interface {
	Receipt(to ID, body any, arrived bool)
}

// Stages is a set of the stages of a node's work.
type Stages uint8

const (
	StageOutput Stages = 1 << iota
	StageDisk
	StageApply
)

// A Request comes from a client or an operator.
type Request struct {
	Kind Operation
	// Number names a Write or a Read. It is also the value to write. For a Combine, it is how many
	// of the next writes and changes go into one proposal.
	Number uint32
	// Peer is the other node of a Transfer or an Unreachable.
	Peer ID
	// Change belongs to a ChangeMembers.
	Change Change
	// Keep is how many applied entries a Compact leaves.
	Keep uint32
}

// A Change of members. With no node in it, it leaves a joint configuration.
type Change uint32

func (c Change) Voters() Set   { return Set(c) }
func (c Change) Learners() Set { return Set(c >> 8) }
func (c Change) Removed() Set  { return Set(c >> 16) }

// Style is 0 for the simplest way, 1 for the library's choice, 2 for a joint configuration that
// ends by itself, and 3 for one that does not.
func (c Change) Style() uint8 { return uint8(c>>24) & 3 }

// Value is what a node decides for the change.
func (c Change) Value() uint32 { return uint32(c) | 1<<31 }

// Members is a membership. Outgoing and NextLearners are empty unless it is joint.
type Members struct {
	Voters, Outgoing, Learners, NextLearners Set
	// LeavesJoint marks a joint configuration that ends by itself. Healing waits for that.
	LeavesJoint bool
}

func (m Members) All() Set { return m.Voters | m.Outgoing | m.Learners | m.NextLearners }

func (m Members) isQuorum(nodes Set) bool {
	isMajority := func(half Set) bool { return 2*bits.OnesCount8(uint8(half&nodes)) > bits.OnesCount8(uint8(half)) }
	return isMajority(m.Voters) && (m.Outgoing == 0 || isMajority(m.Outgoing))
}

// A Checkpoint is the state after every decision up to Position.
type Checkpoint struct {
	Position, Round uint64
	Members         Members
}

// A Message is a body to deliver, and what reports call it.
type Message struct {
	To ID
	// Kind is a number in the manifest's Messages.
	Kind            uint8
	WantsReceipt    bool
	Detail          uint32
	Round, Position uint64
	Body            any
}

// A State is what a node is doing, and in which term or view.
type State struct {
	// Name is a number in the manifest's States.
	Name  uint8
	Round uint64
	// Only a manifest with Logs needs the vote.
	Vote ID
	// With Logs, the commit index. Where each position has its own rounds, the round's position.
	Commit uint64
}
