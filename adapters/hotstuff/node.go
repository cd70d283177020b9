// One replica: the library's modules, and the application on top of them.

package main

import (
	"context"
	"fmt"
	"time"

	"agora/sdk"
	"github.com/relab/hotstuff"
	"github.com/relab/hotstuff/blockchain"
	"github.com/relab/hotstuff/consensus"
	"github.com/relab/hotstuff/consensus/chainedhotstuff"
	"github.com/relab/hotstuff/consensus/fasthotstuff"
	"github.com/relab/hotstuff/consensus/simplehotstuff"
	"github.com/relab/hotstuff/crypto"
	"github.com/relab/hotstuff/crypto/eddsa"
	"github.com/relab/hotstuff/eventloop"
	"github.com/relab/hotstuff/modules"
	"github.com/relab/hotstuff/synchronizer"
)

const viewTimeout = sdk.ElectionTicks * sdk.Tick

type node struct {
	*sdk.Node
	identity     hotstuff.ID
	loop         *eventloop.EventLoop
	chain        modules.BlockChain
	crypto       modules.Crypto
	synchronizer modules.Synchronizer
	cancel       context.CancelFunc

	view               hotstuff.View
	commands, executed uint64
}

func startNode(on *sdk.Node, _ *struct{}) sdk.ThreadedReplica {
	n := &node{
		Node: on, identity: hotstuff.ID(on.Setup.Identity(on.ID)),
		loop: eventloop.New(1000), chain: blockchain.New(), crypto: crypto.New(eddsa.New()),
		synchronizer: synchronizer.New(synchronizer.NewFixedViewDuration(viewTimeout)),
	}
	rules := chainedhotstuff.New
	if on.Setup.Has(fastRules) {
		rules = fasthotstuff.New
	} else if on.Setup.Has(simpleRules) {
		rules = simplehotstuff.New
	}
	builder := modules.NewBuilder(n.identity, on.PrivateKey())
	builder.Add(n.loop, consensus.New(rules()), consensus.NewVotingMachine(), n.crypto, n.chain, n.synchronizer)
	builder.Add(application{n}, configuration{n}, logger{})
	builder.Build()
	// A vote that a leader casts for itself is never sent.
	n.loop.RegisterHandler(hotstuff.VoteMsg{}, func(event any) {
		if m := event.(hotstuff.VoteMsg); m.ID == n.identity && !m.Deferred {
			n.reportVote(m.PartialCert)
		}
	}, eventloop.UnsafeRunInAddEvent())
	ctx, cancel := context.WithCancel(context.Background())
	n.cancel = cancel
	go func() {
		n.synchronizer.Start(ctx)
		n.loop.Run(ctx)
	}()
	return n
}

func (n *node) Submit(sdk.Request) {}
func (n *node) Stop()              { n.cancel() }

func (n *node) Report() {
	if view := n.synchronizer.View(); view != n.view {
		n.view = view
		n.Enter(sdk.State{Round: uint64(view)})
	}
}

func (n *node) valueOf(block *hotstuff.Block) uint32 {
	hash, parent := block.Hash(), block.Parent()
	return n.Value(sdk.Block{Hash: hash[:], Parent: parent[:], Invalid: block.Command() == ""})
}

// reportVote also reports what the protocol makes of a vote: the block's certificate is accepted,
// and a three-chain protocol locks the block that the certified one certifies.
func (n *node) reportVote(cert hotstuff.PartialCert) (view hotstuff.View) {
	block, ok := n.chain.LocalGet(cert.BlockHash())
	if !ok {
		return 0
	}
	n.reportCertificate(block.QuorumCert())
	n.Node.Vote(vote, uint64(block.View()), 0, n.valueOf(block))
	if certified, ok := n.chain.LocalGet(block.QuorumCert().BlockHash()); ok && !n.Setup.Has(fastRules) {
		if locked := certified.QuorumCert(); locked.View() > 0 {
			hash := locked.BlockHash()
			n.Lock(vote, uint64(locked.View()), 0, n.Value(sdk.Block{Hash: hash[:]}))
		}
	}
	return block.View()
}

func (n *node) reportCertificate(qc hotstuff.QuorumCert) {
	if hash := qc.BlockHash(); qc.View() > 0 {
		n.Certify(vote, uint64(qc.View()), 0, n.Value(sdk.Block{Hash: hash[:]}), signers(qc.Signature()))
	}
}

func signers(signature hotstuff.QuorumSignature) (set sdk.Set) {
	if signature != nil {
		signature.Participants().ForEach(func(id hotstuff.ID) { set |= 1 << id })
	}
	return set
}

// An application always has a new command, and rejects only an empty one.
type application struct{ n *node }

func (a application) Get(context.Context) (hotstuff.Command, bool) {
	a.n.commands++
	return hotstuff.Command(fmt.Sprint(a.n.ID, a.n.commands, time.Now().UnixMilli())), true
}

func (application) Accept(command hotstuff.Command) bool { return command != "" }
func (application) Proposed(hotstuff.Command)            {}
func (application) Fork(*hotstuff.Block)                 {}

func (a application) Exec(block *hotstuff.Block) {
	a.n.executed++
	a.n.Decide(a.n.executed, uint64(block.View()), a.n.valueOf(block))
}

func (a application) GetLeader(view hotstuff.View) hotstuff.ID {
	return hotstuff.ID(a.n.Leader(uint64(view)))
}
