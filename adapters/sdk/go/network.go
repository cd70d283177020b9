// The messages that nodes have sent, and the links that are cut.

package sdk

// How many held-back, and how many delivered, messages can still arrive.
const kept = 128

const (
	bothWays = iota
	outwards
	inwards
)

type packet struct {
	number         uint32
	from, to, kind uint8
	wantsReceipt   bool
	body           any
	// Only in the Byzantine family.
	*origin
}

type origin struct {
	sender *Node
	round  roundNumber
}

type network struct {
	inFlight, heldBack, delivered queue
	// For each sender and receiver, a bit for each kind of message that is held back.
	cuts [8][8]uint32
	sent uint32
	// With ordered links, each node's peers, and the first packet of each of its connections.
	connected   [8]Set
	firstPacket [8][8]uint32
}

// reset empties the network, and keeps its memory for the next schedule.
func (n *network) reset() {
	*n = network{inFlight: n.inFlight.emptied(), heldBack: n.heldBack.emptied(), delivered: n.delivered.emptied()}
}

func (n *network) send(p packet) {
	p.number = n.sent
	n.sent++
	n.inFlight.slots = append(n.inFlight.slots, p)
}

func (n *network) isCut(p packet) bool { return n.cuts[p.from][p.to&7]&(1<<p.kind) != 0 }

func (n *network) cut(o op) {
	group := Set(o.group | 1<<o.node)
	senders, receivers := group, ^group
	if o.direction == inwards {
		senders, receivers = receivers, senders
	} else if o.direction > inwards {
		senders, receivers = 1<<o.node, Set(o.group)
	}
	kinds := o.messageKinds
	if kinds == 0 {
		kinds = ^kinds
	}
	for from := ID(1); from < 8; from++ {
		for to := ID(1); to < 8; to++ {
			if senders.Has(from) && receivers.Has(to) {
				n.cuts[from][to] |= kinds
				if o.direction == bothWays {
					n.cuts[to][from] |= kinds
				}
			}
		}
	}
}

func (n *network) heal(leftOut Set) {
	for from := ID(1); from < 8; from++ {
		for to := ID(1); to < 8; to++ {
			if !leftOut.Has(from) && !leftOut.Has(to) {
				n.cuts[from][to] = 0
			}
		}
	}
}

// A queue holds slots[first:], oldest first.
type queue struct {
	slots []packet
	first int
}

func (q *queue) len() int { return len(q.slots) - q.first }

func (q *queue) emptied() queue {
	clear(q.slots)
	return queue{slots: q.slots[:0]}
}

func (q *queue) keep(p packet) {
	if q.len() == kept {
		q.remove(0)
	}
	q.slots = append(q.slots, p)
}

func (q *queue) remove(position int) packet {
	live := q.slots[q.first:]
	p := live[position]
	copy(live[1:], live[:position])
	if q.first++; q.len() == 0 {
		q.slots, q.first = q.slots[:0], 0
	}
	return p
}

func (o *op) fits(p *packet) bool {
	return (o.node == 0 || o.node == p.to) && (o.peer == 0 || o.peer == p.from) &&
		(o.messageKind == 0 || o.messageKind == p.kind)
}

func (o *op) countIn(packets []packet) (count uint32) {
	for i := range packets {
		count += uint32(flag(o.fits(&packets[i])))
	}
	return count
}

// pick gives the position of the message that o picks, or -1, and the operation that names it exactly.
func (q *queue) pick(o op) (int, op) {
	live := q.slots[q.first:]
	count := int32(max(o.countIn(live), 1))
	skip := (int32(o.nth)%count + count) % count
	for position := range live {
		p := &live[position]
		if !o.fits(p) {
			continue
		}
		if skip == 0 {
			exact := op{kind: o.kind, node: p.to, peer: p.from, messageKind: p.kind}
			exact.nth = exact.countIn(live[:position])
			return position, exact
		}
		skip--
	}
	return -1, o
}
