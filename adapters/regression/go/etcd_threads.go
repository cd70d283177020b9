//go:build threads

// What etcd raft has from v3.6 on.

package regression

import (
	raft "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

func (r *replica) configureRelease(config *raft.Config) {
	config.AsyncStorageWrites = r.has("async_writes")
	config.StepDownOnRemoval = true
	config.MaxInflightBytes = config.MaxUncommittedEntriesSize
}

// route hands each message to the thread, or the network, that it is for.
func (r *replica) route(messages []*pb.Message) {
	for _, m := range messages {
		u := update{entries: m.Entries, mustSync: len(m.Responses) > 0, then: m.Responses}
		switch m.GetTo() {
		case raft.LocalAppendThread:
			u.term, u.vote, u.commit = m.GetTerm(), m.GetVote(), m.GetCommit()
			if m.Snapshot != nil && m.Snapshot.GetMetadata().GetIndex() > 0 {
				u.snapshot = r.machineIn(m.Snapshot.GetMetadata(), m.Snapshot.GetData())
			}
			r.toWrite = append(r.toWrite, u)
		case raft.LocalApplyThread:
			r.toApply = append(r.toApply, u)
		default:
			r.send(m)
		}
	}
}
