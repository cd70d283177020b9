// The guarantees of every protocol. A check gets each event, and says what it breaks, if anything.

package regression

import (
	"fmt"
	"slices"
)

// checkDecisions holds every node to the values that were decided first, in their order.
func (h *history) checkDecisions(e event) string {
	if e.kind != "apply" {
		return ""
	}
	last := h.views[e.node].applied
	if e.index <= last {
		return fmt.Sprintf("n%d decides position %d after %d", e.node, e.index, last)
	}
	for _, first := range h.all("apply", 0) {
		if first.index <= last || slices.Contains(h.faulty, first.node) {
			continue
		} else if first.index == e.index && first.value == e.value {
			return ""
		}
		return fmt.Sprintf("after position %d, n%d decides %#x at %d, and n%d decided %#x at %d",
			last, e.node, e.value, e.index, first.node, first.value, first.index)
	}
	return ""
}

func (h *history) checkDecisionsWereProposed(e event) string {
	isReached := func(other event) bool { return other.index >= e.index }
	isInvalid := func(block event) bool { return block.value == e.value && block.name == "invalid" }
	switch {
	case e.kind == "apply" && e.isWrite() && h.began("write", e.value) < 0:
		return fmt.Sprintf("n%d decides %d, which no client wrote", e.node, e.value)
	case e.kind == "apply" && slices.ContainsFunc(h.all("block", 0), isInvalid):
		return fmt.Sprintf("n%d decides an invalid block at height %d", e.node, e.index)
	case e.kind == "snapshot" && !slices.ContainsFunc(h.all("apply", 0), isReached):
		return fmt.Sprintf("n%d installs a snapshot at position %d, which nobody reached", e.node, e.index)
	}
	return ""
}

// checkReplies holds each reply to the decided order, and to what clients knew when it was asked.
func (h *history) checkReplies(e event) string {
	request := map[string]string{"answer": "read", "acknowledge": "write"}[e.kind]
	if request == "" || h.began(request, e.value) < 0 {
		return ""
	}
	isDecision := func(other event) bool { return other.index == e.index && other.value == e.value }
	if request == "write" && !slices.ContainsFunc(h.all("apply", 0), isDecision) {
		return fmt.Sprintf("n%d acknowledges write %d at position %d, where it was not decided", e.node, e.value, e.index)
	}
	for _, seen := range h.events[:h.began(request, e.value)] {
		isSeen := seen.kind == "acknowledge" || seen.kind == "answer"
		if isSeen && seen.index > e.index && (request == "write" || seen.index > h.views[e.node].applied) {
			return fmt.Sprintf("n%d serves %s %d at position %d, though a client saw position %d before that began",
				e.node, request, e.value, e.index, seen.index)
		}
	}
	return ""
}

func (h *history) checkOneVoteInARound(e event) string {
	if e.kind != "vote" {
		return ""
	}
	for _, earlier := range h.all("vote", e.node) {
		if earlier.name == e.name && earlier.term == e.term && earlier.index == e.index && earlier.value != e.value {
			return fmt.Sprintf("n%d signs a %s for two values in round %d", e.node, e.name, e.term)
		}
	}
	return ""
}

func (h *history) checkProgress(e event) string {
	if e.kind != "give up" {
		return ""
	}
	broken := "the healed cluster makes no progress"
	for id, n := range h.views {
		if n.up {
			broken += fmt.Sprintf("\nn%d: %s in round %d, has applied up to %d, voters %v", id, n.role, n.term, n.applied, n.members.voters)
		}
	}
	return broken
}

// checkRequestsEnd wants a reply to every request that was made of the recovered cluster.
func (h *history) checkRequestsEnd(e event) string {
	if e.kind != "end" {
		return ""
	}
	var open []event
	isCalm := false
	for _, past := range h.events {
		switch past.kind {
		case "recovered":
			open, isCalm = nil, true
		case "write", "read":
			open = append(open, past)
		case "acknowledge", "answer", "refuse":
			open = slices.DeleteFunc(open, func(request event) bool { return request.node == past.node && request.value == past.value })
		}
	}
	if isCalm && len(open) > 0 {
		return fmt.Sprintf("n%d never answers %s %d, though nothing fails", open[0].node, open[0].kind, open[0].value)
	}
	return ""
}
