// The family of protocols in which only the writes to one key have a common order.

package sdk

// LeaderlessFamily is the Family of protocols that order only conflicting writes. A node's Decide
// reports that it executes a write, and the position counts those that it has executed, from 1.
const LeaderlessFamily = "leaderless"

// The SDK adds this option to the family's manifests. An adapter numbers its own from 1.
const severalKeys = 0

// Key is the key that a write changes. Two writes conflict if they have the same one.
func (s Setup) Key(write uint32) uint32 {
	if s.Has(severalKeys) {
		return write % 3
	}
	return 0
}

func (m *Manifest) offerKeys() {
	if m.Options == nil {
		m.Options = map[uint8]Option{}
	}
	m.Options[severalKeys] = Option{Name: "several_keys", Description: "writes to three keys"}
}

// isBehind says whether a node has yet to decide a probe.
func (w *world) isBehind(n *Node) bool {
	if w.manifest.Family == LeaderlessFamily {
		return !n.probeDecided
	}
	return n.decided < w.firstProbe
}
