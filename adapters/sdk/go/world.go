// A cluster, and what each operation of a schedule does to it.

package sdk

import "math"

// Selectors name a node by its state. The last two add 0 to 15, to choose among several.
const (
	newestLeader = 8
	nonLeader    = 16
	stopped      = 32
)

// maxWork bounds the work after one input, should the library never run out of it.
const maxWork = 1000

// A library is an adapter, less the type of its disk.
type library struct {
	manifest    Manifest
	path        string
	offers      uint32
	leaderState int
	ownTimers   bool
	byzantine   bool
	copy        func(any) any
	// format gives a node an empty disk.
	format     func(ID, Setup)
	checkpoint func(ID, Setup) Checkpoint
	start      func(*Node) Replica
}

type world struct {
	*library
	setup Setup
	trace *trace
	net   *network
	// By id. A stopped node is only its disk.
	nodes [8]*Node
	// The node whose library was called last.
	acting         *Node
	panicked       bool
	duplicates     bool
	storms, calls  int
	requests, next uint32
	// The first position at which a probe was decided.
	firstProbe uint64
	healed     bool
	// With faults planted to check the adapter, a crash loses the whole disk.
	plantsFaults bool
	// Nodes that never start again, and those whose faults outlast healing.
	stoppedForGood, leftOut Set
	// The ticks on the clock that is furthest ahead.
	clock    uint64
	watchdog watchdog

	// The rest is for the Byzantine family.
	newestRound roundNumber
	leaders     map[uint64]ID
	nextLeader  ID
	blocks      map[string]*knownBlock
	mutations   []op
	seen        [8][]packet
	resigning   bool
}

func (w *world) begin(ops []op) {
	w.firstProbe = math.MaxUint64
	for i := range ops {
		w.duplicates = w.duplicates || ops[i].kind == Duplicate
	}
	if w.byzantine {
		w.leaders, w.blocks = map[uint64]ID{}, map[string]*knownBlock{}
	}
	for id := ID(1); id <= w.setup.Nodes; id++ {
		w.format(id, w.setup)
	}
	for id := ID(1); id <= w.setup.Nodes; id++ {
		w.boot(id)
	}
}

// run performs the operations that have not begun yet.
func (w *world) run(ops []op) {
	for int(w.next) < len(ops) {
		o := ops[w.next]
		w.next++
		if id, ok := w.choose(o.node); ok && w.supports(o.kind) {
			o.node = id
			w.perform(o)
		}
	}
}

func (w *world) supports(kind Operation) bool { return kind > 0 && w.offers&(1<<kind) != 0 }
func (w *world) isUp(id ID) bool              { return id < 8 && w.nodes[id] != nil }

func (w *world) choose(selector uint8) (ID, bool) {
	if selector < newestLeader {
		return selector, selector <= w.setup.Nodes
	}
	fitting := make([]ID, 0, 8)
	for id := ID(1); id <= w.setup.Nodes; id++ {
		switch n := w.nodes[id]; {
		case selector >= stopped:
			if n == nil {
				fitting = append(fitting, id)
			}
		case n == nil || n.leads() != (selector < nonLeader):
		case selector >= nonLeader:
			fitting = append(fitting, id)
		case len(fitting) == 0 || (n.state.Round >= w.nodes[fitting[0]].state.Round) == (selector == newestLeader):
			fitting = append(fitting[:0], id)
		}
	}
	if len(fitting) == 0 {
		return 0, false
	}
	return fitting[int(selector&15)%len(fitting)], true
}

func (w *world) announce(o op) {
	third, fourth, word := o.fields()
	w.trace.record(eventStep, o.node, *third, *fourth, uint64(w.next-1), uint64(o.kind), *word)
}

// perform does nothing, and reports nothing, if the operation makes no sense now.
func (w *world) perform(o op) {
	switch o.kind {
	case deliver, drop, deliverLate, Duplicate:
		w.moveMessage(o)
	case settle:
		if w.net.inFlight.len() > 0 {
			w.announce(o)
			w.settle(o.count)
		}
	case tick, Elapse:
		if w.hasOneClock() {
			o.node = 0
		}
		if o.node == 0 || w.isUp(o.node) {
			w.announce(o)
			w.passTime(o)
		}
	case cut:
		if o.node != 0 {
			w.announce(o)
			w.net.cut(o)
		}
	case heal:
		if w.net.cuts != [8][8]uint32{} {
			w.announce(o)
			w.net.cuts = [8][8]uint32{}
		}
	case restart:
		if o.node != 0 && !w.isUp(o.node) && !w.stoppedForGood.Has(o.node) {
			w.announce(o)
			w.boot(o.node)
		}
	case recovery:
		w.announce(o)
		w.recover(o.count, Set(o.group), o.skipsReads == 0 && w.supports(Read))
	case round:
		w.announce(o)
		w.runRound(o)
	case mutate:
		if w.canMutate(&o) {
			w.announce(o)
			w.mutations = append(w.mutations, o)
		}
	case reset:
		if o.peer < 8 && w.net.connected[o.node].Has(o.peer) {
			w.announce(o)
			w.net.disconnect(o.node, o.peer)
		}
	default:
		if w.isUp(o.node) && w.complete(&o) {
			w.announce(o)
			w.performOnNode(o)
		}
	}
}

// complete fills in what is relative in an operation on one node, and says whether it can be done.
func (w *world) complete(o *op) (possible bool) {
	switch o.kind {
	case Write, Read:
		w.requests++
		o.request = w.requests
	case RetryRead:
		o.request = w.nodes[o.node].openRead
		return o.request != 0
	case ChangeMembers:
		if leader, ok := w.choose(newestLeader); ok && o.spareLeader == 1 {
			o.change &^= 0x010100 << leader
		}
		o.spareLeader = 0
	case Crash, CrashInWrite:
		// A node that forgets what it has signed is as bad as one that lies.
		return !w.manifest.Volatile || w.setup.IsFaulty(o.node)
	case Transfer, Unreachable:
		o.peer, possible = w.choose(o.peer)
		return possible && o.peer != 0
	}
	return true
}

func (w *world) performOnNode(o op) {
	n := w.enter(o.node)
	switch o.kind {
	case Crash:
		n.crashed = true
	case CrashInWrite:
		n.writesLeft, n.lastLands = o.count, o.lands == 1
	case timeout:
		w.timeOut(n)
		return
	case RetryRead:
		n.replica.Submit(Request{Kind: Read, Number: o.request})
	case stall:
		n.stalled |= Stages(o.stages)
	case resume:
		n.stalled &^= Stages(o.stages)
	case work:
		if n.worker != nil {
			n.worker.Work(Stages(o.stages))
		}
	default:
		w.submit(o.node, Request{o.kind, o.request, o.peer, Change(o.change), o.count})
		return
	}
	w.leave(n)
}

func (w *world) enter(id ID) *Node {
	w.giveTurn(w.nodes[id])
	return w.acting
}

// giveTurn tells whose library runs next. Should it end the process, only a correct node counts.
func (w *world) giveTurn(n *Node) {
	if w.acting = n; w.byzantine && !w.panicked && n != nil {
		w.trace.record(eventTurn, n.ID, 0, 0, 0, 0, 0)
	}
}

// leave lets a node do the work that follows an input.
func (w *world) leave(n *Node) {
	for i := 0; n.worker != nil && !n.crashed && i < maxWork && n.worker.Work(^n.stalled); i++ {
	}
	if n.crashed {
		w.stop(n)
	}
}

func (w *world) stop(n *Node) {
	n.crashed, w.nodes[n.ID] = true, nil
	w.giveTurn(n)
	for peer := ID(1); peer < 8; peer++ {
		w.net.disconnect(n.ID, peer)
	}
	if n.bubble != nil {
		n.bubble.stop()
	}
	if w.plantsFaults {
		w.format(n.ID, w.setup)
	}
}

func (w *world) boot(id ID) {
	// The panic of a crashed node is ignored, so the new life acts before the adapter is called.
	n := &Node{ID: id, Setup: w.setup, world: w}
	w.nodes[id], w.acting = n, n
	from := w.checkpoint(id, w.setup)
	n.decided, n.members = from.Position, from.Members
	n.record(eventStart, 0, 0, from.Position, from.Round, from.Members.packed())
	n.replica = w.start(n)
	n.worker, _ = n.replica.(Worker)
	w.leave(n)
}

func (w *world) submit(id ID, r Request) {
	n := w.enter(id)
	if n == nil {
		return
	}
	if r.Kind == Write {
		n.waiting = append(n.waiting, r.Number)
		n.record(eventWrite, 0, 0, 0, 0, r.Number)
	} else if r.Kind == Read {
		n.openRead = r.Number
		n.record(eventRead, 0, 0, 0, 0, r.Number)
	}
	n.replica.Submit(r)
	w.leave(n)
}
