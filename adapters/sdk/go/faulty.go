// The Byzantine fault model: who is faulty, who is whose twin, and who holds which key.

package sdk

import (
	"crypto/ed25519"
	"fmt"
	"math/bits"
	"sync"
)

// Len is the number of nodes in the set.
func (s Set) Len() int { return bits.OnesCount8(uint8(s)) }

// Identity is the voter whose key a node holds. That is the node itself, unless it is a twin: the
// nodes after the voters are twins of the faulty voters, in order.
func (s Setup) Identity(id ID) ID {
	twins := int(id) - s.Voters.Len()
	for voter := ID(1); voter < 8 && twins > 0; voter++ {
		if twins -= int(flag(s.Faulty.Has(voter))); twins == 0 {
			return voter
		}
	}
	return id
}

// IsFaulty says whether a node is a faulty voter or its twin.
func (s Setup) IsFaulty(id ID) bool { return s.Faulty.Has(s.Identity(id)) }

// admit refuses a cluster in which the protocol promises nothing.
func (l *library) admit(s Setup) error {
	voters, faulty := s.Voters.Len(), s.Faulty.Len()
	if !l.byzantine && faulty > 0 {
		return fmt.Errorf("a schedule has faulty nodes, which need the family %q", ByzantineFamily)
	}
	if l.byzantine && (s.Voters != Set(2<<voters-2) || s.Faulty&^s.Voters != 0 || int(s.Nodes) > voters+faulty) {
		return fmt.Errorf("a schedule has a node that is neither a voter nor the twin of a faulty one")
	}
	if l.byzantine && voters <= faulty*int(l.manifest.NodesPerFault) {
		return fmt.Errorf("a schedule has %d faulty voters of %d, more than the protocol tolerates", faulty, voters)
	}
	return nil
}

var keys = sync.OnceValue(func() (keys [8]ed25519.PrivateKey) {
	for id := range keys {
		keys[id] = ed25519.NewKeyFromSeed(fmt.Appendf(nil, "%*d", ed25519.SeedSize, id))
	}
	return keys
})

// PublicKey is a voter's key, the same in every run.
func PublicKey(voter ID) ed25519.PublicKey {
	return ed25519.PublicKey(keys()[voter][ed25519.SeedSize:])
}

// PrivateKey is the node's own key. The SDK hands out no other, and none while another node acts,
// so a faulty node cannot sign for a correct one.
func (n *Node) PrivateKey() ed25519.PrivateKey {
	if n != n.world.acting {
		panic(fmt.Sprintf("the adapter asks for the key of n%d while another node acts", n.ID))
	}
	return keys()[n.Setup.Identity(n.ID)]
}
