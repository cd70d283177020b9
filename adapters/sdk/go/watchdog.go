// Catches a library that loops for ever, as a faulty node's message can make it do.

package sdk

import (
	"syscall"
	"time"
	"unsafe"
)

const (
	// The watchdog starts anew after this many inputs.
	watchedInputs = 16
	// In a search, they may take as long as this many schedules usually do.
	searchPatience = 6
	// For evidence, a loop has to outlast this much CPU time.
	fullPatience = 3 * time.Second
	// A loop that sends is caught sooner, and with the process intact.
	maxSendsPerInput = 1000

	itimerVirtual = 1
)

// A watchdog with no patience is off.
type watchdog struct {
	patience      time.Duration
	inputs, sends int
}

func (s *server) patience() time.Duration {
	if !s.searching {
		return fullPatience
	}
	usual := time.Second / time.Duration(s.library.manifest.Speed)
	return min(max(searchPatience*usual, fullPatience/50), fullPatience)
}

func (d *watchdog) countInput() {
	if d.patience > 0 && d.inputs%watchedInputs == 0 {
		watch(d.patience)
	}
	d.inputs, d.sends = d.inputs+1, 0
}

// countSend counts for a node that has crashed too, since it runs on for a moment.
func (n *Node) countSend() {
	d, inFlight := &n.world.watchdog, &n.world.net.inFlight
	if d.sends++; d.patience == 0 || d.sends <= maxSendsPerInput {
		return
	}
	if !n.crashed {
		// If the sender is faulty the schedule goes on, and should not have to deliver all that.
		inFlight.slots = inFlight.slots[:len(inFlight.slots)-maxSendsPerInput]
	}
	Fatal("an endless loop")
}

// watch has the runtime print its stacks and exit, once the process has used this much more CPU
// time. 0 calls that off.
func watch(limit time.Duration) {
	timer := struct{ interval, value syscall.Timeval }{value: syscall.NsecToTimeval(int64(limit))}
	_, _, _ = syscall.RawSyscall(syscall.SYS_SETITIMER, itimerVirtual, uintptr(unsafe.Pointer(&timer)), 0)
}
