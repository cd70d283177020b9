// The end of a schedule: faults heal, and clients probe the cluster.

package sdk

// Recovery gives up after this many storms, when each node has had its turn to time out first.
const maxStorms = 400

// recover ends every fault but a lasting mutation and those of the nodes left out. It then runs until
// each other member has decided a new write, reads are served, and no joint configuration is left
// that should end by itself.
func (w *world) recover(ticks uint32, leftOut Set, reads bool) {
	w.net.heal(leftOut)
	w.leftOut, w.duplicates, w.storms = leftOut, false, 0
	w.healed, w.nextLeader = true, 0
	w.endMutations()
	count := w.setup.Nodes
	for id := ID(1); id <= count; id++ {
		if (leftOut | w.stoppedForGood).Has(id) {
			continue
		}
		if !w.isUp(id) {
			w.boot(id)
		}
		// A faulty node may have panicked as it started.
		if n := w.enter(id); n != nil {
			n.stalled, n.writesLeft = 0, 0
			w.leave(n)
		}
	}
	w.settle(0)
	for elapsed := uint32(0); elapsed < ticks && w.storms < maxStorms; elapsed++ {
		// Each node in turn has the shortest timeout, as chance would give it in the end.
		favoured := ID(elapsed/(3*ElectionTicks)%uint32(count)) + 1
		if w.lacksQuorum() || w.probe(probeValue|elapsed<<3, favoured, reads) {
			return
		}
		w.trace.record(eventRecoveryTick, 0, 0, 0, 0, 0, 0)
		for id := ID(1); id <= count; id++ {
			w.tick(id, 1, id == favoured)
			w.settle(0)
		}
	}
	w.trace.record(eventGiveUp, 0, 0, 0, 0, 0, 0)
}

// lacksQuorum says whether the cluster needs a node that was left out, so that waiting is in vain.
func (w *world) lacksQuorum() bool {
	return w.leftOut != 0 && !w.furthestMembers().isQuorum(^w.leftOut)
}

// probe makes the requests that have not succeeded yet, and says whether none is left.
func (w *world) probe(request uint32, favoured ID, reads bool) bool {
	if w.byzantine {
		// Leaders propose of their own accord, so each new block is a probe.
		return w.membersWhere(favoured, w.isBehind) == 0
	}
	contact, ok := w.choose(newestLeader)
	if w.leaderState < 0 {
		contact = favoured
	} else if !ok {
		return false
	}
	if w.membersWhere(contact, w.isBehind) != 0 {
		w.submit(contact, Request{Kind: Write, Number: request})
		w.settle(0)
		return false
	}
	owesRead := func(n *Node) bool {
		return reads && !n.probeAnswered && (n.ID == contact || !w.manifest.LeaderReads)
	}
	for id, owing := ID(1), w.membersWhere(contact, owesRead); id < 8; id++ {
		if owing.Has(id) {
			w.submit(id, Request{Kind: Read, Number: request | uint32(id)})
		}
	}
	w.settle(0)
	return w.membersWhere(contact, owesRead) == 0 && !w.newestMembers(contact).LeavesJoint
}

func (w *world) newestMembers(contact ID) Members {
	if w.byzantine {
		return Members{Voters: w.setup.Voters &^ w.setup.Faulty}
	}
	if w.manifest.MembersOnAppend && w.isUp(contact) {
		return w.nodes[contact].members
	}
	return w.furthestMembers()
}

func (w *world) furthestMembers() (members Members) {
	var furthest uint64
	for _, n := range w.nodes[1 : w.setup.Nodes+1] {
		if n != nil && n.decided >= furthest && n.members.Voters != 0 {
			furthest, members = n.decided, n.members
		}
	}
	return members
}

func (w *world) membersWhere(contact ID, test func(*Node) bool) (passing Set) {
	for _, n := range w.nodes[1 : w.setup.Nodes+1] {
		if n != nil && test(n) {
			passing |= 1 << n.ID
		}
	}
	return passing & w.newestMembers(contact).All() &^ w.leftOut
}
