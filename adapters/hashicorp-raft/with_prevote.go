//go:build prevote

package main

import (
	family "agora/sdk/raft"
	"github.com/hashicorp/raft"
)

var preVoteOptions = []uint8{family.PreVote}

func configurePreVote(config *raft.Config, on bool) { config.PreVoteDisabled = !on }

func (t *transport) RequestPreVote(to raft.ServerID, _ raft.ServerAddress, a *raft.RequestPreVoteRequest, into *raft.RequestPreVoteResponse) error {
	return await(t.call(to, message(family.PreVoteRequest, a.Term, a.LastLogIndex, a), nil), into)
}
