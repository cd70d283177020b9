// Runs Agora's schedules over etcd raft, and reports what the nodes did.
package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
)

const libraryModule = "go.etcd.io/raft/v3"

func main() {
	// Agora starts one adapter for each core.
	runtime.GOMAXPROCS(1)
	// Almost nothing outlives a schedule. Untouched ballast keeps the collector from running all the time.
	defer runtime.KeepAlive(make([]byte, 16<<20))
	if err := serve(os.Stdin, os.Stdout); err != nil && err != io.EOF {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve(in io.Reader, out io.Writer) error {
	t := &trace{bytes: []byte(greeting)}
	header := make([]byte, 8)
	for {
		if _, err := out.Write(t.bytes); err != nil {
			return err
		}
		if _, err := io.ReadFull(in, header); err != nil {
			return err
		}
		request := make([]byte, le.Uint32(header))
		if _, err := io.ReadFull(in, request); err != nil {
			return err
		}
		for rehearsals := int(le.Uint32(header[4:])); rehearsals >= 0; rehearsals-- {
			t.muted = rehearsals > 0
			runBatch(request, t)
		}
	}
}

func runBatch(request []byte, t *trace) {
	t.bytes = t.bytes[:0]
	for len(request) > 0 {
		s, ops, rest := takeSchedule(request)
		request = rest
		start := len(t.bytes)
		t.bytes = append(t.bytes, 0, 0, 0, 0)
		run(s, ops, t)
		le.PutUint32(t.bytes[start:], uint32(len(t.bytes)-start-4))
	}
}

// run ends the schedule at a panic in the library. One in the adapter ends the process.
func run(s setup, ops []op, t *trace) {
	w := newWorld(s, ops, t)
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		place, inLibrary := panicPlace()
		if !inLibrary {
			panic(cause)
		}
		text := fmt.Sprintf("%s\n%v", place, cause)
		t.note(eventPanic, w.acting, uint64(len(text)), 0, 0)
		t.bytes = append(t.bytes, text...)
	}()
	w.run(ops)
}

// panicPlace finds the innermost frame of the library or the adapter, the logger aside.
func panicPlace() (place string, inLibrary bool) {
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for {
		frame, more := frames.Next()
		if strings.HasPrefix(frame.Function, libraryModule) {
			return fmt.Sprintf("%s:%d", frame.File, frame.Line), true
		}
		ours := strings.HasPrefix(frame.Function, "main.")
		if !more || ours && !strings.Contains(frame.Function, "quietLogger") {
			return "", false
		}
	}
}

// quietLogger formats nothing but the message of a panic.
type quietLogger struct{}

func (quietLogger) Debug(...any)                   {}
func (quietLogger) Debugf(string, ...any)          {}
func (quietLogger) Info(...any)                    {}
func (quietLogger) Infof(string, ...any)           {}
func (quietLogger) Warning(...any)                 {}
func (quietLogger) Warningf(string, ...any)        {}
func (quietLogger) Error(...any)                   {}
func (quietLogger) Errorf(string, ...any)          {}
func (quietLogger) Fatal(v ...any)                 { panic(fmt.Sprint(v...)) }
func (quietLogger) Fatalf(format string, v ...any) { panic(fmt.Sprintf(format, v...)) }
func (quietLogger) Panic(v ...any)                 { panic(fmt.Sprint(v...)) }
func (quietLogger) Panicf(format string, v ...any) { panic(fmt.Sprintf(format, v...)) }
