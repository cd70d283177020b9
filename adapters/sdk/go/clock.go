// Each node's time, which passes only when a schedule says so.

package sdk

// A timer of the library's own can be restarted just before it would have fired.
const longestWait = 3 * ElectionTicks

func (w *world) hasOneClock() bool { return w.setup.Options&w.manifest.OneClock != 0 }

func (w *world) tick(id ID, ticks uint32, hurried bool) {
	for ; ticks > 0 && w.isUp(id); ticks-- {
		n := w.enter(id)
		if w.manifest.LeaseTicks > 0 {
			n.record(eventTick, 0, 0, 0, 0, 0)
		}
		n.replica.Tick(hurried)
		w.leave(n)
	}
}

// passTime ticks one node or all. An Elapse also delivers the messages after each tick.
func (w *world) passTime(o op) {
	turns, ticks := uint32(1), o.count
	if o.kind == Elapse {
		turns, ticks = ticks, turns
	}
	for ; turns > 0; turns-- {
		for id := ID(1); id <= w.setup.Nodes; id++ {
			if o.node == 0 || o.node == id {
				w.tick(id, ticks, false)
			}
		}
		if o.kind == Elapse {
			w.settle(0)
		}
	}
}

func (w *world) timeOut(n *Node) {
	if !w.ownTimers {
		w.hurry(n.ID, ElectionTicks)
		return
	}
	n.hasReacted = false
	for i := 0; i < longestWait && !n.hasReacted; i++ {
		w.hurry(n.ID, 1)
	}
}

// hurry ticks one node with its shortest timeout, and any that share its clock with their longest.
func (w *world) hurry(hurried ID, ticks uint32) {
	for id := ID(1); id <= w.setup.Nodes; id++ {
		if id == hurried || w.hasOneClock() {
			w.tick(id, ticks, id == hurried)
		}
	}
}
