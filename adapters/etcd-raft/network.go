// The messages that nodes have sent, and the links that are cut.

package main

import pb "go.etcd.io/raft/v3/raftpb"

const (
	sortSnapshot = 11
	// How many lost, and how many delivered, messages can still arrive.
	kept = 128
)

type packet struct {
	id             uint32
	from, to, sort uint8
	message        message
}

type pool []*packet

// network is all that a node can affect outside itself.
type network struct {
	*trace
	inFlight, lost, delivered pool
	// For each sender and receiver, a bit for each sort of message that is lost.
	cuts [8][8]uint32
	sent uint32
}

func (n *network) send(from uint8, m message) {
	p := &packet{n.sent, from, uint8(get(m.To)), sortOf(m), m}
	index, detail := get(m.Index), uint32(len(m.Entries))
	if p.sort == sortSnapshot {
		index = get(m.Snapshot.Metadata.Index)
	} else if (p.sort == 13 || p.sort == 14) && detail > 0 {
		detail = number(m.Entries[0].Data)
	}
	if len(m.Entries) > 0 {
		p.message = copyMessage(m)
	}
	n.record(eventSend, from, p.to, p.sort, get(m.Term), index, detail)
	n.inFlight = append(n.inFlight, p)
	n.sent++
}

func (n *network) isCut(p *packet) bool { return n.cuts[p.from][p.to&7]&(1<<p.sort) != 0 }

func (n *network) cut(o op) {
	group := o.peer | 1<<o.node
	senders, receivers := group, ^group
	if o.sort == 2 {
		senders, receivers = receivers, senders
	} else if o.sort > 2 {
		senders, receivers = 1<<o.node, o.peer
	}
	sorts := o.n
	if sorts == 0 {
		sorts = ^sorts
	}
	for from := 1; from < 8; from++ {
		for to := 1; to < 8; to++ {
			if senders&(1<<from) == 0 || receivers&(1<<to) == 0 {
				continue
			}
			n.cuts[from][to] |= sorts
			if o.sort == 0 {
				n.cuts[to][from] |= sorts
			}
		}
	}
}

func (p *pool) keep(one *packet) {
	if len(*p) == kept {
		*p = (*p)[1:]
	}
	*p = append(*p, one)
}

func (p *pool) remove(position int) *packet {
	one := (*p)[position]
	*p = append((*p)[:position], (*p)[position+1:]...)
	return one
}

func (o op) fits(p *packet) bool {
	return (o.node == 0 || o.node == p.to) && (o.peer == 0 || o.peer == p.from) && (o.sort == 0 || o.sort == p.sort)
}

func (p pool) count(o op) (count uint32) {
	for _, one := range p {
		if o.fits(one) {
			count++
		}
	}
	return count
}

// pick gives the position of the message that o picks, or -1, and the operation that names it exactly.
func (p pool) pick(o op) (int, op) {
	count := int32(max(p.count(o), 1))
	skip := (int32(o.n)%count + count) % count
	for position, one := range p {
		if !o.fits(one) {
			continue
		}
		if skip == 0 {
			exact := op{o.kind, one.to, one.from, one.sort, 0}
			exact.n = p[:position].count(exact)
			return position, exact
		}
		skip--
	}
	return -1, o
}

func sortOf(m message) uint8 {
	var refused uint8
	if get(m.Reject) {
		refused = 1
	}
	switch get(m.Type) {
	case pb.MsgVote:
		return 1
	case pb.MsgVoteResp:
		return 2 + refused
	case pb.MsgPreVote:
		return 4
	case pb.MsgPreVoteResp:
		return 5
	case pb.MsgApp:
		return 6
	case pb.MsgAppResp:
		return 7 + refused
	case pb.MsgHeartbeat:
		return 9
	case pb.MsgHeartbeatResp:
		return 10
	case pb.MsgSnap:
		return sortSnapshot
	case pb.MsgProp:
		return 12
	case pb.MsgReadIndex:
		return 13
	case pb.MsgReadIndexResp:
		return 14
	case pb.MsgTimeoutNow:
		return 15
	}
	return 16
}
