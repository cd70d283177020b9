// The messages between etcd raft nodes.

package regression

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// A packet is an encoded message, and the event of its sending.
type packet struct {
	sent event
	data []byte
}

func (r *replica) send(m *pb.Message) {
	name := map[pb.MessageType][2]string{
		pb.MsgVote: {"vote request"}, pb.MsgVoteResp: {"vote", "vote refusal"},
		pb.MsgPreVote: {"pre-vote request"}, pb.MsgPreVoteResp: {"pre-vote reply"},
		pb.MsgApp: {"append"}, pb.MsgAppResp: {"append ack", "append refusal"},
		pb.MsgHeartbeat: {"heartbeat"}, pb.MsgHeartbeatResp: {"heartbeat reply"},
		pb.MsgReadIndex: {"read request"}, pb.MsgReadIndexResp: {"read reply"},
		pb.MsgSnap: {"snapshot"}, pb.MsgProp: {"forwarded proposal"}, pb.MsgTimeoutNow: {"order to campaign"},
	}[m.GetType()]
	sent := event{kind: "send", node: r.id, peer: m.GetTo(), name: name[0], term: m.GetTerm(), index: m.GetIndex(), value: uint64(len(m.Entries))}
	switch {
	case m.GetReject() && name[1] != "":
		sent.name = name[1]
	case sent.name == "snapshot":
		sent.index = m.GetSnapshot().GetMetadata().GetIndex()
	case sent.name == "read reply":
		sent.value = r.numberIn(m.Entries[0].GetData())
	}
	data, err := proto.Marshal(m)
	r.c.must(err)
	if r.report(sent); !r.crashed {
		r.c.inFlight = append(r.c.inFlight, packet{sent, data})
	}
}

// flow delivers the messages in flight, and their replies, until none is left.
func (c *cluster) flow() { c.flowFor(-1) }

func (c *cluster) flowFor(hops int) {
	// Nodes that never fall silent must not keep time from passing.
	budget := 500
	if c.storms >= 8 {
		budget = 32
	}
	for ; hops != 0 && budget > 0 && len(c.inFlight) > 0; hops-- {
		for wave := len(c.inFlight); wave > 0 && budget > 0; wave, budget = wave-1, budget-1 {
			p := c.inFlight[0]
			c.inFlight = c.inFlight[1:]
			c.transmit(p)
		}
	}
	if len(c.inFlight) == 0 {
		c.storms = 0
	} else if budget == 0 {
		c.storms++
	}
}

func (c *cluster) transmit(p packet) {
	cut := c.cuts[p.sent.node][p.sent.peer]
	if c.replicas[p.sent.peer] == nil || slices.Contains(cut, "") || slices.Contains(cut, p.sent.name) {
		c.withhold(p)
		return
	}
	c.arrive(p)
	c.giveReceipt(p, true)
}

func (c *cluster) withhold(p packet) {
	c.giveReceipt(p, false)
	c.remember(&c.heldBack, p)
}

func (c *cluster) arrive(p packet) {
	c.remember(&c.delivered, p)
	m := &pb.Message{}
	c.must(proto.Unmarshal(p.data, m))
	c.give(p.sent.peer, func(r *replica) {
		got := p.sent
		got.kind, got.peer = "receive", p.sent.node
		r.report(got)
		// A snapshot replaces the membership at once, so no older change may be applied after it.
		for got.name == "snapshot" && len(r.toApply) > 0 && r.workOnce(func(stage string) bool { return stage != "output" }) {
		}
		_ = r.raw.Step(m)
	})
}

// giveReceipt tells a leader what became of a snapshot.
func (c *cluster) giveReceipt(p packet, hasArrived bool) {
	if p.sent.name == "snapshot" {
		c.give(p.sent.node, func(r *replica) { r.reportSnapshot(p.sent.peer, hasArrived) })
	}
}

// remember keeps the last 128 messages.
func (c *cluster) remember(queue *[]packet, p packet) {
	if *queue = append(*queue, p); len(*queue) > 128 {
		*queue = (*queue)[1:]
	}
}

// take removes a message of that kind and route, counting from 0, and hands it to `use`.
func (c *cluster) take(queue *[]packet, kind string, from, to uint64, nth int, use func(packet)) {
	var places []int
	for at, p := range *queue {
		if p.sent.name == kind && p.sent.node == from && p.sent.peer == to {
			places = append(places, at)
		}
	}
	if len(places) > 0 && (queue == &c.inFlight || c.replicas[to] != nil) {
		at := places[nth%len(places)]
		p := (*queue)[at]
		*queue = slices.Delete(*queue, at, at+1)
		use(p)
	}
}

func (c *cluster) deliver(kind string, from, to uint64, nth int) {
	c.take(&c.inFlight, kind, from, to, nth, c.transmit)
}

func (c *cluster) holdBack(kind string, from, to uint64, nth int) {
	c.take(&c.inFlight, kind, from, to, nth, c.withhold)
}

func (c *cluster) deliverLate(kind string, from, to uint64, nth int) {
	c.take(&c.heldBack, kind, from, to, nth, c.arrive)
}

func (c *cluster) deliverAgain(kind string, from, to uint64, nth int) {
	c.take(&c.delivered, kind, from, to, nth, c.arrive)
}

// cut holds back these kinds of message, or with none all, from some nodes to others.
func (c *cluster) cut(senders, receivers []uint64, kinds []string) {
	if len(kinds) == 0 {
		kinds = []string{""}
	}
	for _, from := range senders {
		for _, to := range receivers {
			c.cuts[from][to] = append(c.cuts[from][to], kinds...)
		}
	}
}

// partition cuts both ways.
func (c *cluster) partition(some, others []uint64, kinds []string) {
	c.cut(some, others, kinds)
	c.cut(others, some, kinds)
}

func (c *cluster) heal() { c.cuts = [8][8][]string{} }
