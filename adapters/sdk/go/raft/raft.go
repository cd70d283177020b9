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
}

// Manifest names the family's states, the given options, and every kind of message but the unused.
func Manifest(offered []uint8, unused ...uint8) sdk.Manifest {
	m := sdk.Manifest{
		Family:   "raft",
		States:   map[uint8]string{Follower: "follower", PreCandidate: "pre-candidate", Candidate: "candidate", Leader: "leader"},
		Messages: map[uint8]string{},
		Options:  map[uint8]sdk.Option{},
	}
	for kind := VoteRequest; kind <= SnapshotReply; kind++ {
		m.Messages[kind] = messages[kind]
	}
	for _, kind := range unused {
		delete(m.Messages, kind)
	}
	for _, number := range offered {
		m.Options[number] = sdk.Option{Name: options[number][0], Description: options[number][1]}
	}
	return m
}
