//go:build pointers

// The library's protobuf types, where their fields are pointers.

package main

import (
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

type (
	entry     = *pb.Entry
	message   = *pb.Message
	snapshot  = *pb.Snapshot
	hardState = *pb.HardState
	confState = *pb.ConfState
	single    = *pb.ConfChangeSingle
)

func field[T any](value T) *T { return &value }
func held[T any](value *T) *T { return value }

func get[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

func newSingle(kind pb.ConfChangeType, id uint64) single {
	return &pb.ConfChangeSingle{Type: &kind, NodeId: &id}
}

func asOldChange(s single, context []byte) pb.ConfChangeI {
	return &pb.ConfChange{Type: s.Type, NodeId: s.NodeId, Context: context}
}

func unmarshal(data []byte, into proto.Message) error { return proto.Unmarshal(data, into) }

// copyMessage shares only what the library never writes to: it edits the entries of a proposal.
func copyMessage(m message) message {
	c := field(get(m))
	c.Entries = append([]entry(nil), m.Entries...)
	for i := 0; i < len(c.Entries) && m.GetType() == pb.MsgProp; i++ {
		c.Entries[i] = field(get(c.Entries[i]))
	}
	return c
}
