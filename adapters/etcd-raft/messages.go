// Names the library's messages, and hands them to the network.

package main

import (
	"slices"

	"agora/sdk"
	family "agora/sdk/raft"
	pb "go.etcd.io/raft/v3/raftpb"
)

func (n *node) send(m message) {
	out := sdk.Message{
		To: sdk.ID(get(m.To)), Kind: kindOf(m),
		Round: get(m.Term), Position: get(m.Index), Detail: uint32(len(m.Entries)),
	}
	switch out.Kind {
	case family.Snapshot:
		// The leader waits to be told what became of it.
		out.Position, out.WantsReceipt = get(m.Snapshot.Metadata.Index), true
	case family.ReadRequest, family.ReadReply:
		if out.Detail > 0 {
			out.Detail = number(m.Entries[0].Data)
		}
	case family.Vote:
		n.Vote(family.Vote, out.Round, 0, uint32(out.To))
	}
	// The library goes on writing to the array behind the entries, and to a proposal's own.
	if out.Kind == family.Proposal {
		m = copyMessage(m)
	} else {
		m.Entries = slices.Clone(m.Entries)
	}
	out.Body = m
	n.Send(out)
}

// kinds is an array, since every message goes through it.
var kinds = [...]uint8{
	pb.MsgVote:          family.VoteRequest,
	pb.MsgVoteResp:      family.Vote,
	pb.MsgPreVote:       family.PreVoteRequest,
	pb.MsgPreVoteResp:   family.PreVoteReply,
	pb.MsgApp:           family.Append,
	pb.MsgAppResp:       family.AppendAck,
	pb.MsgHeartbeat:     family.Heartbeat,
	pb.MsgHeartbeatResp: family.HeartbeatReply,
	pb.MsgSnap:          family.Snapshot,
	pb.MsgProp:          family.Proposal,
	pb.MsgReadIndex:     family.ReadRequest,
	pb.MsgReadIndexResp: family.ReadReply,
	pb.MsgTimeoutNow:    family.TimeoutNow,
}

func kindOf(m message) uint8 {
	switch t := get(m.Type); {
	case t == pb.MsgVoteResp && get(m.Reject):
		return family.VoteRefusal
	case t == pb.MsgAppResp && get(m.Reject):
		return family.AppendRefusal
	case uint(t) < uint(len(kinds)) && kinds[t] != 0:
		return kinds[t]
	}
	return family.Other
}
