// The runtime for libraries with their own goroutines and timers.

package sdk

import (
	"os"
	"runtime"
	"syscall"
	"time"
	_ "unsafe" // For go:linkname.
)

// Tick is how much of a node's own time one tick takes, so the election timeout is a second.
const Tick = time.Second / ElectionTicks

const (
	// Schedules in a CPU-second, for a manifest that does not say.
	usualSpeed = 200
	// A library may leave goroutines blocked for good. At this many, the process starts afresh.
	maxLeakedGoroutines = 200
	// Set in the environment of a process that has taken over a conversation.
	greetedVariable = "AGORA_SDK_GREETED"
)

// A ThreadedReplica drives a library that has its own goroutines. Each call gets a goroutine of its
// own, and may block. The node then runs until all of its goroutines have blocked.
type ThreadedReplica interface {
	Receive(from ID, body any)
	Submit(Request)
	// Report is called whenever the node has come to rest. It must not block.
	Report()
	// Stop ends the library's goroutines, after a crash or at the end of a schedule.
	Stop()
}

// The program in overlay/ adds these to the Go runtime.

//go:linkname runBubble runtime.agoraRunBubble
func runBubble(main func())

//go:linkname awaitRest runtime.agoraAwaitRest
func awaitRest()

//go:linkname reseed runtime.agoraReseed
func reseed(seed uint64)

//go:linkname catchPanics runtime.agoraCatchPanics
func catchPanics(handle func(cause any))

//go:linkname useCheapSignatures crypto/ed25519.agoraUseCheapSignatures
func useCheapSignatures(bool)

// ServeThreaded runs a library that has its own goroutines. It returns when Agora has finished.
func ServeThreaded[D any](adapter Adapter[D, ThreadedReplica]) {
	manifest := &adapter.Manifest
	manifest.Operations = append(manifest.Operations, Elapse)
	if !manifest.Volatile {
		manifest.Stages = StageDisk
	}
	if manifest.Speed == 0 {
		manifest.Speed = usualSpeed
	}
	s := newServer(libraryOf(adapter, startBubble))
	s.library.ownTimers = true
	s.beforeBatch = func() { useCheapSignatures(s.searching) }
	catchPanics(func(cause any) {
		if s.world.reportPanic(cause) {
			select {}
		}
	})
	if os.Getenv(greetedVariable) == "" {
		s.greet()
	}
	for s.serveBatch() {
		if runtime.NumGoroutine() > maxLeakedGoroutines {
			self, err := os.Executable()
			check(err)
			check(os.Setenv(greetedVariable, "1"))
			check(syscall.Exec(self, os.Args, os.Environ()))
		}
	}
}

// A bubble holds the goroutines of one life of a node, and gives them a clock of their own. Its
// main goroutine waits for input on a channel that was made outside, which stops that clock.
type bubble struct {
	node    *Node
	replica ThreadedReplica
	inputs  chan func()
	rested  chan struct{}
	// How many ticks had passed when it started, and how many since.
	born, ticks uint64
	// The writes that wait for a slow disk, oldest first.
	writes []chan struct{}
	// By number: its own calls that wait, and those of others that have arrived.
	calls   map[int]*Call
	arrived map[int]bool
	stopped chan struct{}
}

func startBubble(n *Node, start func() ThreadedReplica) Replica {
	b := &bubble{node: n, inputs: make(chan func()), rested: make(chan struct{})}
	b.calls, b.arrived = map[int]*Call{}, map[int]bool{}
	n.bubble = b
	go b.host()
	if b.born = n.world.clock; b.born > 0 {
		b.give(func() { time.Sleep(time.Duration(b.born) * Tick) })
	}
	b.give(func() { go func() { b.replica = start() }() })
	// Starting may take time, as a library that waits for a timer does.
	for i := 0; b.replica == nil && !n.crashed; i++ {
		if i == 100*ElectionTicks {
			panic("the adapter's Start never returns")
		}
		b.Tick(false)
	}
	return b
}

func (b *bubble) host() {
	defer func() {
		// A bubble that ends with blocked goroutines panics. They stay blocked.
		_ = recover()
		b.rested <- struct{}{}
	}()
	runBubble(func() {
		b.stopped = make(chan struct{})
		for input := range b.inputs {
			// The draws depend on no other input, so a schedule still fails when steps are removed.
			reseed(uint64(b.node.Setup.Seed)<<32 | uint64(b.node.ID)<<28 | b.ticks)
			input()
			awaitRest()
			if b.replica != nil && !b.node.crashed {
				b.replica.Report()
			}
			b.rested <- struct{}{}
		}
	})
}

func (b *bubble) give(input func()) {
	b.node.world.watchdog.countInput()
	b.inputs <- input
	<-b.rested
	if b.node.world.panicked {
		panic(endOfSchedule{})
	}
}

func (b *bubble) Receive(from ID, body any) { b.give(func() { b.route(from, body) }) }
func (b *bubble) Submit(r Request)          { b.give(func() { go b.replica.Submit(r) }) }
func (b *bubble) Connect(peer ID)           { b.give(func() { go b.replica.(Connector).Connect(peer) }) }

func (b *bubble) Tick(bool) {
	b.ticks++
	b.node.world.clock = max(b.node.world.clock, b.born+b.ticks)
	b.give(func() { time.Sleep(Tick) })
}

func (b *bubble) Work(stages Stages) bool {
	if stages&StageDisk == 0 || len(b.writes) == 0 {
		return false
	}
	oldest := b.writes[0]
	b.writes = b.writes[1:]
	b.give(func() { close(oldest) })
	return true
}

func (b *bubble) awaitDisk() {
	if !b.node.crashed && (b.node.stalled&StageDisk != 0 || len(b.writes) > 0) {
		turn := make(chan struct{})
		b.writes = append(b.writes, turn)
		<-turn
	}
}

func (b *bubble) stop() {
	b.node.world.watchdog.countInput()
	b.inputs <- func() {
		close(b.stopped)
		for _, turn := range b.writes {
			close(turn)
		}
		if b.replica != nil {
			go b.replica.Stop()
		}
		// Lets the goroutines that are asleep see that they should end.
		time.Sleep(time.Minute)
	}
	<-b.rested
	close(b.inputs)
	<-b.rested
}
