// Package raft has the numbers that every adapter of the Raft family shares.
package raft

import "agora/sdk"

// The kinds of message.
const (
	VoteRequest uint8 = iota + 1
	Vote
	VoteRefusal
	PreVoteRequest
	PreVoteReply
	Append
	AppendAck
	AppendRefusal
	Heartbeat
	HeartbeatReply
	Snapshot
	Proposal
	ReadRequest
	ReadReply
	TimeoutNow
	Other
	SnapshotReply
)

// Misnumbered is set in the Detail of an append whose entries do not follow on from its Position.
const Misnumbered uint32 = 1 << 31

// The states.
const (
	Follower uint8 = iota
	PreCandidate
	Candidate
	Leader
)

// The options that a plan can ask for. An adapter numbers its own from FirstOwnOption.
const (
	PreVote uint8 = iota
	CheckQuorum
	AsyncWrites
	BatchAppends
	LazyCommit
	SmallMessages
	NarrowWindow
	SmallApplies
	EarlyApply
	SmallQuotas
	LeaseReads
	MixedOptions
	Bootstrap
	SlowSnapshots
	RemovedNodesStop
	GroupCommit
	FirstOwnOption uint8 = 16
)

var messages = [...]string{
	"", "vote request", "vote", "vote refusal", "pre-vote request", "pre-vote reply", "append", "append ack",
	"append refusal", "heartbeat", "heartbeat reply", "snapshot", "forwarded proposal", "read request",
	"read reply", "order to campaign", "message", "snapshot reply",
}

var options = [...][2]string{
	{"pre_vote", "pre-vote"},
	{"check_quorum", "check-quorum"},
	{"async_writes", "asynchronous storage writes"},
	{"batch_appends", "batched appends"},
	{"lazy_commit", "no broadcast of the commit index"},
	{"small_messages", "one entry in each message"},
	{"narrow_window", "two appends in flight at most"},
	{"small_applies", "one committed entry at a time"},
	{"early_apply", "applying in parallel with storing"},
	{"small_quotas", "quotas of a few entries on what is sent or uncommitted"},
	{"lease_reads", "reads on a lease, with all clocks in step"},
	{"mixed_options", "the library's default settings on even-numbered nodes"},
	{"bootstrap", "a start from empty logs"},
	{"slow_snapshots", "snapshots that take time to make"},
	{"removed_nodes_stop", "removed nodes that stop"},
	{"group_commit", "group commit, with odd and even nodes as the groups"},
}

// SetupOf is the setup as one node sees it. With MixedOptions, an even-numbered node has none of the
// options before LeaseReads.
func SetupOf(node *sdk.Node) sdk.Setup {
	setup := node.Setup
	if setup.Has(MixedOptions) && node.ID%2 == 0 {
		setup.Options &^= 1<<LeaseReads - 1
	}
	return setup
}

// Manifest names the family's states, the given options, and every kind of message but the unused.
func Manifest(offered []uint8, unused ...uint8) sdk.Manifest {
	m := sdk.Manifest{
		Family:   "raft",
		States:   map[uint8]string{Follower: "follower", PreCandidate: "pre-candidate", Candidate: "candidate", Leader: "leader"},
		Messages: map[uint8]string{},
		Options:  map[uint8]sdk.Option{},
		OneClock: 1 << LeaseReads,
	}
	for kind := VoteRequest; kind <= SnapshotReply; kind++ {
		m.Messages[kind] = messages[kind]
	}
	for _, kind := range unused {
		delete(m.Messages, kind)
	}
	for _, number := range offered {
		m.Options[number] = sdk.Option{Name: options[number][0], Description: options[number][1]}
		m.Usual |= 1 << number & (1<<PreVote | 1<<CheckQuorum)
	}
	return m
}
