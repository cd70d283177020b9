//go:build threads

// Asynchronous storage writes, where the library has them.

package main

import (
	raft "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

func enableStorageThreads(config *raft.Config) bool {
	config.AsyncStorageWrites = true
	return true
}

// route hands a message to the thread, or the network, that it is for.
func (n *node) route(m message) {
	switch get(m.To) {
	case raft.LocalAppendThread:
		w := write{entries: m.Entries, mustSync: len(m.Responses) > 0, then: m.Responses}
		w.setHardState(held(&pb.HardState{Term: m.Term, Vote: m.Vote, Commit: m.Commit}))
		if m.Snapshot != nil {
			w.setSnapshot(held(m.Snapshot))
		}
		n.writes = append(n.writes, w)
	case raft.LocalApplyThread:
		n.batches = append(n.batches, batch{m.Entries, m.Responses})
	default:
		n.send(m)
	}
}
