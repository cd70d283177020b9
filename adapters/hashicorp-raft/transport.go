// The library's calls, as messages. They behave as they do over its NetworkTransport.

package main

import (
	"bytes"
	"errors"
	"io"

	"agora/sdk"
	family "agora/sdk/raft"
	"github.com/hashicorp/raft"
)

const callTicks = 2 * sdk.ElectionTicks

type request struct {
	command  any
	snapshot []byte
}

type transport struct {
	on       *sdk.Node
	incoming chan raft.RPC
	fastPath func(raft.RPC)
}

// The library reuses its requests, so each is copied.
func message[Command any](kind uint8, term, index uint64, command *Command, snapshot ...byte) sdk.Message {
	return sdk.Message{Kind: kind, Round: term, Position: index, Body: request{copyOf(command), snapshot}}
}

func (t *transport) call(to raft.ServerID, m sdk.Message, after *sdk.Call) *sdk.Call {
	m.To, m.WantsReceipt = idOf(to), t.on.Setup.Has(failFast)
	return t.on.Call(m, after)
}

func await[Response any](call *sdk.Call, into *Response) error {
	reply, ok := call.Wait(callTicks * sdk.Tick).(raft.RPCResponse)
	if !ok {
		return errors.New("the peer did not answer")
	}
	if response, ok := reply.Response.(*Response); ok {
		*into = *response
	}
	return reply.Error
}

func (t *transport) Receive(from sdk.ID, body any) {
	call, responses := body.(*sdk.IncomingCall), make(chan raft.RPCResponse, 1)
	r := call.Body.(request)
	rpc, incoming := raft.RPC{Command: r.command, Reader: bytes.NewReader(r.snapshot), RespChan: responses}, t.incoming
	if call.Kind == family.Heartbeat && t.fastPath != nil && t.on.Setup.Has(fastHeartbeats) {
		t.fastPath(rpc)
		incoming = nil
	}
	for {
		select {
		case incoming <- rpc:
			incoming = nil
		case response := <-responses:
			t.respond(from, call, response)
			return
		case <-t.on.Stopped():
			return
		}
	}
}

func (t *transport) respond(to sdk.ID, call *sdk.IncomingCall, response raft.RPCResponse) {
	m := sdk.Message{Kind: family.Other, Round: call.Round, Body: response}
	vote, _ := response.Response.(*raft.RequestVoteResponse)
	appended, _ := response.Response.(*raft.AppendEntriesResponse)
	switch kind := call.Kind; {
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
		m.Kind, m.Position = family.AppendAck, call.Position+uint64(call.Detail)
	case kind == family.Append:
		m.Kind = family.AppendRefusal
	}
	t.on.Reply(call, m)
}

func appendMessage(a *raft.AppendEntriesRequest) sdk.Message {
	m := message(family.Append, a.Term, a.PrevLogEntry, a)
	if m.Detail = uint32(len(a.Entries)); m.Detail == 0 && a.PrevLogEntry|a.PrevLogTerm|a.LeaderCommitIndex == 0 {
		m.Kind = family.Heartbeat
	}
	return m
}

func (t *transport) AppendEntries(to raft.ServerID, _ raft.ServerAddress, a *raft.AppendEntriesRequest, into *raft.AppendEntriesResponse) error {
	return await(t.call(to, appendMessage(a), nil), into)
}

func (t *transport) RequestVote(to raft.ServerID, _ raft.ServerAddress, a *raft.RequestVoteRequest, into *raft.RequestVoteResponse) error {
	return await(t.call(to, message(family.VoteRequest, a.Term, a.LastLogIndex, a), nil), into)
}

func (t *transport) TimeoutNow(to raft.ServerID, _ raft.ServerAddress, a *raft.TimeoutNowRequest, into *raft.TimeoutNowResponse) error {
	return await(t.call(to, message(family.TimeoutNow, 0, 0, a), nil), into)
}

func (t *transport) InstallSnapshot(to raft.ServerID, _ raft.ServerAddress, a *raft.InstallSnapshotRequest, into *raft.InstallSnapshotResponse, data io.Reader) error {
	snapshot, err := io.ReadAll(data)
	must(err)
	return await(t.call(to, message(family.Snapshot, a.Term, a.LastLogIndex, a, snapshot...), nil), into)
}

func (t *transport) Consumer() <-chan raft.RPC                               { return t.incoming }
func (t *transport) LocalAddr() raft.ServerAddress                           { return raft.ServerAddress(serverOf(t.on.ID)) }
func (t *transport) EncodePeer(_ raft.ServerID, a raft.ServerAddress) []byte { return []byte(a) }
func (t *transport) DecodePeer(a []byte) raft.ServerAddress                  { return raft.ServerAddress(a) }
func (t *transport) SetHeartbeatHandler(handle func(raft.RPC))               { t.fastPath = handle }
