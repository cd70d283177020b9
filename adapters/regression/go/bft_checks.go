// The guarantees of protocols whose nodes vote for blocks.

package regression

import (
	"fmt"
	"slices"
)

func (h *history) checkChain(e event) string {
	if e.kind != "apply" {
		return ""
	}
	last := uint64(0)
	for _, past := range h.events {
		if past.node == e.node && (past.kind == "apply" || past.kind == "start" || past.kind == "snapshot") {
			last = past.block()
		}
	}
	if parent := h.parentOf(e.block()); parent != 0 && last != 0 && parent != last {
		return fmt.Sprintf("n%d decides block %d, whose parent is %d, straight after block %d", e.node, e.block(), parent, last)
	}
	return ""
}

func (r *run) checkCertificates(e event) string {
	if e.kind == "certify" && !r.mayBeCertified(e, e.voters) {
		return fmt.Sprintf("n%d accepts a certificate for a %s in round %d that no quorum signed", e.node, e.name, e.term)
	}
	return ""
}

func (r *run) checkLocks(e event) string {
	if e.kind != "vote" || e.value == 0 {
		return ""
	}
	var lock event
	for _, other := range r.all("lock", e.node) {
		if lock.kind == "" || other.index > lock.index || other.index == lock.index && other.term > lock.term {
			lock = other
		}
	}
	opposes := func(vote event) bool {
		return vote.name == lock.name && vote.index == lock.index && vote.term > lock.term &&
			!r.extends(vote.block(), lock.block()) && !r.extends(lock.block(), vote.block())
	}
	releases := func(vote event) bool { return opposes(vote) && r.mayBeCertified(vote, r.views[e.node].members.voters) }
	if opposes(e) && !slices.ContainsFunc(r.all("vote", 0), releases) {
		return fmt.Sprintf("n%d votes for block %d in round %d, though it is locked on block %d", e.node, e.block(), e.term, lock.block())
	}
	return ""
}

// mayBeCertified says whether a quorum among `signers` can have cast a vote. A faulty one signs anything.
func (r *run) mayBeCertified(vote event, signers []uint64) bool {
	voters, count := r.views[1].members.voters, 0
	isSame := func(other event) bool {
		return other.name == vote.name && other.term == vote.term && other.index == vote.index && other.value == vote.value
	}
	for _, id := range signers {
		if slices.Contains(voters, id) && (slices.Contains(r.faulty, id) || slices.ContainsFunc(r.all("vote", id), isSame)) {
			count++
		}
	}
	nodesPerFault := r.manifest.NodesPerFault
	if nodesPerFault == 0 {
		nodesPerFault = 3
	}
	return 2*count > len(voters)+(len(voters)-1)/nodesPerFault
}

// block gives a block's number, or 0 for nil.
func (e event) block() uint64 { return e.value % (1 << 29) }

func (h *history) parentOf(block uint64) uint64 {
	for _, known := range h.all("block", 0) {
		if known.block() == block && known.index != 0 {
			return known.index
		}
	}
	return 0
}

func (h *history) extends(block, ancestor uint64) bool {
	for steps := len(h.all("block", 0)); block != ancestor && block != 0 && steps > 0; steps-- {
		if block = h.parentOf(block); block == 0 {
			return false
		}
	}
	return block == ancestor
}
