// What a traced run tells beside its events: the library's log, each message's fields, a backtrace.

package sdk

import (
	"fmt"
	"reflect"
	"strings"
)

const (
	noteLog = iota
	noteFields
	noteBacktrace
)

const (
	maxShownBytes = 16
	maxShownDepth = 12
)

// traced is the world of the schedule that is being traced, if one is.
var traced *world

// Logf is for the library's logger. It does nothing outside `agora replay --trace`.
func Logf(level, format string, values ...any) {
	if traced != nil {
		traced.note(noteLog, level+" "+fmt.Sprintf(format, values...))
	}
}

// Log is Logf for a logger that takes no format.
func Log(level string, values ...any) {
	if traced != nil {
		traced.note(noteLog, level+" "+fmt.Sprintln(values...))
	}
}

// A LogWriter is for a logger that writes whole lines.
type LogWriter struct{}

func (LogWriter) Write(line []byte) (int, error) {
	Log("", string(line))
	return len(line), nil
}

// Tracing says whether anything reads the library's log.
func Tracing() bool { return traced != nil }

func (w *world) note(kind uint32, text string) {
	if traced != nil && w.acting != nil && !w.acting.crashed && !w.panicked {
		w.trace.recordText(eventNote, w.acting.ID, 0, kind, strings.ToValidUTF8(strings.TrimSpace(text), "?"))
	}
}

func (w *world) noteFields(body any) {
	switch wrapped := body.(type) {
	case *IncomingCall:
		body = wrapped.Body
	case reply:
		body = wrapped.body
	}
	w.note(noteFields, show(reflect.ValueOf(body), maxShownDepth))
}

// show leaves out the fields that are zero, and unlike fmt it follows pointers.
func show(v reflect.Value, depth int) string {
	var parts []string
	switch kind := v.Kind(); {
	case !v.IsValid():
		return "nil"
	case depth == 0:
		return "…"
	case kind == reflect.Pointer || kind == reflect.Interface:
		return show(v.Elem(), depth-1)
	case kind == reflect.Struct && !isOpaque(v):
		for i := 0; i < v.NumField(); i++ {
			// A generated message keeps its descriptor in `state`.
			if f := v.Type().Field(i); !v.Field(i).IsZero() && f.Type.Name() != "MessageState" {
				parts = append(parts, f.Name+":"+show(v.Field(i), depth-1))
			}
		}
		return "{" + strings.Join(parts, " ") + "}"
	case (kind == reflect.Slice || kind == reflect.Array) && v.Type().Elem().Kind() == reflect.Uint8:
		for i := 0; i < min(v.Len(), maxShownBytes); i++ {
			parts = append(parts, fmt.Sprintf("%02x", v.Index(i).Uint()))
		}
		if v.Len() > maxShownBytes {
			parts = append(parts, "…")
		}
		return "0x" + strings.Join(parts, "")
	case kind == reflect.Slice || kind == reflect.Array:
		for i := 0; i < v.Len(); i++ {
			parts = append(parts, show(v.Index(i), depth-1))
		}
		return "[" + strings.Join(parts, " ") + "]"
	}
	return fmt.Sprint(v)
}

// isOpaque says whether a struct has no exported field and can print itself, as a time can.
func isOpaque(v reflect.Value) bool {
	for _, f := range reflect.VisibleFields(v.Type()) {
		if f.IsExported() {
			return false
		}
	}
	return v.CanInterface() && v.Type().Implements(reflect.TypeOf((*fmt.Stringer)(nil)).Elem())
}
