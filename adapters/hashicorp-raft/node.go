// One running node, and the application on top of it.

package main

import (
	"encoding/binary"
	"io"
	"reflect"

	"agora/sdk"
	family "agora/sdk/raft"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// The library keeps waiting reads in a map by address, whose order varies above this size.
const maxReads = 8

var le = binary.LittleEndian

type node struct {
	*sdk.Node
	*transport
	raft *raft.Raft
	disk *disk
	// The library's latest configuration. GetConfiguration would wait for its main thread.
	servers reflect.Value
	state   sdk.State
	members sdk.Members
	// The index of the last command that was applied, which is all of the application's state.
	applied uint64
	// Each change of state starts an epoch. A leader is ready for reads after a barrier in its own.
	epoch, readyEpoch, reads int
}

func serverOf(id sdk.ID) string             { return string('0' + rune(id)) }
func idOf[Name ~string](server Name) sdk.ID { return server[0] - '0' }

func startNode(on *sdk.Node, d *disk) sdk.ThreadedReplica {
	n, config := &node{Node: on, transport: &transport{on: on, incoming: make(chan raft.RPC)}, disk: d}, raft.DefaultConfig()
	config.LocalID, config.Logger = raft.ServerID(serverOf(on.ID)), hclog.NewNullLogger()
	if sdk.Tracing() {
		config.Logger = hclog.New(&hclog.LoggerOptions{Level: hclog.Debug, Output: sdk.LogWriter{}, TimeFormat: "04:05.000"})
	}
	config.CommitTimeout, config.LeaderLeaseTimeout = sdk.Tick, config.HeartbeatTimeout
	config.ShutdownOnRemove = false
	configurePreVote(config, on.Setup.Has(family.PreVote))
	if on.Setup.Has(family.SmallMessages) {
		config.MaxAppendEntries = 1
	}
	if on.Setup.Has(noTrailingLogs) {
		config.TrailingLogs = 0
	} else if on.Setup.Has(fewTrailingLogs) {
		config.TrailingLogs = 2
	}
	s := &store{on, d, n.Report}
	if first := on.Setup.Voters | on.Setup.Learners; first.Has(on.ID) && d.term() == 0 {
		var members raft.Configuration
		for id := sdk.ID(1); id <= on.Setup.Nodes; id++ {
			server := raft.Server{ID: raft.ServerID(serverOf(id)), Address: raft.ServerAddress(serverOf(id))}
			if on.Setup.Learners.Has(id) {
				server.Suffrage = raft.Nonvoter
			}
			if first.Has(id) {
				members.Servers = append(members.Servers, server)
			}
		}
		must(raft.BootstrapCluster(config, s, s, s, n.transport, members))
	}
	r, err := raft.NewRaft(config, n, s, s, s, n.transport)
	must(err)
	n.raft, n.servers = r, sdk.PrivateField(r, "configurations", "latest", "Servers")
	r.RegisterObserver(raft.NewObserver(nil, false, func(*raft.Observation) bool { n.Report(); return false }))
	return n
}

func (n *node) Report() {
	if n.raft == nil {
		return
	}
	var members sdk.Members
	for i := range n.servers.Len() {
		suffrage, id := n.servers.Index(i).Field(0).Int(), idOf(n.servers.Index(i).Field(1).String())
		if raft.ServerSuffrage(suffrage) == raft.Voter {
			members.Voters |= 1 << id
		} else {
			members.Learners |= 1 << id
		}
	}
	if members != n.members {
		n.members = members
		n.Adopt(members)
	}
	names := [...]uint8{raft.Candidate: family.Candidate, raft.Leader: family.Leader, raft.Shutdown: family.Follower}
	if state := (sdk.State{Name: names[n.raft.State()], Round: n.disk.term()}); state != n.state {
		n.state, n.epoch = state, n.epoch+1
		n.Enter(state)
		if epoch := n.epoch; state.Name == family.Leader {
			go func() {
				if n.raft.Barrier(0).Error() == nil {
					n.readyEpoch = epoch
				}
			}()
		}
	}
}

func (n *node) Submit(r sdk.Request) {
	switch r.Kind {
	case sdk.Write:
		future := n.raft.Apply(le.AppendUint32(nil, r.Number), 0)
		if n.succeeds(r, future) {
			n.Acknowledge(r.Number, future.Index())
		}
	case sdk.Read:
		n.reads++
		n.read(r)
		n.reads--
	case sdk.ChangeMembers:
		n.change(r.Change)
	case sdk.Transfer:
		if r.Peer == n.ID {
			n.raft.LeadershipTransfer()
		} else if n.members.Voters.Has(r.Peer) {
			n.raft.LeadershipTransferToServer(raft.ServerID(serverOf(r.Peer)), raft.ServerAddress(serverOf(r.Peer)))
		}
	case sdk.Compact:
		n.raft.Snapshot()
	}
}

func (n *node) succeeds(r sdk.Request, future raft.Future) bool {
	err := future.Error()
	if err != nil {
		n.Refuse(r.Number, err.Error())
	}
	return err == nil
}

// read follows Consul: one barrier after winning an election, then VerifyLeader for each read.
func (n *node) read(r sdk.Request) {
	epoch, confirm := n.epoch, n.raft.VerifyLeader
	if n.readyEpoch != epoch || n.reads > maxReads || n.Setup.Has(barrierReads) {
		confirm = func() raft.Future { return n.raft.Barrier(0) }
	}
	if n.succeeds(r, confirm()) && n.epoch == epoch {
		n.Answer(r.Number, n.applied)
	}
}

func (n *node) change(c sdk.Change) {
	for id := sdk.ID(1); id <= n.Setup.Nodes; id++ {
		server, address := raft.ServerID(serverOf(id)), raft.ServerAddress(serverOf(id))
		switch {
		case c.Voters().Has(id):
			n.raft.AddVoter(server, address, 0, 0)
		case c.Learners().Has(id) && n.members.Voters.Has(id):
			n.raft.DemoteVoter(server, 0, 0)
		case c.Learners().Has(id):
			n.raft.AddNonvoter(server, address, 0, 0)
		case c.Removed().Has(id):
			n.raft.RemoveServer(server, 0, 0)
		}
	}
}

func (n *node) Stop() { n.raft.Shutdown() }

func (n *node) Apply(entry *raft.Log) any {
	n.applied = entry.Index
	n.Decide(entry.Index, entry.Term, le.Uint32(entry.Data))
	return nil
}

func (n *node) Snapshot() (raft.FSMSnapshot, error) { return applied(n.applied), nil }

func (n *node) Restore(from io.ReadCloser) error {
	err := binary.Read(from, le, &n.applied)
	// The snapshot that a node starts from is its checkpoint.
	if n.raft != nil {
		n.Node.Restore(sdk.Checkpoint{Position: n.applied, Members: n.members})
	}
	return err
}

type applied uint64

func (a applied) Persist(to raft.SnapshotSink) error { return binary.Write(to, le, a) }
func (applied) Release()                             {}
