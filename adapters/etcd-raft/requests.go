// The library's call for each request of a client or an operator.

package main

import (
	"agora/sdk"
	pb "go.etcd.io/raft/v3/raftpb"
)

func (n *node) Submit(r sdk.Request) {
	switch r.Kind {
	case sdk.Write, sdk.ChangeMembers:
		n.propose(r)
	case sdk.Combine:
		n.proposeCombined()
		n.combining = int(r.Number)
	case sdk.Read:
		n.raw.ReadIndex(le.AppendUint32(nil, r.Number))
	case sdk.Transfer:
		n.raw.TransferLeader(uint64(r.Peer))
	case sdk.Campaign:
		_ = n.raw.Campaign()
	case sdk.Unreachable:
		n.raw.ReportUnreachable(uint64(r.Peer))
	case sdk.Compact:
		n.compact(uint64(r.Keep))
	case sdk.ForgetLeader:
		_ = any(n.raw).(forgetter).ForgetLeader()
	}
}

func (n *node) propose(r sdk.Request) {
	switch {
	case n.combining > 0:
		if n.combined = append(n.combined, r); len(n.combined) == n.combining {
			n.proposeCombined()
		}
	case r.Kind == sdk.Write:
		n.refuseOn(n.raw.Propose(le.AppendUint32(nil, r.Number)), r)
	default:
		_ = n.raw.ProposeConfChange(encodeChange(r.Change))
	}
}

// proposeCombined makes one proposal of the requests that have been gathered.
func (n *node) proposeCombined() {
	requests := n.combined
	if n.combined, n.combining = nil, 0; requests == nil {
		return
	}
	var entries []entry
	for _, r := range requests {
		kind, data, err := pb.EntryNormal, le.AppendUint32(nil, r.Number), error(nil)
		if r.Kind == sdk.ChangeMembers {
			kind, data, err = pb.MarshalConfChange(encodeChange(r.Change))
		}
		must(err)
		entries = append(entries, held(&pb.Entry{Type: field(kind), Data: data}))
	}
	proposal := &pb.Message{Type: field(pb.MsgProp), From: field(uint64(n.ID)), Entries: entries}
	n.refuseOn(n.raw.Step(held(proposal)), requests...)
}

func (n *node) refuseOn(err error, requests ...sdk.Request) {
	for _, r := range requests {
		if err != nil && r.Kind == sdk.Write {
			n.Refuse(r.Number, err.Error())
		}
	}
}
