//go:build !pointers

// The library's protobuf types, where their fields are plain values.

package main

import (
	pb "go.etcd.io/raft/v3/raftpb"
)

type (
	entry     = pb.Entry
	message   = pb.Message
	snapshot  = pb.Snapshot
	hardState = pb.HardState
	confState = pb.ConfState
	single    = pb.ConfChangeSingle
)

func field[T any](value T) T { return value }
func held[T any](value *T) T { return *value }
func get[T any](value T) T   { return value }

func newSingle(kind pb.ConfChangeType, id uint64) single { return single{Type: kind, NodeID: id} }

func asOldChange(s single, context []byte) pb.ConfChangeI {
	return pb.ConfChange{Type: s.Type, NodeID: s.NodeID, Context: context}
}

func unmarshal(data []byte, into interface{ Unmarshal([]byte) error }) error {
	return into.Unmarshal(data)
}

func copyMessage(m message) message {
	m.Entries = append([]entry(nil), m.Entries...)
	return m
}
