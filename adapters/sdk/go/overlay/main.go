// Runs `go build` with a few edits to the standard library, which make goroutines repeatable. The
// edits are an overlay on the installed source, and that stays as it is.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

const fittingVersions = "Go 1.26 and 1.27"

// An edit replaces text that must occur exactly once in a file under GOROOT/src.
type edit struct{ file, anchor, replacement string }

var edits = []edit{
	// Hash functions are the same in every process.
	{"runtime/rand.go", "globalRand.state.Init(*seed)", "globalRand.state.Init([32]byte{1})"},
	// Maps are seeded and walked alike. This is no stream: a process makes some maps only once.
	{"runtime/rand.go", "func rand() uint64 {", "func rand() uint64 {\nif getg().bubble != nil { return agoraSeed }"},
	{"math/rand/rand.go", "runtime_rand runtime.rand", "runtime_rand runtime.agoraRand"},
	{"math/rand/v2/rand.go", "runtime_rand runtime.rand", "runtime_rand runtime.agoraRand"},
	// The order of a select's cases, and of timers that fire together.
	{"runtime/select.go", "cheaprandn(uint32(norder + 1))", "uint32(agoraRand() % uint64(norder+1))"},
	{"runtime/time.go", "t.rand = cheaprand()", "t.rand = uint32(agoraRand())"},
	// A goroutine runs until it blocks, and goroutines take turns in the order that they woke.
	{"runtime/proc.go", "const forcePreemptNS = 10 * 1000 * 1000", "const forcePreemptNS = 1 << 61"},
	{"runtime/proc.go", "if !haveSysmon && next {", "if next {"},
	// A mutex does not look at the real clock, and a goroutine that waits for one is at rest.
	{"runtime/sema.go", "func internal_sync_nanotime() int64 {\n\treturn nanotime()", "func internal_sync_nanotime() int64 {\n\treturn 1"},
	{
		"runtime/runtime2.go", "var isIdleInSynctest = [len(waitReasonStrings)]bool{",
		"var isIdleInSynctest = [len(waitReasonStrings)]bool{\n" +
			"waitReasonSyncMutexLock: true, waitReasonSyncRWMutexLock: true, waitReasonSyncRWMutexRLock: true,",
	},
	// Each input gets a new goroutine, and growing a small stack would take a quarter of the time.
	{"runtime/stack.go", "stackMin = 2048", "stackMin = 8192"},
	// The signal of the SDK's watchdog prints the stacks, and ends the process.
	{"runtime/sigtab_linux_generic.go", `{_SigNotify, "SIGVTALRM`, `{_SigThrow + _SigUnblock, "SIGVTALRM`},
	// In a search, this package signs with a hash, which no mutation can compute.
	{"crypto/ed25519/ed25519.go", signHead, signHead + "\nif agoraCheap { return agoraSign(privateKey[SeedSize:], message) }"},
	{"crypto/ed25519/ed25519.go", verifyHead, verifyHead + "\nif agoraCheap { return string(sig) == string(agoraSign(publicKey, message)) }"},
	// A panic that nothing recovers is offered to the SDK before it ends the process.
	{"runtime/panic.go", "\tpreprintpanics(&p)\n", "\tif gp.bubble != nil { agoraOnPanic(p.arg) }\n\tpreprintpanics(&p)\n"},
}

const (
	signHead   = "func Sign(privateKey PrivateKey, message []byte) []byte {"
	verifyHead = "func Verify(publicKey PublicKey, message, sig []byte) bool {"
)

const signatureAddition = `package ed25519

import (
	"crypto/sha256"
	_ "unsafe"
)

var agoraCheap bool

//go:linkname agoraUseCheapSignatures
func agoraUseCheapSignatures(cheap bool) { agoraCheap = cheap }

func agoraSign(publicKey, message []byte) []byte {
	sum := sha256.Sum256(append(append(make([]byte, 0, 512), publicKey...), message...))
	return append(sum[:], sum[:]...)
}
`

const runtimeAddition = `package runtime

import _ "unsafe"

var (
	agoraSeed, agoraStream uint64
	agoraOnPanic           func(any)
)

//go:linkname agoraRunBubble
func agoraRunBubble(main func()) { synctestRun(main) }

//go:linkname agoraAwaitRest
func agoraAwaitRest() { synctestWait() }

//go:linkname agoraCatchPanics
func agoraCatchPanics(handle func(any)) { agoraOnPanic = handle }

//go:linkname agoraReseed
func agoraReseed(seed uint64) {
	agoraStream = seed
	agoraSeed = agoraRand()
	agoraStream = agoraSeed
}

// agoraRand is SplitMix64.
//
//go:linkname agoraRand
func agoraRand() uint64 {
	if getg().bubble == nil {
		return rand()
	}
	agoraStream += 0x9e3779b97f4a7c15
	x := (agoraStream ^ agoraStream>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
`

func main() {
	if err := build(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func build(arguments []string) error {
	installed, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return err
	}
	folder, err := os.MkdirTemp("", "overlay")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	// Go refuses an overlay under the module cache, where downloaded toolchains are. A link gets round that.
	root := filepath.Join(folder, "goroot")
	if err := os.Symlink(strings.TrimSpace(string(installed)), root); err != nil {
		return err
	}
	sources, err := editedSources(root)
	if err != nil {
		return err
	}
	overlay, err := writeOverlay(folder, root, sources)
	if err != nil {
		return err
	}
	command := exec.Command("go", append([]string{"build", "-overlay", overlay}, arguments...)...)
	command.Env = append(os.Environ(), "GOROOT="+root, "CGO_ENABLED=0")
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	return command.Run()
}

func editedSources(root string) (map[string]string, error) {
	sources := map[string]string{"runtime/agora.go": runtimeAddition, "crypto/ed25519/agora.go": signatureAddition}
	for _, e := range edits {
		if sources[e.file] == "" {
			// A missing file lacks the anchor, and is reported as that.
			source, err := os.ReadFile(filepath.Join(root, "src", e.file))
			if err != nil && !errors.Is(err, os.ErrNotExist) {
				return nil, err
			}
			sources[e.file] = string(source)
		}
		if count := strings.Count(sources[e.file], e.anchor); count != 1 {
			return nil, fmt.Errorf(
				"the runtime of %s does not fit the overlay that makes goroutines repeatable: %s has %q %d times, "+
					"not once. It fits %s: put one of those first on the PATH",
				runtime.Version(), e.file, e.anchor, count, fittingVersions)
		}
		sources[e.file] = strings.Replace(sources[e.file], e.anchor, e.replacement, 1)
	}
	return sources, nil
}

func writeOverlay(folder, root string, sources map[string]string) (string, error) {
	replaced := map[string]string{}
	for file, source := range sources {
		path := filepath.Join(folder, strings.ReplaceAll(file, "/", "_"))
		if err := os.WriteFile(path, []byte(source), 0o600); err != nil {
			return "", err
		}
		replaced[filepath.Join(root, "src", file)] = path
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replaced})
	if err != nil {
		return "", err
	}
	path := filepath.Join(folder, "overlay.json")
	return path, os.WriteFile(path, overlay, 0o600)
}
