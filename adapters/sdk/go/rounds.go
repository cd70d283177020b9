// Rounds. A Byzantine protocol never falls silent, so its messages flow one round at a time.

package sdk

// When no schedule names the leader, each voter leads this many rounds in turn. A chained protocol
// needs four correct leaders in a row, which one round each would never give among four voters.
const roundsPerLeader = 2

// A roundNumber orders the rounds of all positions.
type roundNumber uint64

func (s State) roundNumber() roundNumber { return roundNumber(folded(s.Commit)<<32 | folded(s.Round)) }

// Leader names a round's leader, for a library that lets its caller choose. All nodes get the same.
func (n *Node) Leader(round uint64) ID {
	w := n.world
	if w.leaders[round] == 0 {
		if w.leaders[round] = w.nextLeader; w.nextLeader == 0 {
			w.leaders[round] = ID(round/roundsPerLeader%uint64(w.setup.Voters.Len())) + 1
		}
	}
	return w.leaders[round]
}

// runRound lets messages flow and time pass, until some node enters a round that none has been in.
// What is sent in that round stays in flight.
func (w *world) runRound(o op) {
	standing, round := w.net.cuts, w.newestRound
	if o.node != 0 {
		w.nextLeader = w.setup.Identity(o.node)
	}
	if o.group != 0 {
		w.net.cut(op{group: o.group, direction: bothWays, messageKinds: o.messageKinds})
	}
	for id := ID(1); id <= w.setup.Nodes; id++ {
		if Set(o.muted).Has(id) {
			w.net.cut(op{node: id, direction: outwards, messageKinds: o.messageKinds})
		}
	}
	w.settle(0)
	for ticks := 0; ticks < longestWait && w.newestRound == round; ticks++ {
		for id := ID(1); id <= w.setup.Nodes; id++ {
			w.tick(id, 1, false)
		}
		w.settleUpTo(round, 0)
	}
	w.net.cuts = standing
	w.endMutations()
}
