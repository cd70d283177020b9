// Takes the place of the library's switch and its connections.

package main

import (
	"fmt"
	"time"

	"agora/sdk"
	"github.com/cometbft/cometbft/consensus"
	"github.com/cometbft/cometbft/p2p"
	pb "github.com/cometbft/cometbft/proto/tendermint/consensus"
)

// Like a real connection, a peer blocks its sender once it has taken this many messages at once.
const sendQueueCapacity = 100

// A peer has only the methods that the reactor calls.
type peer struct {
	p2p.Peer
	n        *node
	id       sdk.ID
	state    any
	queued   int
	queuedAt time.Time
}

func (n *node) Connect(id sdk.ID) {
	p := &peer{n: n, id: id}
	n.peers[id] = p
	n.reactor.AddPeer(n.reactor.InitPeer(p))
}

func (n *node) Receive(from sdk.ID, body any) {
	m, err := copyBody(body).(message).Unwrap()
	must(err)
	p := n.peers[from]
	if p == nil {
		return
	}
	// A real connection recovers from a panic here, and drops the peer. The library relies on that
	// against lies. A correct peer's message has no business to cause one.
	if n.Setup.IsFaulty(from) {
		defer func() {
			if cause := recover(); cause != nil {
				n.reactor.Switch.StopPeerForError(p, cause)
			}
		}()
	}
	n.reactor.Receive(p2p.Envelope{Src: p, ChannelID: channelOf(m), Message: m})
}

func channelOf(m any) byte {
	switch m.(type) {
	case *pb.Proposal, *pb.ProposalPOL, *pb.BlockPart:
		return consensus.DataChannel
	case *pb.Vote:
		return consensus.VoteChannel
	case *pb.VoteSetBits:
		return consensus.VoteSetBitsChannel
	}
	return consensus.StateChannel
}

func (p *peer) ID() p2p.ID                  { return p2p.ID(fmt.Sprint("n", p.id)) }
func (p *peer) String() string              { return string(p.ID()) }
func (p *peer) IsRunning() bool             { return p.n.peers[p.id] == p }
func (p *peer) Set(_ string, state any)     { p.state = state }
func (p *peer) Get(string) any              { return p.state }
func (p *peer) TrySend(e p2p.Envelope) bool { return p.send(p.n.message(e)) }

func (p *peer) Send(e p2p.Envelope) bool {
	if now := time.Now(); now != p.queuedAt {
		p.queued, p.queuedAt = 0, now
	}
	if p.queued++; p.queued > sendQueueCapacity {
		time.Sleep(sdk.Tick)
	}
	return p.TrySend(e)
}

func (p *peer) send(m sdk.Message) bool {
	if m.To = p.id; p.IsRunning() {
		p.n.Send(m)
	}
	return p.IsRunning()
}

func (n *node) message(e p2p.Envelope) sdk.Message {
	about := func(kind uint8, height int64, round int32, hash []byte) sdk.Message {
		return sdk.Message{
			Kind: kind, Position: uint64(height), Round: uint64(max(round, 0)),
			Detail: n.Value(sdk.Block{Hash: hash}), Body: e.Message.(p2p.Wrapper).Wrap(),
		}
	}
	switch m := e.Message.(type) {
	case *pb.Proposal:
		return about(proposal, m.Proposal.Height, m.Proposal.Round, m.Proposal.BlockID.Hash)
	case *pb.Vote:
		return about(kindOf(m.Vote), m.Vote.Height, m.Vote.Round, m.Vote.BlockID.Hash)
	case *pb.BlockPart:
		return about(blockPart, m.Height, m.Round, nil)
	case *pb.NewRoundStep:
		return about(newRoundStep, m.Height, m.Round, nil)
	case *pb.NewValidBlock:
		return about(newValidBlock, m.Height, m.Round, nil)
	case *pb.ProposalPOL:
		return about(proposalPOL, m.Height, m.ProposalPolRound, nil)
	case *pb.HasVote:
		return about(hasVote, m.Height, m.Round, nil)
	case *pb.VoteSetMaj23:
		return about(voteSetMaj23, m.Height, m.Round, nil)
	case *pb.VoteSetBits:
		return about(voteSetBits, m.Height, m.Round, nil)
	}
	panic(fmt.Sprintf("the adapter does not know the message %T", e.Message))
}

// A switcher has only the methods that the reactor calls.
type switcher struct {
	p2p.Switcher
	n *node
}

func (s *switcher) TryBroadcast(e p2p.Envelope) { s.BroadcastAsync(e) }

// BroadcastAsync is also where the node's state shows, since the reactor announces each step.
func (s *switcher) BroadcastAsync(e p2p.Envelope) {
	n, m := s.n, s.n.message(e)
	if m.Kind == newRoundStep {
		n.enter(sdk.State{Round: m.Round, Commit: m.Position})
	}
	for _, p := range n.peers {
		if p != nil {
			p.send(m)
		}
	}
}

func (s *switcher) StopPeerForError(stopped p2p.Peer, _ any) {
	if p := stopped.(*peer); p.IsRunning() {
		s.n.peers[p.id] = nil
		s.n.Disconnect(p.id)
	}
}

func (*switcher) MarkPeerAsGood(p2p.Peer) {}
func (s *switcher) Peers() p2p.IPeerSet   { return peerSet{n: s.n} }

type peerSet struct {
	p2p.IPeerSet
	n *node
}

func (s peerSet) Get(id p2p.ID) p2p.Peer {
	if p := s.n.peers[id[1]-'0']; p != nil {
		return p
	}
	return nil
}
