// Tells a panic in the library, which is a finding, from one in the adapter.

package sdk

import (
	"fmt"
	"path"
	"runtime"
	"runtime/debug"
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
	if w.acting == nil || w.resigning {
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
	if traced != nil {
		w.note(noteBacktrace, string(debug.Stack()))
	}
	// A faulty node may fail in any way. It merely stops.
	w.acting.crashed, w.panicked = true, !w.setup.IsFaulty(w.acting.ID)
	if w.panicked {
		w.trace.recordText(eventPanic, w.acting.ID, 0, 0, fmt.Sprintf("%s\n%v", place, cause))
	}
	return true
}

// panicPlace finds the innermost frame of the library or the adapter. A library may recover from a
// panic only to log it as fatal, so it starts from the first panic.
func panicPlace(library string, isLogged bool) (place string, inLibrary bool) {
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for panics, isPlaced, more := 0, true, true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		switch {
		case frame.Function == "runtime.gopanic":
			panics++
			place, inLibrary, isPlaced = "", false, false
		case isPlaced:
		case isIn(frame, library) && !isAdded(frame):
			place, inLibrary, isPlaced = fmt.Sprintf("%s:%d", frame.File, frame.Line), true, true
		case !isLogged || panics > 1:
			isPlaced = isAdded(frame) || isIn(frame, "main") || isIn(frame, "agora/sdk")
		}
	}
	return place, inLibrary
}

// isAdded says whether the frame is in a file that the adapter has put into the library's package.
func isAdded(frame runtime.Frame) bool { return strings.HasPrefix(path.Base(frame.File), "agora_") }

func isIn(frame runtime.Frame, importPath string) bool {
	// A symbol escapes the dots in the last part of its package's path.
	function := strings.ReplaceAll(frame.Function, "%2e", ".")
	return strings.HasPrefix(function, importPath+".") || strings.HasPrefix(function, importPath+"/")
}
