// One validator, put together as the library's own node does it, with no mempool or block sync.

package main

import (
	"bytes"
	"time"

	"agora/sdk"
	"github.com/cometbft/cometbft/config"
	"github.com/cometbft/cometbft/consensus"
	"github.com/cometbft/cometbft/crypto/ed25519"
	"github.com/cometbft/cometbft/evidence"
	"github.com/cometbft/cometbft/libs/service"
	"github.com/cometbft/cometbft/mempool"
	"github.com/cometbft/cometbft/proxy"
	sm "github.com/cometbft/cometbft/state"
	"github.com/cometbft/cometbft/store"
	"github.com/cometbft/cometbft/types"
)

const chainID = "agora"

type node struct {
	*sdk.Node
	disk       *disk
	blocks     *store.BlockStore
	validators *types.ValidatorSet
	reactor    *consensus.Reactor
	services   []service.Service
	peers      [8]*peer
	state      sdk.State
}

func (n *node) key() ed25519.PrivKey { return ed25519.PrivKey(n.PrivateKey()) }

func publicKey(voter sdk.ID) ed25519.PubKey { return ed25519.PubKey(sdk.PublicKey(voter)) }

func (n *node) voterAt(address types.Address) sdk.ID {
	voter := sdk.ID(n.Setup.Voters.Len())
	for voter > 0 && !bytes.Equal(publicKey(voter).Address(), address) {
		voter--
	}
	return voter
}

func genesisOf(setup sdk.Setup) *types.GenesisDoc {
	// A node's clock starts at the beginning of 2000.
	began := time.Date(1999, time.December, 31, 23, 59, 59, 0, time.UTC)
	genesis := &types.GenesisDoc{ChainID: chainID, GenesisTime: began, ConsensusParams: types.DefaultConsensusParams()}
	if setup.Has(voteExtensions) {
		genesis.ConsensusParams.ABCI.VoteExtensionsEnableHeight = 1
	}
	for voter := sdk.ID(1); setup.Voters.Has(voter); voter++ {
		genesis.Validators = append(genesis.Validators, types.GenesisValidator{PubKey: publicKey(voter), Power: 1})
	}
	return genesis
}

func configOf(setup sdk.Setup) *config.ConsensusConfig {
	c := config.DefaultConsensusConfig()
	c.TimeoutPropose, c.TimeoutPrevote, c.TimeoutPrecommit = sdk.ElectionTicks*sdk.Tick, sdk.Tick, sdk.Tick
	c.TimeoutProposeDelta, c.TimeoutPrevoteDelta, c.TimeoutPrecommitDelta = sdk.Tick, sdk.Tick/2, sdk.Tick/2
	c.TimeoutCommit, c.SkipTimeoutCommit = sdk.Tick, setup.Has(skipCommitTimeout)
	c.PeerGossipSleepDuration, c.PeerQueryMaj23SleepDuration = sdk.Tick, sdk.ElectionTicks*sdk.Tick
	return c
}

func startNode(on *sdk.Node, d *disk) sdk.ThreadedReplica {
	n := &node{Node: on, disk: d, blocks: store.NewBlockStore(database{d.blocks, on})}
	genesis, states := genesisOf(on.Setup), sm.NewStore(database{d.state, on}, sm.StoreOptions{})
	state, err := states.LoadFromDBOrGenesisDoc(genesis)
	must(err)
	app := proxy.NewAppConns(proxy.NewLocalClientCreator(&application{n: n}), proxy.NopMetrics())
	events := types.NewEventBus()
	n.start(app)
	n.start(events)
	must(consensus.NewHandshaker(states, state, n.blocks, genesis).Handshake(app))
	state, err = states.Load()
	must(err)
	pool, err := evidence.NewPool(database{d.evidence, on}, states, n.blocks)
	must(err)
	settings := configOf(on.Setup)
	tolerance := sm.BlockExecutorWithBlockTimeTolerance(settings.BlockTimeTolerance)
	executor := sm.NewBlockExecutor(states, logger{}, app.Consensus(), &mempool.NopMempool{}, pool, n.blocks, tolerance)

	machine := consensus.NewState(settings, state, executor, n.blocks, &mempool.NopMempool{}, pool)
	machine.SetLogger(logger{})
	machine.SetPrivValidator(newSigner(n))
	// The library's own log needs real files, and it has no setter for another.
	field := sdk.PrivateField(machine, "wal")
	*(*consensus.WAL)(field.Addr().UnsafePointer()) = openWAL(on, d)
	n.validators, n.reactor = state.Validators, consensus.NewReactor(machine, false)
	n.reactor.SetEventBus(events)
	n.reactor.SetSwitch(&switcher{n: n})
	// Stopping the reactor would wait for a goroutine that a crash has ended.
	n.services = append(n.services, machine)
	must(n.reactor.Start())
	replayed := machine.GetRoundState()
	n.enter(sdk.State{Round: uint64(replayed.Round), Commit: uint64(replayed.Height)})
	return n
}

func (n *node) start(s service.Service) {
	must(s.Start())
	n.services = append(n.services, s)
}

func (n *node) enter(state sdk.State) {
	if state != n.state {
		n.state = state
		n.Enter(state)
	}
}

func (n *node) Submit(sdk.Request) {}
func (n *node) Report()            {}

func (n *node) Stop() {
	n.peers = [8]*peer{}
	for _, s := range n.services {
		_ = s.Stop()
	}
}
