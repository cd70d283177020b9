//go:build !threads

// etcd raft before v3.6.

package regression

import (
	raft "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

func (r *replica) configureRelease(*raft.Config) {}

func (r *replica) route([]*pb.Message) { r.c.t.Fatal("this release has no asynchronous writes") }
