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

type logger struct{}

func (logger) Debug(v ...any)                   { sdk.Log("DEBUG", v...) }
func (logger) Debugf(format string, v ...any)   { sdk.Logf("DEBUG", format, v...) }
func (logger) Info(v ...any)                    { sdk.Log("INFO", v...) }
func (logger) Infof(format string, v ...any)    { sdk.Logf("INFO", format, v...) }
func (logger) Warning(v ...any)                 { sdk.Log("WARN", v...) }
func (logger) Warningf(format string, v ...any) { sdk.Logf("WARN", format, v...) }
func (logger) Error(v ...any)                   { sdk.Log("ERROR", v...) }
func (logger) Errorf(format string, v ...any)   { sdk.Logf("ERROR", format, v...) }
func (logger) Fatal(v ...any)                   { sdk.Fatal(fmt.Sprint(v...)) }
func (logger) Fatalf(format string, v ...any)   { sdk.Fatal(fmt.Sprintf(format, v...)) }
func (logger) Panic(v ...any)                   { sdk.Fatal(fmt.Sprint(v...)) }
func (logger) Panicf(format string, v ...any)   { sdk.Fatal(fmt.Sprintf(format, v...)) }
