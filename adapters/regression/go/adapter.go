// Runs a schedule through the adapter in the folder above, and records the events of its trace.

package regression

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// A run is one schedule. A set of nodes has the bit of each one's id.
type run struct {
	history
	// The go command that builds the adapter, less its output.
	build                          []string
	nodes, voters, learners, liars uint8
	options, seed                  uint32
	// Whether the library ending its process is the failure.
	mustSurvive bool
	// The library's import path.
	library  string
	steps    []byte
	manifest struct {
		Messages, States map[uint8]string
		LeaseTicks       uint64 `json:"lease_ticks"`
		NodesPerFault    int    `json:"nodes_per_fault"`
	}
}

// step adds an operation, in the five numbers that the SDK reads.
func (r *run) step(kind, node, peer, sort uint8, n uint32) {
	r.steps = binary.LittleEndian.AppendUint32(append(r.steps, kind, node, peer, sort), n)
}

func (r *run) finish() {
	program := filepath.Join(r.t.TempDir(), "adapter")
	build := exec.Command("go", append(r.build, "-o", program, ".")...)
	build.Dir = ".."
	if said, err := build.CombinedOutput(); err != nil {
		r.t.Fatalf("the adapter does not build: %v\n%s", err, said)
	}
	// The flags ask for each event at once, and for the library's log.
	const flags = 1 | 4
	var input, stderr bytes.Buffer
	for _, part := range []any{
		[]uint32{uint32(16 + len(r.steps)), 0, flags},
		[]uint8{r.nodes, r.voters, r.learners, r.liars},
		[]uint32{r.options, r.seed, uint32(len(r.steps) / 8)}, r.steps,
	} {
		_ = binary.Write(&input, binary.LittleEndian, part)
	}
	adapter := exec.Command(program)
	adapter.Stdin, adapter.Stderr = &input, &stderr
	output, err := adapter.Output()
	lines := bytes.SplitN(output, []byte("\n"), 3)
	if len(lines) < 3 || json.Unmarshal(lines[1], &r.manifest) != nil {
		r.t.Fatalf("the adapter does not start: %v\n%s", err, &stderr)
	}
	var trace []byte
	for chunks := lines[2]; len(chunks) >= 4; {
		end := 4 + binary.LittleEndian.Uint32(chunks)&^(1<<31)
		trace, chunks = append(trace, chunks[4:end]...), chunks[end:]
	}
	r.follow(trace)
	if err != nil && r.mustSurvive && r.diedInLibrary(stderr.String()) {
		r.t.Fatalf("broken guarantee: the library ends its process, or loops until it is stopped\n%s", &stderr)
	} else if err != nil {
		r.t.Fatalf("the adapter failed: %v\n%s", err, &stderr)
	}
	r.record(event{kind: "end"})
}

// diedInLibrary says whether the innermost frame that belongs to the library or to the adapter is
// the library's, in the stack that a dying process has printed.
func (r *run) diedInLibrary(stderr string) bool {
	// Goroutine 0 is the runtime's own stack.
	death := regexp.MustCompile(`(?ms)^(panic|fatal error|SIGVTALRM): .*?^goroutine [1-9](.*?)(\n\n|\z)`).FindStringSubmatch(stderr)
	if death == nil {
		return false
	}
	lines := strings.Split(strings.ReplaceAll(death[2], "%2e", "."), "\n")
	for _, function := range lines {
		isIn := func(path string) bool {
			return strings.HasPrefix(function, path+".") || strings.HasPrefix(function, path+"/")
		}
		switch {
		case death[1] == "SIGVTALRM" && strings.HasSuffix(function, "(...)"):
			// Which inlined call a loop was caught in is chance.
		case isIn(r.library):
			return true
		case isIn("main") || isIn("agora/sdk"):
			return false
		}
	}
	return false
}

func (r *run) follow(trace []byte) {
	kinds := map[uint8]string{
		1: "step", 2: "start", 3: "state", 4: "append", 5: "snapshot", 6: "store", 7: "apply", 8: "members",
		9: "send", 10: "receive", 11: "read", 12: "answer", 13: "panic", 14: "write", 15: "acknowledge",
		16: "refuse", 17: "vote", 18: "crash", 19: "tick", 21: "give up", 22: "mutate", 23: "block", 24: "lock",
		25: "certify", 27: "crash", 28: "note",
	}
	ids := func(set uint64) (list []uint64) {
		for id := uint64(1); id < 8; id++ {
			if set&(1<<id) != 0 {
				list = append(list, id)
			}
		}
		return list
	}
	if r.liars != 0 {
		// The nodes after the voters are twins of the liars.
		r.faulty = ids(uint64(r.liars | ^r.voters))
	}
	var sent []event
	backtrace, isRecovering := "", false
	for len(trace) >= 16 {
		word := func(at int) uint64 { return uint64(binary.LittleEndian.Uint32(trace[at:])) }
		a, b, c, sort := word(4), word(8), word(12), trace[3]
		e := event{kind: kinds[trace[0]], node: uint64(trace[1]), peer: uint64(trace[2]), index: a, term: b, value: c}
		text := ""
		if trace = trace[16:]; strings.Contains("panic refuse mutate note", e.kind) && e.kind != "" {
			text, trace = string(trace[:a]), trace[a:]
		}
		switch e.kind {
		case "step":
			const crash, recovery = 10, 23
			if isRecovering {
				r.record(event{kind: "recovered"})
			}
			if isRecovering = b == recovery; b == crash {
				e.kind = "crash"
			}
		case "start", "snapshot", "members":
			e.voters, e.outgoing, e.value = ids(c), ids(c>>8), 0
		case "state":
			e.name, e.term, e.value = r.manifest.States[sort], a, b
		case "send":
			e.name, e.term, e.index = r.manifest.Messages[sort], a, b
			sent = append(sent, e)
		case "receive":
			e = sent[a]
			e.kind, e.node, e.peer = "receive", e.peer, e.node
		case "vote", "lock", "certify":
			e.name, e.term, e.index, e.voters = r.manifest.Messages[sort], a, b, ids(e.peer)
		case "block":
			e.name = map[uint8]string{1: "invalid"}[sort]
		case "tick":
			e.value = r.manifest.LeaseTicks
		case "note":
			const isBacktrace = 2
			if c == isBacktrace {
				backtrace = text
			}
			continue
		case "panic":
			r.t.Fatalf("broken guarantee: n%d panics at %s\n%s", e.node, text, backtrace)
		}
		r.record(e)
	}
}
