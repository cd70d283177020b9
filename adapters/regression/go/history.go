// What the nodes of a cluster did, for the checks to read.

package regression

import (
	"slices"
	"testing"
)

// An event is one thing that a node did.
type event struct {
	kind       string
	node, peer uint64
	// A role, or a kind of message.
	name        string
	index, term uint64
	// What an entry holds, a request's number, a commit index, or how many entries a message has.
	value                      uint64
	voters, outgoing, learners []uint64
	leavesJoint                bool
}

// A view is what the events so far say about one node.
type view struct {
	up, starting                      bool
	role                              string
	term, vote, commit, applied, base uint64
	// By index. What a snapshot stands for, up to base, is blank.
	log []event
	// The event that gave it its members, and the one before.
	members, formerMembers event
}

// A history fails its test at the first event that a check objects to.
type history struct {
	t      *testing.T
	checks []func(event) string
	events []event
	views  [8]view
	// By index: the entry that was first committed there, and the term of the node that said so.
	committed   map[uint64]event
	committedIn map[uint64]uint64
	// The nodes that may lie. They are not checked.
	faulty []uint64
}

func (h *history) record(e event) {
	for _, check := range h.checks {
		if broken := check(e); broken != "" && !slices.Contains(h.faulty, e.node) {
			h.t.Fatal("broken guarantee: " + broken)
		}
	}
	h.events = append(h.events, e)
	switch n := &h.views[e.node]; e.kind {
	case "start":
		*n = view{up: true, starting: true, members: e}
		fallthrough
	case "snapshot":
		n.base, n.applied, n.log = e.index, e.index, make([]event, e.index+1)
		n.log[e.index].term = e.term
		fallthrough
	case "members":
		n.members, n.formerMembers = e, n.members
	case "crash":
		n.up = false
	case "state":
		n.role, n.term, n.vote, n.commit, n.starting = e.name, e.term, e.peer, e.value, false
	case "append":
		n.log = append(n.log[:e.index], e)
	case "apply":
		n.applied = e.index
		fallthrough
	case "send":
		h.noteCommits(n)
	}
}

// noteCommits takes a node at its word once it acts. Until then a crash can undo a commit unseen.
func (h *history) noteCommits(n *view) {
	if h.committed == nil {
		h.committed, h.committedIn = map[uint64]event{}, map[uint64]uint64{}
	}
	for index := n.base + 1; index <= n.commit && index <= n.lastIndex(); index++ {
		if _, ok := h.committed[index]; !ok {
			h.committed[index], h.committedIn[index] = n.log[index], n.term
		}
	}
}

// all gives the events of a kind at a node, or with 0 at any.
func (h *history) all(kind string, node uint64) (found []event) {
	for _, e := range h.events {
		if e.kind == kind && (node == 0 || e.node == node) {
			found = append(found, e)
		}
	}
	return found
}

// began gives the place among the events at which a request was first made, or -1.
func (h *history) began(kind string, request uint64) int {
	return slices.IndexFunc(h.events, func(e event) bool { return e.kind == kind && e.value == request })
}

func (h *history) wins(e event) bool {
	n := &h.views[e.node]
	return e.kind == "state" && e.name == "leader" && (n.role != "leader" || n.term != e.term)
}

// isWrite tells a client's write from an empty entry, a change of members and a block.
func (e event) isWrite() bool { return e.value != 0 && e.value&(1<<31|1<<29) == 0 }

func (e event) isChange() bool { return e.value&(1<<31) != 0 }

func (e event) hasVoter(id uint64) bool {
	return slices.Contains(e.voters, id) || slices.Contains(e.outgoing, id)
}

func (e event) isQuorum(has func(id uint64) bool) bool {
	isMajority := func(voters []uint64) bool {
		missing := slices.DeleteFunc(slices.Clone(voters), has)
		return 2*len(missing) < len(voters)
	}
	return isMajority(e.voters) && (len(e.outgoing) == 0 || isMajority(e.outgoing))
}

func (n *view) lastIndex() uint64 { return uint64(len(n.log)) - 1 }

func (n *view) holds(entry event) bool {
	return entry.index <= n.base || entry.index <= n.lastIndex() &&
		n.log[entry.index].term == entry.term && n.log[entry.index].value == entry.value
}

// hasQuorum allows for a decision that was taken just before a change of members.
func (n *view) hasQuorum(has func(id uint64) bool) bool {
	return n.members.isQuorum(has) || n.formerMembers.isQuorum(has)
}
