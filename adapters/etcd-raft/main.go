// Runs Agora's schedules over etcd raft.
package main

import (
	"fmt"

	"agora/sdk"
	family "agora/sdk/raft"
	raft "go.etcd.io/raft/v3"
)

const noForwarding = family.FirstOwnOption

type forgetter interface{ ForgetLeader() error }

func main() {
	options := []uint8{
		family.PreVote, family.CheckQuorum, family.SmallMessages, family.NarrowWindow,
		family.SmallApplies, family.EarlyApply, family.SmallQuotas, family.LeaseReads,
		family.MixedOptions, family.Bootstrap, family.SlowSnapshots, family.RemovedNodesStop,
	}
	if enableStorageThreads(&raft.Config{}) {
		options = append(options, family.AsyncWrites)
	}
	manifest := family.Manifest(options, family.SnapshotReply)
	manifest.Options[noForwarding] = sdk.Option{Name: "no_forwarding", Description: "no forwarding of proposals"}
	manifest.Operations = []sdk.Operation{
		sdk.Duplicate, sdk.Crash, sdk.CrashInWrite, sdk.Elapse, sdk.Read, sdk.RetryRead, sdk.Combine,
		sdk.ChangeMembers, sdk.Transfer, sdk.Campaign, sdk.Compact, sdk.Unreachable,
	}
	manifest.Caveats = map[string]string{
		"lost_request": "Node.Propose and Node.ReadIndex warn that a request may vanish, and leave retrying to the caller",
	}
	if _, ok := any(&raft.RawNode{}).(forgetter); ok {
		manifest.Operations = append(manifest.Operations, sdk.ForgetLeader)
	}
	manifest.Stages = sdk.StageOutput | sdk.StageDisk | sdk.StageApply
	manifest.JointChanges, manifest.Logs, manifest.Speed = true, true, 1000
	sdk.Serve(sdk.Adapter[disk, sdk.Replica]{
		Manifest:   manifest,
		Library:    "go.etcd.io/raft/v3",
		Format:     format,
		Checkpoint: func(d *disk) sdk.Checkpoint { return d.machine.Checkpoint },
		Start:      startNode,
		Copy:       func(body any) any { return copyMessage(body.(message)) },
	})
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
func (quietLogger) Fatal(v ...any)                 { sdk.Fatal(fmt.Sprint(v...)) }
func (quietLogger) Fatalf(format string, v ...any) { sdk.Fatal(fmt.Sprintf(format, v...)) }
func (quietLogger) Panic(v ...any)                 { sdk.Fatal(fmt.Sprint(v...)) }
func (quietLogger) Panicf(format string, v ...any) { sdk.Fatal(fmt.Sprintf(format, v...)) }
