// Raft's guarantees on logs, commitment, members and reads.

package regression

import (
	"fmt"
	"slices"
)

func (h *history) checkLeadersHoldCommittedEntries(e event) string {
	for index := uint64(1); h.wins(e) && index <= uint64(len(h.committed))+1; index++ {
		if entry, ok := h.committed[index]; ok && h.committedIn[index] < e.term && !h.views[e.node].holds(entry) {
			return fmt.Sprintf("n%d leads term %d without the entry that was committed at index %d", e.node, e.term, index)
		}
	}
	return ""
}

func (h *history) checkOneValuePerIndex(e event) string {
	n := &h.views[e.node]
	first, isCommitted := h.committed[e.index]
	differs := isCommitted && (first.term != e.term || first.value != e.value)
	switch {
	case e.kind == "append" && e.index <= n.commit && differs:
		return fmt.Sprintf("n%d overwrites index %d, which it had committed", e.node, e.index)
	case e.kind == "apply" && (e.index != n.applied+1 || e.index > n.commit || differs):
		return fmt.Sprintf("n%d applies an entry at index %d that is not the next committed one", e.node, e.index)
	case e.kind == "snapshot" && (e.index < n.commit || isCommitted && first.term != e.term):
		return fmt.Sprintf("n%d installs a snapshot at index %d that does not fit the committed log", e.node, e.index)
	}
	for index := n.base + 1; (e.kind == "send" || e.kind == "apply") && index <= n.commit; index++ {
		if first, ok := h.committed[index]; ok && !n.holds(first) {
			return fmt.Sprintf("n%d commits another entry at index %d than n%d did", e.node, index, first.node)
		}
	}
	return ""
}

func (h *history) checkLogsMatch(e event) string {
	if e.kind != "append" {
		return ""
	}
	n := &h.views[e.node]
	if e.index <= n.base || e.index > n.lastIndex()+1 || n.log[e.index-1].term > e.term {
		return fmt.Sprintf("n%d appends an entry at index %d that does not follow on from its log", e.node, e.index)
	}
	for id, other := range h.views {
		shares := uint64(id) != e.node && other.up && e.index > other.base && e.index <= other.lastIndex() && other.log[e.index].term == e.term
		if shares && (other.log[e.index].value != e.value || other.log[e.index-1].term != n.log[e.index-1].term) {
			return fmt.Sprintf("n%d and n%d both hold index %d of term %d, but their logs differ up to it", e.node, id, e.index, e.term)
		}
	}
	return ""
}

func (h *history) checkAcknowledgements(e event) string {
	n, leader := &h.views[e.node], &h.views[e.peer%8]
	if e.kind != "send" || e.name != "append ack" || n.term != e.term {
		return ""
	}
	isComparable := leader.role == "leader" && leader.term == e.term && e.index > leader.base && e.index <= n.lastIndex()
	if e.index > h.matchedIndex(e.node) || isComparable && e.index > n.base && !leader.holds(n.log[e.index]) {
		return fmt.Sprintf("n%d acknowledges index %d, up to which it has not matched the log of n%d", e.node, e.index, e.peer)
	}
	return ""
}

// matchedIndex is how far the messages of a node's term have proved its log to be the leader's.
func (h *history) matchedIndex(node uint64) uint64 {
	matched := h.views[node].commit
	for _, got := range h.all("receive", node) {
		proves := got.name == "append" || got.name == "snapshot"
		if proves && got.term >= h.views[node].term && got.index+got.value > matched {
			matched = got.index + got.value
		}
	}
	return matched
}

func (h *history) checkAcknowledgedEntriesAreKept(e event) string {
	n := &h.views[e.node]
	if e.kind != "state" && (e.kind != "send" || e.name != "append ack") {
		return ""
	}
	for _, ack := range h.all("send", e.node) {
		if ack.name == "append ack" && ack.term == e.term && ack.index > n.lastIndex() {
			return fmt.Sprintf("n%d no longer has index %d, which it acknowledged to the leader of term %d", e.node, ack.index, e.term)
		}
	}
	return ""
}

func (h *history) checkAppliedEntriesSurvive(e event) string {
	if e.kind != "state" || !h.views[e.node].starting {
		return ""
	}
	for _, applied := range h.all("apply", 0) {
		if !slices.ContainsFunc(h.views[:], func(n view) bool { return n.log != nil && n.holds(applied) }) {
			return fmt.Sprintf("index %d was applied, but after n%d restarts no node has it", applied.index, e.node)
		}
	}
	return ""
}

func (h *history) checkCommits(e event) string {
	n, index := &h.views[e.node], e.value
	if e.kind != "state" || index == n.commit {
		return ""
	}
	_, isCommitted := h.committed[index]
	isFirst := !isCommitted && index > n.base && e.name == n.role && e.term == n.term
	hasAcknowledged := func(id uint64) bool {
		isStored := func(stored event) bool { return stored.index >= index && (stored.term == e.term || stored.term == 0) }
		isAck := func(got event) bool {
			return got.name == "append ack" && got.peer == id && got.term == e.term && got.index >= index
		}
		return id == e.node || slices.ContainsFunc(h.all("store", id), isStored) && slices.ContainsFunc(h.all("receive", e.node), isAck)
	}
	switch {
	case index > n.lastIndex() || index < n.commit:
		return fmt.Sprintf("n%d moves its commit index from %d to %d, with a log that ends at %d", e.node, n.commit, index, n.lastIndex())
	case isFirst && (e.name != "leader" || n.log[index].term != e.term):
		return fmt.Sprintf("n%d is the first to commit index %d, without leading that entry's term", e.node, index)
	case isFirst && !n.hasQuorum(hasAcknowledged):
		return fmt.Sprintf("n%d commits index %d, which no quorum has stored and acknowledged", e.node, index)
	case !n.starting && e.name == "follower" && n.role == "follower" && index > h.matchedIndex(e.node):
		return fmt.Sprintf("n%d commits index %d, up to which it has not matched the leader's log", e.node, index)
	}
	return ""
}

func (h *history) checkChangesOfMembers(e event) string {
	n := &h.views[e.node]
	changesAfter := func(index uint64) (count int) {
		for _, entry := range n.log {
			if entry.index > index && entry.isChange() {
				count++
			}
		}
		return count
	}
	disagrees := func(other event) bool {
		return other.index == e.index && (!slices.Equal(other.voters, e.voters) || !slices.Equal(other.outgoing, e.outgoing))
	}
	isApart := func(id uint64) bool { return !e.hasVoter(id) || !n.members.hasVoter(id) }
	switch {
	case h.wins(e) && changesAfter(n.applied) > 1:
		return fmt.Sprintf("n%d wins term %d by a membership that is two changes behind its own log", e.node, e.term)
	case e.kind == "append" && e.isChange() && n.role == "leader" && e.term == n.term && changesAfter(n.commit) > 0:
		return fmt.Sprintf("n%d appends a change at index %d while an earlier one is not committed", e.node, e.index)
	case e.kind == "members" && e.term != 1 && slices.ContainsFunc(h.all("members", 0), disagrees):
		return fmt.Sprintf("n%d has other voters at index %d than another node had", e.node, e.index)
	case e.kind == "members" && len(e.outgoing)+len(n.members.outgoing) == 0 && e.term != 1:
		moved := slices.DeleteFunc(append(slices.Clone(e.voters), n.members.voters...), func(id uint64) bool { return !isApart(id) })
		if len(moved) > 1 {
			return fmt.Sprintf("n%d goes from the voters %v to %v in one step", e.node, n.members.voters, e.voters)
		}
	}
	return ""
}

func (h *history) checkReadsAreNotStale(e event) string {
	if e.kind != "answer" || h.began("read", e.value) < 0 {
		return ""
	}
	for _, past := range h.events[:h.began("read", e.value)] {
		if past.kind == "apply" && past.isWrite() && past.index > e.index && past.index > h.views[e.node].applied {
			return fmt.Sprintf("n%d serves read %d at index %d, though write %d was applied at index %d before the read began",
				e.node, e.value, e.index, past.value, past.index)
		}
	}
	return ""
}

// checkReadsAreConfirmed wants a leader to know, before it answers, that nothing later is committed.
func (h *history) checkReadsAreConfirmed(e event) string {
	n := &h.views[e.node]
	if e.kind != "answer" && (e.kind != "send" || e.name != "read reply") || n.role != "leader" || h.began("read", e.value) < 0 {
		return ""
	}
	since := h.events[h.began("read", e.value):]
	isSilent := func(id uint64) bool {
		sent := map[string]bool{}
		for _, past := range since {
			sent[past.name] = sent[past.name] || past.kind == "send" && past.node == id && past.peer == e.node
			if past.kind == "receive" && past.node == e.node && past.peer == id && past.term >= n.term && sent[past.name] {
				return false
			}
		}
		return id != e.node
	}
	for _, half := range [][]uint64{n.members.voters, n.members.outgoing} {
		if (event{voters: half}).isQuorum(isSilent) {
			return fmt.Sprintf("n%d answers read %d without hearing from a quorum of %v since it began", e.node, e.value, half)
		}
	}
	if e.index >= n.base && e.index < n.lastIndex() && n.log[e.index+1].term < n.term {
		return fmt.Sprintf("n%d answers read %d with index %d, though an earlier leader may have committed the next", e.node, e.value, e.index)
	}
	return ""
}
