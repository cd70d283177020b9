// A cluster, and what each operation of a schedule does to it.

package main

import raft "go.etcd.io/raft/v3"

const (
	longestTimeout = 2*electionTicks - 1
	// Bounds one settle, should the nodes never fall silent.
	maxDeliveries = 500
	// After this many settles have hit that bound with no silence between, the nodes are in a loop.
	// Messages then only trickle, but time goes on: an election may yet end the loop.
	loopStorms = 8
	trickle    = 32
	// Healing gives up after this many, when each node has had its turn to time out first.
	maxStorms    = 400
	newestLeader = 8
	oldestLeader = 9
)

type world struct {
	setup
	net network
	// By id. A stopped node is only its disk.
	running            [8]*node
	disks              [8]disk
	duplicates         bool
	storms             int
	requests, position uint32
	// The node whose library was called last.
	acting uint8
}

func newWorld(s setup, ops []op, t *trace) *world {
	w := &world{setup: s, net: network{trace: t}}
	first := machine{index: 1, term: 1, members: [4]uint8{s.voters, 0, s.learners, 0}}
	for _, id := range ids(first.everyone()) {
		w.disks[id].write(&write{snapshot: &first, state: votes{term: 1, commit: 1}})
	}
	for _, o := range ops {
		w.duplicates = w.duplicates || o.kind == opDuplicate
	}
	return w
}

func (w *world) run(ops []op) {
	for id := uint8(1); id <= w.nodes; id++ {
		w.start(id)
	}
	for position, o := range ops {
		w.position = uint32(position)
		if id, ok := w.choose(o.node); ok {
			o.node = id
			w.perform(o)
		}
	}
}

func (w *world) isUp(id uint8) bool  { return id < 8 && w.running[id] != nil }
func (w *world) leads(id uint8) bool { return w.isUp(id) && w.running[id].role == raft.StateLeader }

func (w *world) choose(selector uint8) (uint8, bool) {
	if selector < 8 {
		return selector, selector <= w.nodes
	}
	fitting := make([]uint8, 0, 8)
	for id := uint8(1); id <= w.nodes; id++ {
		switch {
		case selector >= 32 && !w.isUp(id), selector&0xf0 == 16 && w.isUp(id) && !w.leads(id):
			fitting = append(fitting, id)
		case selector < 16 && w.leads(id):
			if len(fitting) == 0 || (w.running[id].state.term >= w.running[fitting[0]].state.term) == (selector == newestLeader) {
				fitting = append(fitting[:0], id)
			}
		}
	}
	if len(fitting) == 0 {
		return 0, false
	}
	return fitting[int(selector&15)%len(fitting)], true
}

func (w *world) announce(o op) {
	w.net.record(eventStep, o.node, o.peer, o.sort, uint64(w.position), uint64(o.kind), o.n)
}

func (w *world) perform(o op) {
	switch {
	case o.kind >= opDeliver && o.kind <= opDuplicate:
		w.moveMessage(o)
	case o.kind == opSettle && len(w.net.inFlight) > 0:
		w.announce(o)
		w.settle(o.n)
	case o.kind == opTick && (o.node == 0 || w.isUp(o.node)):
		w.announce(o)
		for id := uint8(1); id <= w.nodes; id++ {
			if o.node == 0 || o.node == id {
				w.tick(id, o.n, longestTimeout)
			}
		}
	case o.kind == opCut && o.node != 0:
		w.announce(o)
		w.net.cut(o)
	case o.kind == opHeal && w.net.cuts != [8][8]uint32{}:
		w.announce(o)
		w.net.cuts = [8][8]uint32{}
	case o.kind == opRestart && o.node != 0 && !w.isUp(o.node):
		w.announce(o)
		w.start(o.node)
	case o.kind == opRecover:
		w.announce(o)
		w.recover(o.n)
	case w.isUp(o.node) && w.complete(&o):
		w.announce(o)
		w.performOnNode(o)
	}
}

type forgetter interface{ ForgetLeader() error }

// complete fills in what is relative in an operation on one node, and says whether it can be done.
func (w *world) complete(o *op) (possible bool) {
	switch o.kind {
	case opWrite, opRead:
		w.requests++
		o.n = w.requests
	case opChange:
		if leader, ok := w.choose(newestLeader); ok && o.sort == 1 {
			o.n &^= 0x010100 << leader
		}
		o.sort = 0
	case opTransfer, opUnreachable:
		o.peer, possible = w.choose(o.peer)
		return possible && o.peer != 0
	case opForgetLeader:
		_, possible = any(w.running[o.node].raw).(forgetter)
		return possible
	case opTimeout, opCrash, opStall, opResume, opWork, opCompact:
	default:
		return false
	}
	return true
}

func (w *world) performOnNode(o op) {
	n := w.enter(o.node)
	switch o.kind {
	case opCrash:
		w.running[o.node] = nil
		return
	case opTimeout:
		w.tick(o.node, electionTicks, electionTicks)
	case opStall:
		n.stalled |= o.sort & stageAll
	case opResume:
		n.stalled &^= o.sort
	case opWork:
		n.work(o.sort)
	case opWrite:
		w.write(o.node, o.n)
	case opRead:
		w.read(o.node, o.n)
	case opChange:
		_ = n.raw.ProposeConfChange(encodeChange(o.n))
	case opTransfer:
		n.raw.TransferLeader(uint64(o.peer))
	case opUnreachable:
		n.raw.ReportUnreachable(uint64(o.peer))
	case opCompact:
		n.compact(uint64(o.n))
	case opForgetLeader:
		_ = any(n.raw).(forgetter).ForgetLeader()
	}
	n.run()
}

func (w *world) enter(id uint8) *node {
	w.acting = id
	return w.running[id]
}

func (w *world) start(id uint8) {
	w.acting = id
	w.running[id] = startNode(id, w.options, &w.disks[id], &w.net)
	w.running[id].run()
}

func (w *world) tick(id uint8, ticks uint32, timeout int) {
	for n := w.enter(id); n != nil && ticks > 0; ticks-- {
		n.tick(timeout)
		n.run()
	}
}

func (w *world) write(id uint8, value uint32) {
	n := w.enter(id)
	_ = n.raw.Propose(le.AppendUint32(nil, value))
	n.run()
}

func (w *world) read(id uint8, request uint32) {
	n := w.enter(id)
	w.net.note(eventReadBegin, id, 0, 0, request)
	n.raw.ReadIndex(le.AppendUint32(nil, request))
	n.run()
}

func (w *world) moveMessage(o op) {
	from := &w.net.inFlight
	if o.kind == opDeliverLate {
		from = &w.net.lost
	} else if o.kind == opDuplicate {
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
	case opDeliver:
		w.transmit(p)
	case opDrop:
		w.lose(p)
	default:
		w.handOver(p)
	}
}

// settle delivers what is in flight, then the replies, for `waves` rounds or (0) until all is quiet.
func (w *world) settle(waves uint32) {
	budget := maxDeliveries
	if w.storms >= loopStorms {
		budget = trickle
	}
	for done := uint32(0); (waves == 0 || done < waves) && budget > 0 && len(w.net.inFlight) > 0; done++ {
		for wave := min(len(w.net.inFlight), budget); wave > 0; wave-- {
			budget--
			w.transmit(w.net.inFlight.remove(0))
		}
	}
	if len(w.net.inFlight) == 0 {
		w.storms = 0
	} else if budget == 0 {
		w.storms++
	}
}

func (w *world) transmit(p *packet) {
	if !w.isUp(p.to) || w.net.isCut(p) {
		w.lose(p)
		return
	}
	w.handOver(p)
	w.reportSnapshot(p, raft.SnapshotFinish)
}

func (w *world) lose(p *packet) {
	w.reportSnapshot(p, raft.SnapshotFailure)
	w.net.lost.keep(p)
}

func (w *world) reportSnapshot(p *packet, status raft.SnapshotStatus) {
	if p.sort == sortSnapshot && w.isUp(p.from) {
		n := w.enter(p.from)
		n.raw.ReportSnapshot(uint64(p.to), status)
		n.run()
	}
}

func (w *world) handOver(p *packet) {
	m := p.message
	if w.duplicates {
		m = copyMessage(m)
		w.net.delivered.keep(p)
	}
	w.net.note(eventReceive, p.to, uint64(p.id), 0, 0)
	n := w.enter(p.to)
	n.receive(m)
	n.run()
}

// recover ends every fault, then runs until each member has applied a new write and served a read,
// and no joint configuration is left that should end by itself.
func (w *world) recover(rounds uint32) {
	w.net.cuts, w.duplicates, w.storms = [8][8]uint32{}, false, 0
	for id := uint8(1); id <= w.nodes; id++ {
		if !w.isUp(id) {
			w.start(id)
		}
		n := w.enter(id)
		n.stalled = 0
		n.run()
	}
	w.settle(0)
	for round := uint32(0); round < rounds && w.storms < maxStorms && !w.probe(probeValue|round<<3); round++ {
		// Each node in turn has the shortest timeout, as chance would give it in the end.
		favoured := uint8(round/(3*electionTicks))%w.nodes + 1
		for id := uint8(1); id <= w.nodes; id++ {
			if id == favoured {
				w.tick(id, 1, electionTicks)
			} else {
				w.tick(id, 1, longestTimeout)
			}
			w.settle(0)
		}
	}
}

func (w *world) probe(request uint32) bool {
	leader, ok := w.choose(newestLeader)
	if !ok {
		return false
	}
	if w.membersWhere(func(n *node) bool { return n.store.machine.probed == 0 }) != 0 {
		w.write(leader, request)
		w.settle(0)
		return false
	}
	unanswered := func(n *node) bool { return !n.probeAnswered }
	for _, id := range ids(w.membersWhere(unanswered)) {
		w.read(uint8(id), request|uint32(id))
	}
	w.settle(0)
	return w.membersWhere(unanswered) == 0 && !w.newestMachine().autoLeave
}

func (w *world) newestMachine() *machine {
	newest := &w.running[1].store.machine
	for _, n := range w.running[1 : w.nodes+1] {
		if n.store.machine.index >= newest.index {
			newest = &n.store.machine
		}
	}
	return newest
}

// membersWhere gives the members, by the newest applied membership, that pass the test.
func (w *world) membersWhere(test func(*node) bool) uint8 {
	passing := uint8(0)
	for _, n := range w.running[1 : w.nodes+1] {
		if test(n) {
			passing |= 1 << n.id
		}
	}
	return passing & w.newestMachine().everyone()
}
