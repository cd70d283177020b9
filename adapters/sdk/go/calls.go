// Remote calls, for a library with its own goroutines whose transport waits for each reply.

package sdk

import "time"

// A Call is a message that waits for its reply.
type Call struct {
	node    *Node
	number  int
	replies chan any
}

// An IncomingCall is the body that a replica receives for a call.
type IncomingCall struct {
	Message
	from          ID
	number, after int
}

type reply struct {
	number int
	body   any
}

// Call sends a message that the receiver can reply to. With WantsReceipt, the call fails as soon as
// the message is held back. If `after` is not nil, both share a connection, and this one is lost
// unless that one has arrived.
func (n *Node) Call(m Message, after *Call) *Call {
	n.world.calls++
	call := &Call{n, n.world.calls, make(chan any, 1)}
	incoming := &IncomingCall{Message: m, from: n.ID, number: call.number}
	if after != nil {
		incoming.after = after.number
	}
	n.bubble.calls[call.number] = call
	m.Body = incoming
	n.Send(m)
	return call
}

// Wait gives the body of the reply, or nil if none comes in time.
func (c *Call) Wait(timeout time.Duration) any {
	defer delete(c.node.bubble.calls, c.number)
	select {
	case body := <-c.replies:
		return body
	case <-time.After(timeout):
	case <-c.node.Stopped():
	}
	return nil
}

// Reply answers a call, whose sender it fills in.
func (n *Node) Reply(to *IncomingCall, m Message) {
	m.To, m.Body = to.from, reply{to.number, m.Body}
	n.Send(m)
}

// Stopped is closed just before a ThreadedReplica's Stop is called.
func (n *Node) Stopped() <-chan struct{} { return n.bubble.stopped }

// route hands a body to the call that waits for it, or else to the replica.
func (b *bubble) route(from ID, body any) {
	switch body := body.(type) {
	case reply:
		if call := b.calls[body.number]; call != nil {
			delete(b.calls, body.number)
			call.replies <- body.body
		}
		return
	case *IncomingCall:
		if body.after != 0 && !b.arrived[body.after] {
			return
		}
		b.arrived[body.number] = true
	}
	go b.replica.Receive(from, body)
}

func (b *bubble) Receipt(to ID, body any, arrived bool) {
	if call, ok := body.(*IncomingCall); !ok {
		b.give(func() { go b.replica.(ReceiptReader).Receipt(to, body, arrived) })
	} else if !arrived {
		b.Receive(to, reply{number: call.number})
	}
}
