// Runs Agora's schedules over hashicorp/raft.
package main

import (
	"agora/sdk"
	family "agora/sdk/raft"
)

const (
	pipelining = family.FirstOwnOption + iota
	fastHeartbeats
	noTrailingLogs
	fewTrailingLogs
	barrierReads
	failFast
)

func main() {
	m := family.Manifest(append(preVoteOptions, family.SmallMessages), family.Proposal, family.ReadRequest, family.ReadReply)
	m.Messages[family.Other] = "reply"
	for number, option := range map[uint8][2]string{
		pipelining:      {"pipelining", "pipelined appends"},
		fastHeartbeats:  {"heartbeat_fast_path", "the heartbeat fast path"},
		noTrailingLogs:  {"no_trailing_logs", "no entries kept behind a snapshot"},
		fewTrailingLogs: {"few_trailing_logs", "two entries kept behind a snapshot"},
		barrierReads:    {"barrier_reads", "reads through Barrier in place of VerifyLeader"},
		failFast:        {"fail_fast", "calls that fail as soon as their request is held back"},
	} {
		m.Options[number] = sdk.Option{Name: option[0], Description: option[1]}
	}
	m.Operations = []sdk.Operation{sdk.Crash, sdk.CrashInWrite, sdk.Read, sdk.ChangeMembers, sdk.Transfer, sdk.Compact}
	// The library's NetworkTransport always has these two.
	m.Usual |= 1<<pipelining | 1<<fastHeartbeats
	m.MembersOnAppend, m.LeaderReads = true, true
	// A pipeline's timeout counts as contact, and a lease is checked up to one lease late.
	m.LeaseTicks = callTicks + 3*sdk.ElectionTicks
	sdk.ServeThreaded(sdk.Adapter[disk, sdk.ThreadedReplica]{
		Manifest:   m,
		Library:    "github.com/hashicorp/raft",
		Checkpoint: (*disk).checkpoint,
		Start:      startNode,
	})
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
