// The conversation with Agora, on standard input and output.

package sdk

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"unsafe"
)

const collectAtBytes = 16 << 20

// Serve runs a library that does nothing between calls. It returns when Agora has finished.
func Serve[D any](adapter Adapter[D, Replica]) {
	if adapter.Manifest.Family == ByzantineFamily {
		// Here a faulty node's panic would unwind the whole operation, and lose others' messages.
		check(errors.New("the Byzantine family needs ServeThreaded"))
	}
	// The collector does run during a schedule that outgrows this.
	debug.SetMemoryLimit(256 << 20)
	s := newServer(libraryOf(adapter, func(_ *Node, start func() Replica) Replica { return start() }))
	s.greet()
	for s.serveBatch() {
	}
}

// libraryOf hides the type of the disks. `host` starts each replica.
func libraryOf[D, R any](a Adapter[D, R], host func(*Node, func() R) Replica) *library {
	var disks [8]*D
	byzantine := a.Manifest.Family == ByzantineFamily
	if byzantine && a.Manifest.NodesPerFault == 0 {
		a.Manifest.NodesPerFault = 3
	}
	if a.Manifest.Family == LeaderlessFamily {
		a.Manifest.offerKeys()
	}
	return &library{
		manifest: a.Manifest, path: a.Library, copy: a.Copy, byzantine: byzantine,
		offers: a.Manifest.offers(), leaderState: a.Manifest.leaderState(),
		format: func(id ID, setup Setup) {
			if disks[id] = new(D); a.Format != nil {
				a.Format(disks[id], id, setup)
			}
		},
		checkpoint: func(id ID, setup Setup) Checkpoint {
			if a.Checkpoint == nil {
				return Checkpoint{Members: Members{Voters: setup.Voters, Learners: setup.Learners}}
			}
			return a.Checkpoint(disks[id])
		},
		start: func(n *Node) Replica {
			return host(n, func() R { return a.Start(n, disks[n.ID]) })
		},
	}
}

type server struct {
	library     *library
	trace       trace
	net         network
	ops         []op
	world       *world
	beforeBatch func()
	// A search may cut corners. Any other run is evidence.
	searching    bool
	tracing      bool
	plantsFaults bool
	// The size of the heap after the last collection.
	liveBytes uint64
}

func newServer(l *library) *server {
	// Agora starts one adapter for each core.
	runtime.GOMAXPROCS(1)
	// Almost nothing outlives a schedule, so collecting between them is cheap. During one, it would
	// also change the order in which goroutines run.
	debug.SetGCPercent(-1)
	// Endless recursion then ends soon, and within the sandbox's memory.
	debug.SetMaxStack(32 << 20)
	s := &server{library: l, trace: trace{out: unyielding{os.Stdout}}}
	// Whatever the library prints must stay off the wire.
	os.Stdout = os.Stderr
	return s
}

// An unyielding file lets no other goroutine run during a write, as an ordinary system call would.
// That one could add to the trace that is being sent, and would run out of its turn.
type unyielding struct{ file *os.File }

func (u unyielding) Write(bytes []byte) (int, error) {
	for rest := bytes; len(rest) > 0; {
		sent, _, errno := syscall.RawSyscall(syscall.SYS_WRITE, u.file.Fd(), uintptr(unsafe.Pointer(&rest[0])), uintptr(len(rest)))
		if errno == 0 {
			rest = rest[sent:]
		} else if errno != syscall.EINTR {
			return len(bytes) - len(rest), errno
		}
	}
	return len(bytes), nil
}

func (s *server) greet() {
	manifest, err := json.Marshal(s.library.manifest)
	check(err)
	_, err = fmt.Fprintf(s.trace.out, "agora-adapter 2\n%s\n", manifest)
	check(err)
}

// serveBatch says whether there was one.
func (s *server) serveBatch() bool {
	header := make([]byte, 12)
	if _, err := io.ReadFull(os.Stdin, header); err != nil {
		return false
	}
	batch := make([]byte, le.Uint32(header))
	_, err := io.ReadFull(os.Stdin, batch)
	check(err)
	s.trace.streamed, s.searching, s.tracing = header[8]&1 != 0, header[8]&2 != 0, header[8]&4 != 0
	s.plantsFaults = header[8]&8 != 0
	if s.beforeBatch != nil {
		s.beforeBatch()
	}
	for rehearsals := int(le.Uint32(header[4:])); rehearsals >= 0; rehearsals-- {
		s.trace.muted, s.trace.bytes = rehearsals > 0, s.trace.bytes[:0]
		for rest := batch; len(rest) > 0; s.collectIfLarge() {
			var setup Setup
			setup, s.ops, rest = takeSchedule(rest, s.ops[:0])
			s.trace.openChunk()
			s.run(setup)
			s.trace.closeChunk(0)
		}
	}
	check(s.trace.flush())
	return true
}

// run ends the schedule at a panic in the library. One in the adapter ends the process.
func (s *server) run(setup Setup) {
	if !s.plantsFaults {
		check(s.library.admit(setup))
	}
	s.net.reset()
	w := &world{library: s.library, setup: setup, trace: &s.trace, net: &s.net, plantsFaults: s.plantsFaults}
	if s.world = w; w.byzantine && w.ownTimers {
		w.watchdog.patience = s.patience()
		defer watch(0)
	}
	if s.tracing {
		traced = w
		defer func() { traced = nil }()
	}
	w.guarded(func() { w.begin(s.ops) })
	for !w.panicked && int(w.next) < len(s.ops) {
		w.guarded(func() { w.run(s.ops) })
	}
	for _, n := range w.nodes {
		if n != nil {
			w.stop(n)
		}
	}
}

func (s *server) collectIfLarge() {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	if metrics.Read(heap); heap[0].Value.Uint64() > s.liveBytes+collectAtBytes {
		runtime.GC()
		metrics.Read(heap)
		s.liveBytes = heap[0].Value.Uint64()
	}
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
