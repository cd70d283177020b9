// A cluster of etcd raft nodes, and a method for each step of a test.

package regression

import (
	"encoding/binary"
	"slices"
	"strings"

	pb "go.etcd.io/raft/v3/raftpb"
)

// A cluster runs nodes in one goroutine. Nothing happens but what the test asks for.
type cluster struct {
	history
	size             uint64
	voters, learners []uint64
	options          []string

	disks    [8]disk
	replicas [8]*replica
	// The removed nodes that have stopped for good.
	gone                          [8]bool
	inFlight, heldBack, delivered []packet
	// For each sender and receiver, the kinds of message that are held back. "" stands for all.
	cuts    [8][8][]string
	storms  int
	changes uint32
}

func (c *cluster) has(option string) bool { return slices.Contains(c.options, option) }

func (c *cluster) must(err error) {
	if err != nil {
		c.t.Fatal(err)
	}
}

// start gives each member a snapshot at index 1, unless the cluster bootstraps from empty logs.
func (c *cluster) start() {
	for id := uint64(1); id <= c.size; id++ {
		first := machine{index: 1, term: 1, voters: c.voters, learners: c.learners}
		if slices.Contains(first.members(), id) && !c.has("bootstrap") {
			c.disks[id].save(update{snapshot: &first, term: 1, commit: 1})
		}
		c.restart(id)
	}
}

// end is for the checks that can only be made afterwards.
func (c *cluster) end() { c.record(event{kind: "end"}) }

// give hands a running node an input, and lets it do the work that follows, where it is not slow.
func (c *cluster) give(id uint64, input func(*replica)) {
	r := c.replicas[id]
	if r == nil {
		return
	}
	input(r)
	for i := 0; i < 1000 && !r.crashed && r.workOnce(func(stage string) bool { return !r.slow[stage] }); i++ {
	}
	if r.crashed {
		c.replicas[id] = nil
	}
}

func (c *cluster) restart(id uint64) {
	if c.replicas[id] == nil && !c.gone[id] {
		c.replicas[id] = &replica{c: c, id: id, disk: &c.disks[id], slow: map[string]bool{}}
		c.give(id, func(r *replica) { r.boot() })
	}
}

// crash loses what the node has not synced.
func (c *cluster) crash(id uint64) { c.give(id, func(r *replica) { r.die() }) }

// crashInWrite makes a node crash in its nth write from now, which lands on the disk or does not.
func (c *cluster) crashInWrite(id uint64, nth int, lands bool) {
	c.give(id, func(r *replica) { r.writesLeft, r.lastLands = nth, lands })
}

// slowDown stops stages of a node's work: "output", "disk" or "apply".
func (c *cluster) slowDown(id uint64, stages string) { c.setSlow(id, stages, true) }

func (c *cluster) catchUp(id uint64, stages string) { c.setSlow(id, stages, false) }

func (c *cluster) setSlow(id uint64, stages string, isSlow bool) {
	c.give(id, func(r *replica) {
		for _, stage := range strings.Fields(stages) {
			r.slow[stage] = isSlow
		}
	})
}

// stepOn does one piece of a slow node's work.
func (c *cluster) stepOn(id uint64, stages string) {
	c.give(id, func(r *replica) { r.workOnce(func(stage string) bool { return strings.Contains(stages, stage) }) })
}

// passTicks ticks a node, or with 0 all of them. Only a hurried one has its shortest timeout.
func (c *cluster) passTicks(node uint64, ticks int, hurried uint64) {
	for id := uint64(1); id <= c.size; id++ {
		for i := 0; i < ticks && (node == 0 || node == id); i++ {
			c.give(id, func(r *replica) { r.tickOnce(id == hurried) })
		}
	}
}

func (c *cluster) tick(id uint64, ticks int) { c.passTicks(id, ticks, 0) }

// elapse lets messages flow after each tick.
func (c *cluster) elapse(id uint64, ticks int) {
	for ; ticks > 0; ticks-- {
		c.passTicks(id, 1, 0)
		c.flow()
	}
}

// timeOut lets a node's election timeout pass. Leases need all clocks to run together.
func (c *cluster) timeOut(id uint64) {
	if c.has("lease_reads") {
		c.passTicks(0, 4, id)
	} else {
		c.passTicks(id, 4, id)
	}
}

func (c *cluster) payload(number uint32) []byte { return binary.LittleEndian.AppendUint32(nil, number) }

func (c *cluster) write(id uint64, number uint32) {
	c.give(id, func(r *replica) {
		r.report(event{kind: "write", value: uint64(number)})
		r.propose(c.payload(number), nil)
	})
}

func (c *cluster) read(id uint64, number uint32) {
	c.give(id, func(r *replica) {
		r.report(event{kind: "read", value: uint64(number)})
		r.raw.ReadIndex(c.payload(number))
	})
}

func (c *cluster) retryRead(id uint64, number uint32) {
	c.give(id, func(r *replica) { r.raw.ReadIndex(c.payload(number)) })
}

// changeMembers proposes changes such as "v2 l3 r1", as a "simple" ConfChange or as a ConfChangeV2
// with an "auto", "implicit" or "explicit" transition. None leaves a joint configuration.
func (c *cluster) changeMembers(id uint64, changes, transition string) {
	singles, err := pb.ConfChangesFromString(changes)
	c.must(err)
	c.changes++
	context := c.payload(c.changes)
	kind := map[string]pb.ConfChangeTransition{
		"implicit": pb.ConfChangeTransitionJointImplicit,
		"explicit": pb.ConfChangeTransitionJointExplicit,
	}[transition]
	var change pb.ConfChangeI = &pb.ConfChangeV2{Transition: new(kind), Changes: singles, Context: context}
	if len(singles) == 0 {
		change = &pb.ConfChangeV2{}
	} else if transition == "simple" {
		change = &pb.ConfChange{Type: singles[0].Type, NodeId: singles[0].NodeId, Context: context}
	}
	c.give(id, func(r *replica) { r.propose(nil, change) })
}

// gather makes one proposal of a node's next writes and changes.
func (c *cluster) gather(id uint64, count int) {
	c.give(id, func(r *replica) {
		r.proposeGathered()
		r.gathering = count
	})
}

func (c *cluster) campaign(id uint64) { c.give(id, func(r *replica) { _ = r.raw.Campaign() }) }

func (c *cluster) transferLeader(id, to uint64) {
	c.give(id, func(r *replica) { r.raw.TransferLeader(to) })
}

func (c *cluster) reportUnreachable(id, peer uint64) {
	c.give(id, func(r *replica) { r.raw.ReportUnreachable(peer) })
}

func (c *cluster) forgetLeader(id uint64) {
	c.give(id, func(r *replica) { _ = any(r.raw).(interface{ ForgetLeader() error }).ForgetLeader() })
}

// compact saves the application's state, and drops all but `keep` of the entries that it covers.
func (c *cluster) compact(id, keep uint64) {
	c.give(id, func(r *replica) {
		for r.workOnce(func(stage string) bool { return stage != "output" }) {
		}
		r.sync()
		r.writeToDisk(func() { r.disk.machine = r.store.machine })
		if applied := r.store.machine.index; applied > r.disk.baseIndex+keep {
			r.writeToDisk(func() {
				d := r.disk
				for len(d.entries) > 0 && d.baseIndex < applied-keep {
					d.baseIndex, d.baseTerm, d.entries = d.entries[0].GetIndex(), d.entries[0].GetTerm(), d.entries[1:]
				}
			})
			_ = r.store.Compact(applied - keep)
		}
	})
}

// endFaults heals all but the nodes that are left out. For up to so many ticks, clients then try
// until each healed member has applied a new write and served a read.
func (c *cluster) endFaults(ticks uint32, reads bool, leftOut []uint64) {
	isHealed := func(id uint64) bool { return !slices.Contains(leftOut, id) }
	for id := uint64(1); id <= c.size; id++ {
		for peer := uint64(1); peer <= c.size && isHealed(id); peer++ {
			if isHealed(peer) {
				c.cuts[id][peer] = nil
			}
		}
		if isHealed(id) {
			c.restart(id)
			c.give(id, func(r *replica) { r.slow, r.writesLeft = map[string]bool{}, 0 })
		}
	}
	c.storms = 0
	c.flow()
	for elapsed := uint32(0); elapsed < ticks && c.storms < 400; elapsed++ {
		if len(leftOut) > 0 && !c.newestMembers().isQuorum(isHealed) || c.probe(1<<30|elapsed<<3, reads, isHealed) {
			c.record(event{kind: "recovered"})
			return
		}
		// Each node in turn has the shortest timeout, as chance would give it in the end.
		for id := uint64(1); id <= c.size; id++ {
			c.passTicks(id, 1, uint64(elapsed/12)%c.size+1)
			c.flow()
		}
	}
	c.record(event{kind: "give up"})
}

// probe makes the requests that have not succeeded yet, and says whether none is left.
func (c *cluster) probe(number uint32, reads bool, isHealed func(uint64) bool) bool {
	leader := uint64(0)
	for id, n := range c.views {
		if n.up && n.role == "leader" && n.term >= c.views[leader].term {
			leader = uint64(id)
		}
	}
	membersWhere := func(test func(uint64) bool) (ids []uint64) {
		for id, members := uint64(1), c.newestMembers(); id <= c.size; id++ {
			if c.views[id].up && isHealed(id) && (members.hasVoter(id) || slices.Contains(members.learners, id)) && test(id) {
				ids = append(ids, id)
			}
		}
		return ids
	}
	if leader == 0 {
		return false
	}
	first := slices.IndexFunc(c.events, func(e event) bool { return e.kind == "apply" && e.value&(1<<30) != 0 })
	if len(membersWhere(func(id uint64) bool { return first < 0 || c.views[id].applied < c.events[first].index })) > 0 {
		c.write(leader, number)
		c.flow()
		return false
	}
	owesRead := func(id uint64) bool { return reads && !c.replicas[id].hasServedProbe }
	for _, id := range membersWhere(owesRead) {
		c.read(id, number|uint32(id))
	}
	c.flow()
	return len(membersWhere(owesRead)) == 0 && !c.newestMembers().leavesJoint
}

func (c *cluster) newestMembers() (members event) {
	furthest := uint64(0)
	for _, n := range c.views {
		if n.up && n.applied >= furthest && len(n.members.voters) > 0 {
			furthest, members = n.applied, n.members
		}
	}
	return members
}
