// Tells a panic in the library, which is a finding, from one in the adapter.

package sdk

import (
	"fmt"
	"runtime"
	"strings"
)

type fatal string

// endOfSchedule unwinds the world once a panic on another goroutine has been reported.
type endOfSchedule struct{}

// Fatal is for a logger that the library asks to panic or exit. The library's line gets the blame.
func Fatal(message string) { panic(fatal(message)) }

// guarded stops the node that panics during `work`.
func (w *world) guarded(work func()) {
	defer func() {
		if cause := recover(); cause != nil && cause != (endOfSchedule{}) {
			if !w.reportPanic(cause) {
				panic(cause)
			}
			w.stop(w.acting)
		}
	}()
	work()
}

// reportPanic ends the trace with the panic that is under way, unless it is the adapter's.
func (w *world) reportPanic(cause any) bool {
	if w.acting == nil {
		return false
	}
	// A node that has crashed runs on for a moment, with a disk that takes no more writes.
	if w.acting.crashed {
		return true
	}
	_, isLogged := cause.(fatal)
	place, inLibrary := panicPlace(w.path, isLogged)
	if !inLibrary {
		return false
	}
	w.trace.recordText(eventPanic, w.acting.ID, 0, fmt.Sprintf("%s\n%v", place, cause))
	w.acting.crashed, w.panicked = true, true
	return true
}

// panicPlace finds the innermost frame of the library or the adapter.
func panicPlace(library string, isLogged bool) (place string, inLibrary bool) {
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for belowPanic, more := false, true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		switch {
		case !belowPanic:
			belowPanic = frame.Function == "runtime.gopanic"
		case isIn(frame, library):
			return fmt.Sprintf("%s:%d", frame.File, frame.Line), true
		case !isLogged && (isIn(frame, "main") || isIn(frame, "agora/sdk")):
			return "", false
		}
	}
	return "", false
}

func isIn(frame runtime.Frame, path string) bool {
	// A symbol escapes the dots in the last part of its package's path.
	function := strings.ReplaceAll(frame.Function, "%2e", ".")
	return strings.HasPrefix(function, path+".") || strings.HasPrefix(function, path+"/")
}
