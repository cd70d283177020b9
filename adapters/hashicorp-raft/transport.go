// The library's calls, as messages. They behave as they do over its NetworkTransport.

package main

import (
	"bytes"
	"errors"
	"io"
	"time"

	"agora/sdk"
	family "agora/sdk/raft"
	"github.com/hashicorp/raft"
)

const callTicks = 2 * sdk.ElectionTicks

var errUnreachable = errors.New("the peer did not answer")

type request struct {
	call     int
	label    sdk.Message
	command  any
	snapshot []byte
	// In a pipeline, the call before this one.
	after int
}

type reply struct {
	call int
	raft.RPCResponse
}

type transport struct {
	on       *sdk.Node
	serials  *disk
	incoming chan raft.RPC
	closed   chan struct{}
	fastPath func(raft.RPC)
	waiting  map[int]chan reply
	// The calls that have arrived, by sender and number.
	arrived map[[2]int]bool
}

func newTransport(on *sdk.Node, d *disk) *transport {
	return &transport{on, d, make(chan raft.RPC), make(chan struct{}), nil, map[int]chan reply{}, map[[2]int]bool{}}
}

func (t *transport) begin(to raft.ServerID, r request) int {
	r.call = t.serials.next()
	t.waiting[r.call] = make(chan reply, 1)
	m := r.label
	m.To, m.Body, m.WantsReceipt = idOf(to), &r, t.on.Setup.Has(failFast)
	t.on.Send(m)
	return r.call
}

func await[Response any](t *transport, call int, into *Response) error {
	defer delete(t.waiting, call)
	select {
	case r := <-t.waiting[call]:
		if response, ok := r.Response.(*Response); ok {
			*into = *response
		}
		return r.Error
	case <-time.After(callTicks * sdk.Tick):
	case <-t.closed:
	}
	return errUnreachable
}

func (t *transport) Receipt(to sdk.ID, body any, arrived bool) {
	if !arrived {
		t.Receive(to, reply{body.(*request).call, raft.RPCResponse{Error: errUnreachable}})
	}
}

func (t *transport) Receive(from sdk.ID, body any) {
	if r, ok := body.(reply); ok {
		select {
		case t.waiting[r.call] <- r:
		default:
		}
		return
	}
	r, responses := body.(*request), make(chan raft.RPCResponse, 1)
	// A pipeline is one connection, so nothing arrives after a gap.
	if r.after != 0 && !t.arrived[[2]int{int(from), r.after}] {
		return
	}
	t.arrived[[2]int{int(from), r.call}] = true
	rpc, incoming := raft.RPC{Command: r.command, Reader: bytes.NewReader(r.snapshot), RespChan: responses}, t.incoming
	if r.label.Kind == family.Heartbeat && t.fastPath != nil && t.on.Setup.Has(fastHeartbeats) {
		t.fastPath(rpc)
		incoming = nil
	}
	for {
		select {
		case incoming <- rpc:
			incoming = nil
		case response := <-responses:
			t.respond(from, r, response)
			return
		case <-t.closed:
			return
		}
	}
}

func (t *transport) respond(to sdk.ID, r *request, response raft.RPCResponse) {
	m := sdk.Message{To: to, Kind: family.Other, Round: r.label.Round, Body: reply{r.call, response}}
	vote, _ := response.Response.(*raft.RequestVoteResponse)
	appended, _ := response.Response.(*raft.AppendEntriesResponse)
	switch kind := r.label.Kind; {
	case vote != nil && vote.Granted:
		m.Kind = family.Vote
		t.on.Vote(family.Vote, m.Round, 0, uint32(to))
	case kind == family.VoteRequest:
		m.Kind = family.VoteRefusal
	case kind == family.PreVoteRequest:
		m.Kind = family.PreVoteReply
	case kind == family.Snapshot:
		m.Kind = family.SnapshotReply
	case kind == family.Heartbeat:
		m.Kind = family.HeartbeatReply
	case appended != nil && appended.Success:
		m.Kind, m.Position = family.AppendAck, r.label.Position+uint64(r.label.Detail)
	case kind == family.Append:
		m.Kind = family.AppendRefusal
	}
	t.on.Send(m)
}

// The library reuses its requests, so each is copied.
func requestOf[Command any](kind uint8, term, index uint64, command *Command) request {
	return request{label: sdk.Message{Kind: kind, Round: term, Position: index}, command: copyOf(command)}
}

func appendRequest(a *raft.AppendEntriesRequest) request {
	r := requestOf(family.Append, a.Term, a.PrevLogEntry, a)
	if r.label.Detail = uint32(len(a.Entries)); len(a.Entries) == 0 && a.PrevLogEntry|a.PrevLogTerm|a.LeaderCommitIndex == 0 {
		r.label.Kind = family.Heartbeat
	}
	return r
}

func (t *transport) AppendEntries(to raft.ServerID, _ raft.ServerAddress, a *raft.AppendEntriesRequest, into *raft.AppendEntriesResponse) error {
	return await(t, t.begin(to, appendRequest(a)), into)
}

func (t *transport) RequestVote(to raft.ServerID, _ raft.ServerAddress, a *raft.RequestVoteRequest, into *raft.RequestVoteResponse) error {
	return await(t, t.begin(to, requestOf(family.VoteRequest, a.Term, a.LastLogIndex, a)), into)
}

func (t *transport) TimeoutNow(to raft.ServerID, _ raft.ServerAddress, a *raft.TimeoutNowRequest, into *raft.TimeoutNowResponse) error {
	return await(t, t.begin(to, requestOf(family.TimeoutNow, 0, 0, a)), into)
}

func (t *transport) InstallSnapshot(to raft.ServerID, _ raft.ServerAddress, a *raft.InstallSnapshotRequest, into *raft.InstallSnapshotResponse, data io.Reader) (err error) {
	r := requestOf(family.Snapshot, a.Term, a.LastLogIndex, a)
	r.snapshot, err = io.ReadAll(data)
	must(err)
	return await(t, t.begin(to, r), into)
}

func (t *transport) Consumer() <-chan raft.RPC                               { return t.incoming }
func (t *transport) LocalAddr() raft.ServerAddress                           { return raft.ServerAddress(serverOf(t.on.ID)) }
func (t *transport) EncodePeer(_ raft.ServerID, a raft.ServerAddress) []byte { return []byte(a) }
func (t *transport) DecodePeer(a []byte) raft.ServerAddress                  { return raft.ServerAddress(a) }
func (t *transport) SetHeartbeatHandler(handle func(raft.RPC))               { t.fastPath = handle }
