// A small adapter for etcd raft v3.6, which docs/adapters.md walks through.
package main

import (
	"encoding/binary"
	"io"
	"log"

	"agora/sdk"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

func main() {
	messages := map[uint8]string{}
	for _, kind := range []pb.MessageType{
		pb.MsgProp, pb.MsgApp, pb.MsgAppResp, pb.MsgVote, pb.MsgVoteResp,
		pb.MsgHeartbeat, pb.MsgHeartbeatResp, pb.MsgReadIndex, pb.MsgReadIndexResp,
	} {
		messages[uint8(kind)+1] = kind.String()
	}
	sdk.Serve(sdk.Adapter[disk, sdk.Replica]{
		Manifest: sdk.Manifest{
			Messages:   messages,
			States:     map[uint8]string{0: "follower", 1: "candidate", 2: "leader"},
			Operations: []sdk.Operation{sdk.Read, sdk.Crash, sdk.CrashInWrite, sdk.Duplicate},
		},
		Library: "go.etcd.io/raft/v3",
		Format:  format,
		Start:   start,
	})
}

// disk is what survives a crash.
type disk struct{ *raft.MemoryStorage }

func format(d *disk, _ sdk.ID, setup sdk.Setup) {
	first := pb.SnapshotMetadata{Index: 1, Term: 1}
	for id := uint64(1); id <= uint64(setup.Nodes); id++ {
		first.ConfState.Voters = append(first.ConfState.Voters, id)
	}
	d.MemoryStorage = raft.NewMemoryStorage()
	must(d.ApplySnapshot(pb.Snapshot{Metadata: first}))
	must(d.SetHardState(pb.HardState{Term: 1, Commit: 1}))
}

type replica struct {
	node *sdk.Node
	disk *disk
	raw  *raft.RawNode
	// Ticks since it last campaigned or heard from a leader.
	quiet int
}

func start(node *sdk.Node, d *disk) sdk.Replica {
	raw, err := raft.NewRawNode(&raft.Config{
		ID:      uint64(node.ID),
		Storage: d,
		// The library's own timeout is random and cannot be seeded, so Tick campaigns instead.
		ElectionTick:    1 << 30,
		HeartbeatTick:   1,
		MaxSizePerMsg:   1 << 20,
		MaxInflightMsgs: 32,
		Logger:          &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
	})
	must(err)
	return &replica{node: node, disk: d, raw: raw}
}

func (r *replica) Receive(_ sdk.ID, body any) {
	m := body.(pb.Message)
	m.Entries = append([]pb.Entry(nil), m.Entries...) // The library edits what it is given.
	_ = r.raw.Step(m)
	if m.From == r.raw.BasicStatus().Lead {
		r.quiet = 0
	}
}

func (r *replica) Tick(hurried bool) {
	r.raw.Tick()
	if r.quiet++; hurried && r.quiet >= sdk.ElectionTicks {
		r.quiet = 0
		_ = r.raw.Campaign()
	}
}

func (r *replica) Submit(request sdk.Request) {
	number := binary.LittleEndian.AppendUint32(nil, request.Number)
	if request.Kind == sdk.Read {
		r.raw.ReadIndex(number)
	} else if err := r.raw.Propose(number); err != nil {
		r.node.Refuse(request.Number, err.Error())
	}
}

// Work handles one Ready, in the order that the library asks: store, send, apply.
func (r *replica) Work(sdk.Stages) bool {
	if !r.raw.HasReady() {
		return false
	}
	ready, status := r.raw.Ready(), r.raw.BasicStatus()
	r.node.Write(func() {
		must(r.disk.Append(ready.Entries))
		must(r.disk.SetHardState(status.HardState))
	})
	r.node.Enter(sdk.State{Name: uint8(status.RaftState), Round: status.Term})
	for _, m := range ready.Messages {
		m.Entries = append([]pb.Entry(nil), m.Entries...)
		r.node.Send(sdk.Message{To: sdk.ID(m.To), Kind: uint8(m.Type) + 1, Round: m.Term, Position: m.Index, Body: m})
	}
	for _, entry := range ready.CommittedEntries {
		r.node.Decide(entry.Index, entry.Term, numberIn(entry.Data))
		r.node.Acknowledge(numberIn(entry.Data), entry.Index)
	}
	for _, read := range ready.ReadStates {
		r.node.Answer(numberIn(read.RequestCtx), read.Index)
	}
	r.raw.Advance(ready)
	return true
}

// numberIn gives 0 for the empty entry with which a leader begins its term.
func numberIn(data []byte) uint32 {
	if len(data) == 0 {
		return 0
	}
	return binary.LittleEndian.Uint32(data)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
