// Runs Agora's schedules over the_library. Fill in each TODO, until `agora adapt --check` passes.
//
// This shape suits a library that does nothing between calls. For one with its own goroutines or
// timers, call sdk.ServeThreaded and implement sdk.ThreadedReplica.
package main

import "agora/sdk"

func main() {
	sdk.Serve(sdk.Adapter[disk, sdk.Replica]{
		Manifest: sdk.Manifest{
			// TODO: name each kind of message that a node sends, from 1 to 31.
			Messages: map[uint8]string{1: "Message"},
			// A node starts in state 0. Schedules aim at the state named "leader".
			States: map[uint8]string{0: "follower", 1: "candidate", 2: "leader"},
			// TODO: add what the library supports, such as sdk.Crash, sdk.CrashInWrite and sdk.Read.
			Operations: []sdk.Operation{},
		},
		// A panic under this import path is a finding. Any other is the adapter's error.
		Library: "the_library",
		Start:   start,
	})
}

// disk is all that survives a crash. Change it only inside node.Write.
type disk struct{}

// replica is one life of one node.
type replica struct {
	node *sdk.Node
	disk *disk
}

// start runs at the beginning, and after each crash.
func start(node *sdk.Node, d *disk) sdk.Replica {
	// TODO: start the library from the disk, as node.ID among the ids 1 to node.Setup.Nodes.
	return &replica{node: node, disk: d}
}

func (r *replica) Receive(from sdk.ID, body any) {
	// TODO: hand the message to the library. Copy it first, if the library may change it.
	r.flush()
}

// Tick is the only source of time. A hurried node times out after sdk.ElectionTicks, and any other
// after one tick less than twice that.
func (r *replica) Tick(hurried bool) {
	// TODO: tick the library.
	r.flush()
}

func (r *replica) Submit(request sdk.Request) {
	// TODO: for an sdk.Write, propose request.Number as the value.
	r.node.Refuse(request.Number, "the adapter is unfinished")
	r.flush()
}

// flush passes on what the library has produced, in the order that the library asks for.
func (r *replica) flush() {
	// TODO: r.node.Write what must be durable, and r.node.Enter the state if it has changed.
	// TODO: r.node.Send each message.
	// TODO: r.node.Decide each value that the library has decided, and then r.node.Acknowledge it.
}
