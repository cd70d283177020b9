// Raft's guarantees on terms, votes and leaders.

package regression

import (
	"fmt"
	"slices"
)

func (h *history) checkOneLeaderPerTerm(e event) string {
	if !h.wins(e) {
		return ""
	}
	for _, other := range h.all("state", 0) {
		if other.name == "leader" && other.term == e.term && other.node != e.node {
			return fmt.Sprintf("n%d and n%d both lead term %d", e.node, other.node, e.term)
		}
	}
	return ""
}

// checkTerms holds a node to its term, and after a restart to every term in which it voted or led.
func (h *history) checkTerms(e event) string {
	if e.kind != "state" {
		return ""
	} else if term := h.views[e.node].term; e.term < term {
		return fmt.Sprintf("n%d goes back from term %d to term %d", e.node, term, e.term)
	}
	for _, sent := range h.all("send", e.node) {
		if (sent.name == "vote" || sent.name == "append") && sent.term > e.term {
			return fmt.Sprintf("n%d is in term %d, after it has voted or led in term %d", e.node, e.term, sent.term)
		}
	}
	return ""
}

func (h *history) checkVotesAreKept(e event) string {
	if e.kind != "state" && e.name != "vote" {
		return ""
	}
	if n := &h.views[e.node]; e.term == n.term && n.vote != 0 && e.peer != n.vote {
		return fmt.Sprintf("n%d takes back its vote for n%d in term %d", e.node, n.vote, e.term)
	}
	for _, sent := range h.all("send", e.node) {
		choice := map[string]uint64{"vote": sent.peer, "vote request": e.node}[sent.name]
		if e.kind != "receive" && choice != 0 && sent.term == e.term && choice != e.peer {
			return fmt.Sprintf("n%d forgets that it voted for n%d in term %d", e.node, choice, e.term)
		}
	}
	return ""
}

func (h *history) checkVotesGoToNewerLogs(e event) string {
	own, theirs := &h.views[e.node], &h.views[e.peer%8]
	if e.kind != "send" || e.name != "vote" || own.term != e.term || theirs.term != e.term || theirs.role != "candidate" {
		return ""
	}
	position := func(n *view) []uint64 { return []uint64{n.log[n.lastIndex()].term, n.lastIndex()} }
	if slices.Compare(position(theirs), position(own)) < 0 {
		return fmt.Sprintf("n%d votes for n%d in term %d, though its own log is newer", e.node, e.peer, e.term)
	}
	return ""
}

func (h *history) checkOnlyVotersCampaign(e event) string {
	n := &h.views[e.node]
	campaigns := e.kind == "state" && e.name != "follower" && (e.name != n.role || e.term != n.term)
	if campaigns && !n.members.hasVoter(e.node) && !n.formerMembers.hasVoter(e.node) {
		return fmt.Sprintf("n%d stands for election, though it knows that it is no voter", e.node)
	}
	return ""
}

func (h *history) checkLeadersHaveAQuorum(e event) string {
	hasVoted := func(id uint64) bool {
		isVote := func(got event) bool { return got.name == "vote" && got.peer == id && got.term == e.term }
		return id == e.node || slices.ContainsFunc(h.all("receive", e.node), isVote)
	}
	if h.wins(e) && !h.views[e.node].hasQuorum(hasVoted) {
		return fmt.Sprintf("n%d leads term %d without the votes of a quorum", e.node, e.term)
	}
	return ""
}

// checkOnlyLeadersAppend is for a library whose followers do not forward writes.
func (h *history) checkOnlyLeadersAppend(e event) string {
	if e.kind != "apply" || !e.isWrite() || h.began("write", e.value) < 0 {
		return ""
	}
	began := h.began("write", e.value)
	taker, hasLed := h.events[began].node, false
	for at, past := range h.events {
		if past.kind == "state" && past.node == taker {
			hasLed = past.name == "leader" || hasLed && at > began
		}
	}
	if !hasLed {
		return fmt.Sprintf("n%d decides write %d, which n%d took while it did not lead", e.node, e.value, taker)
	}
	return ""
}

// checkLease reads the length of the lease, in ticks, from each tick's value.
func (h *history) checkLease(e event) string {
	if e.kind != "tick" || h.views[e.node].role != "leader" {
		return ""
	}
	hasHeard := func(id uint64) bool {
		silence := uint64(0)
		for _, past := range h.events {
			switch {
			case past.node != e.node:
			case past.kind == "tick":
				silence++
			case past.kind == "state", past.kind == "members", past.kind == "receive" && past.peer == id:
				silence = 0
			}
		}
		return id == e.node || silence <= e.value
	}
	if !h.views[e.node].members.isQuorum(hasHeard) {
		return fmt.Sprintf("n%d still leads after %d ticks without word from a quorum", e.node, e.value)
	}
	return ""
}
