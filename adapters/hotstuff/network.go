// Takes the place of the library's gRPC backend, with the same messages and the same conversions.

package main

import (
	"context"
	"errors"

	"agora/sdk"
	"github.com/relab/hotstuff"
	pb "github.com/relab/hotstuff/internal/proto/hotstuffpb"
	"github.com/relab/hotstuff/modules"
)

func (n *node) Receive(from sdk.ID, body any) {
	id := hotstuff.ID(n.Setup.Identity(from))
	switch m := body.(type) {
	case *pb.Proposal:
		message := pb.ProposalFromProto(m)
		if message.ID = id; message.Block.Proposer() != id {
			own := copyBody(m).(*pb.Proposal)
			own.Block.Proposer = uint32(id)
			message.Block = pb.BlockFromProto(own.Block)
		}
		n.valueOf(message.Block)
		n.loop.AddEvent(message)
	case *pb.PartialCert:
		n.loop.AddEvent(hotstuff.VoteMsg{ID: id, PartialCert: pb.PartialCertFromProto(m)})
	case *pb.SyncInfo:
		n.loop.AddEvent(hotstuff.NewViewMsg{ID: id, SyncInfo: pb.SyncInfoFromProto(m)})
	case *pb.TimeoutMsg:
		message := pb.TimeoutMsgFromProto(m)
		message.ID = id
		n.loop.AddEvent(message)
	case *sdk.IncomingCall:
		block, _ := n.chain.LocalGet(m.Body.(hotstuff.Hash))
		n.Reply(m, sdk.Message{Kind: fetchReply, Body: block})
	}
}

// send goes to each node that holds an identity, or (0) any, other than the sender's.
func (n *node) send(to hotstuff.ID, m sdk.Message, transmit func(sdk.Message)) {
	n.Report()
	for m.To = 1; m.To <= n.Setup.Nodes; m.To++ {
		if id := hotstuff.ID(n.Setup.Identity(m.To)); id != n.identity && (to == 0 || to == id) {
			transmit(m)
		}
	}
}

type configuration struct{ n *node }

func (c configuration) Len() int        { return c.n.Setup.Voters.Len() }
func (c configuration) QuorumSize() int { return hotstuff.QuorumSize(c.Len()) }

func (c configuration) Replica(id hotstuff.ID) (modules.Replica, bool) {
	if id < 1 || int(id) > c.Len() {
		return nil, false
	}
	return peer{c.n, id}, true
}

func (c configuration) Replicas() map[hotstuff.ID]modules.Replica {
	all := map[hotstuff.ID]modules.Replica{}
	for id := hotstuff.ID(1); int(id) <= c.Len(); id++ {
		all[id] = peer{c.n, id}
	}
	return all
}

func (configuration) SubConfig([]hotstuff.ID) (modules.Configuration, error) {
	return nil, errors.New("not supported")
}

func (c configuration) Propose(m hotstuff.ProposeMsg) {
	view, value := uint64(m.Block.View()), c.n.valueOf(m.Block)
	c.n.Vote(proposal, view, 0, value)
	c.n.send(0, sdk.Message{Kind: proposal, Round: view, Detail: value, Body: pb.ProposalToProto(m)}, c.n.Send)
}

func (c configuration) Timeout(m hotstuff.TimeoutMsg) {
	c.n.Vote(timeout, uint64(m.View), 0, 0)
	c.n.send(0, sdk.Message{Kind: timeout, Round: uint64(m.View), Body: pb.TimeoutMsgToProto(m)}, c.n.Send)
}

// Fetch ends with the first reply that has the block, or once every call has been answered or failed.
func (c configuration) Fetch(ctx context.Context, hash hotstuff.Hash) (*hotstuff.Block, bool) {
	replies, calls := make(chan any, c.n.Setup.Nodes), 0
	c.n.send(0, sdk.Message{Kind: fetch, WantsReceipt: true, Body: hash}, func(m sdk.Message) {
		call := c.n.Call(m, nil)
		calls++
		go func() { replies <- call.Wait(viewTimeout / 2) }()
	})
	for ; calls > 0; calls-- {
		select {
		case reply := <-replies:
			if block, _ := reply.(*hotstuff.Block); block != nil {
				return block, true
			}
		case <-ctx.Done():
			return nil, false
		}
	}
	return nil, false
}

type peer struct {
	n  *node
	id hotstuff.ID
}

func (p peer) ID() hotstuff.ID               { return p.id }
func (p peer) PublicKey() hotstuff.PublicKey { return sdk.PublicKey(sdk.ID(p.id)) }
func (peer) Metadata() map[string]string     { return nil }

func (p peer) Vote(cert hotstuff.PartialCert) {
	view, hash := uint64(p.n.reportVote(cert)), cert.BlockHash()
	value := p.n.Value(sdk.Block{Hash: hash[:]})
	p.n.send(p.id, sdk.Message{Kind: vote, Round: view, Detail: value, Body: pb.PartialCertToProto(cert)}, p.n.Send)
}

// NewView carries the certificates on which the replica has entered its view.
func (p peer) NewView(info hotstuff.SyncInfo) {
	if qc, ok := info.QC(); ok {
		p.n.reportCertificate(qc)
	}
	if tc, ok := info.TC(); ok && tc.View() > 0 {
		p.n.Certify(timeout, uint64(tc.View()), 0, 0, signers(tc.Signature()))
	}
	view := uint64(p.n.synchronizer.View())
	p.n.send(p.id, sdk.Message{Kind: newView, Round: view, Body: pb.SyncInfoToProto(info)}, p.n.Send)
}
