// What a node of the Byzantine family reports about blocks.

package sdk

// blockValue marks the value that stands for a block.
const blockValue = 1 << 29

// A Block is what nodes vote for and decide.
type Block struct {
	Hash []byte
	// Parent is the hash of the block that it extends. It may be nil, if no node has to check that.
	Parent []byte
	// Invalid is set if every correct node's application rejects it.
	Invalid bool
}

type knownBlock struct {
	value              uint32
	hasParent, invalid bool
}

// Value gives the number that stands for a block in Vote, Lock, Certify and Decide. A block with no
// hash, as in a vote for nil, is 0.
func (n *Node) Value(b Block) uint32 {
	if len(b.Hash) == 0 || n.crashed {
		return 0
	}
	var parent uint32
	if b.Parent != nil {
		parent = n.world.block(b.Parent).value % blockValue
	}
	known := n.world.block(b.Hash)
	if b.Parent != nil && !known.hasParent || b.Invalid && !known.invalid {
		known.hasParent, known.invalid = known.hasParent || b.Parent != nil, known.invalid || b.Invalid
		n.record(eventBlock, 0, flag(b.Invalid), uint64(parent), 0, known.value)
	}
	return known.value
}

// block numbers the blocks as they appear. One that appears after healing probes the cluster.
func (w *world) block(hash []byte) *knownBlock {
	known := w.blocks[string(hash)]
	if known == nil {
		known = &knownBlock{value: blockValue | uint32(len(w.blocks)+1) | uint32(flag(w.healed))*probeValue}
		w.blocks[string(hash)] = known
	}
	return known
}

// Lock reports that, from this round on, the protocol lets the node cast a vote of this kind
// against the value only once a quorum has done so in a later round.
func (n *Node) Lock(kind uint8, round, position uint64, value uint32) {
	n.record(eventLock, 0, kind, round, position, value)
}

// Certify reports that the library has taken it as proven that a quorum cast this vote. The signers
// are those that the proof names, or all voters if the library does not tell.
func (n *Node) Certify(kind uint8, round, position uint64, value uint32, signers Set) {
	n.record(eventCertify, uint8(signers), kind, round, position, value)
}

// folded fits a round or a position that a faulty node made up into an event. It keeps the extremes
// of each integer type apart, and in order.
func folded(number uint64) uint64 {
	if number < 1<<29 {
		return number
	}
	return 1<<29 | number>>56<<20 | number%(1<<20)
}
