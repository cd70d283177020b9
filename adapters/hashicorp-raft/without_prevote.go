//go:build !prevote

package main

import "github.com/hashicorp/raft"

var preVoteOptions []uint8

func configurePreVote(*raft.Config, bool) {}
