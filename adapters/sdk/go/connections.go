// Ordered links. A connection may delay a message, but loses one only when it breaks.

package sdk

// A Connector is a replica whose manifest has OrderedLinks.
type Connector interface {
	// Connect opens a connection to a peer, in place of any earlier one.
	Connect(peer ID)
}

// Disconnect breaks the connection to a peer. A new one opens before messages next flow.
func (n *Node) Disconnect(peer ID) {
	if !n.crashed {
		n.world.net.disconnect(n.ID, peer)
	}
}

func (n *network) disconnect(a, b ID) {
	n.connected[a] &^= 1 << b
	n.connected[b] &^= 1 << a
}

// isStale says whether the connection that a packet was sent on has broken.
func (n *network) isStale(p packet) bool {
	return !n.connected[p.from].Has(p.to) || p.number < n.firstPacket[p.from][p.to]
}

// connect opens a connection between every two running nodes that have none.
func (w *world) connect() {
	for a := ID(1); a <= w.setup.Nodes; a++ {
		for b := a + 1; b <= w.setup.Nodes; b++ {
			if w.isUp(a) && w.isUp(b) && !w.net.connected[a].Has(b) {
				w.open(a, b)
				w.open(b, a)
			}
		}
	}
}

func (w *world) open(id, peer ID) {
	if !w.isUp(id) {
		return
	}
	w.net.connected[id] |= 1 << peer
	w.net.firstPacket[id][peer] = w.net.sent
	n := w.enter(id)
	n.replica.(Connector).Connect(peer)
	w.leave(n)
}
