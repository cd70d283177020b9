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

func kindOf(m message) uint8 {
	switch get(m.Type) {
	case pb.MsgVote:
		return family.VoteRequest
	case pb.MsgVoteResp:
		if get(m.Reject) {
			return family.VoteRefusal
		}
		return family.Vote
	case pb.MsgPreVote:
		return family.PreVoteRequest
	case pb.MsgPreVoteResp:
		return family.PreVoteReply
	case pb.MsgApp:
		return family.Append
	case pb.MsgAppResp:
		if get(m.Reject) {
			return family.AppendRefusal
		}
		return family.AppendAck
	case pb.MsgHeartbeat:
		return family.Heartbeat
	case pb.MsgHeartbeatResp:
		return family.HeartbeatReply
	case pb.MsgSnap:
		return family.Snapshot
	case pb.MsgProp:
		return family.Proposal
	case pb.MsgReadIndex:
		return family.ReadRequest
	case pb.MsgReadIndexResp:
		return family.ReadReply
	case pb.MsgTimeoutNow:
		return family.TimeoutNow
	}
	return family.Other
}
