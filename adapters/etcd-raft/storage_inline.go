//go:build !threads

// A library without asynchronous storage writes.

package main

import raft "go.etcd.io/raft/v3"

func enableStorageThreads(*raft.Config) bool { return false }

func (n *node) route(m message) { n.send(m) }
