// Pipelined appends: several are in flight, and their results come back in order.

package main

import (
	"time"

	"agora/sdk"
	"github.com/hashicorp/raft"
)

type pipeline struct {
	transport *transport
	to        raft.ServerID
	last      *sdk.Call
	inFlight  chan *appendFuture
	done      chan raft.AppendFuture
	closed    chan struct{}
}

type appendFuture struct {
	call     *sdk.Call
	start    time.Time
	request  *raft.AppendEntriesRequest
	response *raft.AppendEntriesResponse
	err      error
}

func (t *transport) AppendEntriesPipeline(to raft.ServerID, _ raft.ServerAddress) (raft.AppendPipeline, error) {
	if !t.on.Setup.Has(pipelining) {
		return nil, raft.ErrPipelineReplicationNotSupported
	}
	p := &pipeline{t, to, nil, make(chan *appendFuture, 128), make(chan raft.AppendFuture, 129), make(chan struct{})}
	go func() {
		for future := range p.inFlight {
			future.err = await(future.call, future.response)
			select {
			case p.done <- future:
			case <-p.closed:
			}
		}
	}()
	return p, nil
}

func (p *pipeline) AppendEntries(a *raft.AppendEntriesRequest, into *raft.AppendEntriesResponse) (raft.AppendFuture, error) {
	p.last = p.transport.call(p.to, appendMessage(a), p.last)
	future := &appendFuture{call: p.last, start: time.Now(), request: a, response: into}
	p.inFlight <- future
	return future, nil
}

func (p *pipeline) Consumer() <-chan raft.AppendFuture { return p.done }
func (p *pipeline) Close() error                       { close(p.inFlight); close(p.closed); return nil }

func (f *appendFuture) Error() error                          { return f.err }
func (f *appendFuture) Start() time.Time                      { return f.start }
func (f *appendFuture) Request() *raft.AppendEntriesRequest   { return f.request }
func (f *appendFuture) Response() *raft.AppendEntriesResponse { return f.response }
