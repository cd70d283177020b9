// Moves messages from the network to the nodes.

package sdk

import "slices"

const (
	// Bounds one settle, should the nodes never fall silent.
	maxDeliveries = 500
	// After this many settles have hit that bound with no silence between, the nodes are in a loop.
	// Messages then only trickle, but time goes on: an election may yet end the loop.
	loopStorms = 8
	trickle    = 32
	// A delivery to a library with its own goroutines costs more, so its loops get less.
	threadedCost = 4
)

func (w *world) moveMessage(o op) {
	from := &w.net.inFlight
	if o.kind == deliverLate {
		from = &w.net.heldBack
	} else if o.kind == Duplicate {
		from = &w.net.delivered
	}
	peer, ok := w.choose(o.peer)
	o.peer = peer
	position, o := from.pick(o)
	if !ok || position < 0 || from != &w.net.inFlight && !w.isUp(o.node) {
		return
	}
	w.announce(o)
	switch p := from.remove(position); o.kind {
	case deliver:
		w.transmit(p)
	case drop:
		w.holdBack(p)
	default:
		w.arrive(p)
	}
}

// settle delivers what is in flight, then the replies, for some hops or (0) until all is quiet.
func (w *world) settle(hops uint32) { w.settleUpTo(w.newestRound, hops) }

// settleUpTo leaves in flight what was sent in a later round, and what waits on an ordered link.
func (w *world) settleUpTo(round roundNumber, hops uint32) {
	budget, inFlight, isOrdered := maxDeliveries, &w.net.inFlight, w.manifest.OrderedLinks
	if isOrdered {
		// All that a cut has delayed arrives at once.
		budget += inFlight.len()
		w.connect()
	}
	switch {
	case isOrdered:
		// Nothing can be lost here, so a trickle would never catch up with ordinary gossip.
	case w.ownTimers && w.storms >= loopStorms/threadedCost:
		budget = trickle / threadedCost
	case w.storms >= loopStorms:
		budget = trickle
	}
	var waiting []packet
	var blocked [8]Set
	for done := uint32(0); (hops == 0 || done < hops) && budget > 0 && inFlight.len() > 0; done++ {
		for wave := min(inFlight.len(), budget); wave > 0; wave-- {
			switch p := inFlight.remove(0); {
			case isOrdered && w.net.isStale(p):
			case p.origin != nil && p.round > round, isOrdered && (blocked[p.from].Has(p.to) || w.net.isCut(p)):
				blocked[p.from] |= 1 << p.to
				waiting = append(waiting, p)
			default:
				budget--
				w.transmit(p)
			}
		}
	}
	if inFlight.len() == 0 {
		w.storms = 0
	} else if budget == 0 {
		w.storms++
	}
	if waiting != nil {
		inFlight.slots = slices.Insert(inFlight.slots, inFlight.first, waiting...)
	}
}

func (w *world) transmit(p packet) {
	if !w.isUp(p.to) || w.net.isCut(p) {
		w.holdBack(p)
		return
	}
	w.giveReceipt(p, w.arrive(p))
}

// arrive says whether the sender let anything of the packet through.
func (w *world) arrive(p packet) bool {
	if len(w.mutations) > 0 {
		return w.handOverMutated(p)
	}
	w.handOver(p)
	return true
}

func (w *world) holdBack(p packet) {
	w.giveReceipt(p, false)
	w.net.heldBack.keep(p)
}

func (w *world) giveReceipt(p packet, arrived bool) {
	if p.wantsReceipt && w.isUp(p.from) {
		n := w.enter(p.from)
		n.replica.(ReceiptReader).Receipt(p.to, p.body, arrived)
		w.leave(n)
	}
}

func (w *world) handOver(p packet) {
	if w.duplicates {
		w.net.delivered.keep(p)
		if w.copy != nil {
			p.body = w.copy(p.body)
		}
	}
	w.remember(p.to, p)
	n := w.enter(p.to)
	n.record(eventReceive, 0, 0, uint64(p.number), 0, 0)
	n.replica.Receive(p.from, p.body)
	w.leave(n)
}
