// Starts a node from its disk, with the configuration that a schedule's options ask for.

package main

import (
	"math"
	"reflect"

	"agora/sdk"
	family "agora/sdk/raft"
	raft "go.etcd.io/raft/v3"
)

// Two entries in a message, or six writes.
const quotaBytes = 24

func startNode(on *sdk.Node, d *disk) sdk.Replica {
	setup := family.SetupOf(on)
	n := &node{Node: on, store: load(d, setup.Has(family.SlowSnapshots)), disk: d, state: d.state}
	config := configure(setup)
	config.ID, config.Storage, config.Applied = uint64(on.ID), n.store, d.machine.Position
	n.threads = setup.Has(family.AsyncWrites) && enableStorageThreads(config)
	n.earlyApply = setup.Has(family.EarlyApply)
	n.reportEntries(d.entries[min(int(d.machine.Position-d.baseIndex), len(d.entries)):])
	raw, err := raft.NewRawNode(config)
	must(err)
	n.raw, n.timeout = raw, electionTimeout(raw)
	status := raw.BasicStatus()
	n.state = votes{get(status.Term), get(status.Vote), get(status.Commit)}
	n.reportState()
	if setup.Has(family.Bootstrap) && setup.Voters.Has(on.ID) && d.state == (votes{}) {
		must(raw.Bootstrap(founders(setup.Voters)))
	}
	return n
}

func configure(setup sdk.Setup) *raft.Config {
	limit := func(option uint8, small, large uint64) uint64 {
		if setup.Has(option) {
			return small
		}
		return large
	}
	quota := limit(family.SmallQuotas, quotaBytes, math.MaxUint64)
	config := &raft.Config{
		ElectionTick:              sdk.ElectionTicks,
		HeartbeatTick:             1,
		PreVote:                   setup.Has(family.PreVote),
		CheckQuorum:               setup.Has(family.CheckQuorum),
		MaxSizePerMsg:             limit(family.SmallMessages, 0, quota),
		MaxUncommittedEntriesSize: quota,
		MaxCommittedSizePerReady:  limit(family.SmallApplies, 1, math.MaxUint64),
		MaxInflightMsgs:           int(limit(family.NarrowWindow, 2, 32)),
		DisableProposalForwarding: setup.Has(noForwarding),
		Logger:                    logger{},
	}
	if setup.Has(family.LeaseReads) {
		config.ReadOnlyOption = raft.ReadOnlyLeaseBased
	}
	// A safeguard that the library offers is always on: what happens without it is documented.
	if safeguard := reflect.ValueOf(config).Elem().FieldByName("StepDownOnRemoval"); safeguard.IsValid() {
		safeguard.SetBool(true)
	}
	if window := reflect.ValueOf(config).Elem().FieldByName("MaxInflightBytes"); window.IsValid() {
		window.SetUint(quota)
	}
	return config
}

// founders each become an entry of term 1, whose context says which change it is.
func founders(voters sdk.Set) (peers []raft.Peer) {
	for _, id := range ids(voters) {
		peers = append(peers, raft.Peer{ID: id, Context: le.AppendUint32(nil, 1<<id)})
	}
	return peers
}
