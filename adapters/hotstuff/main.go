// Runs Agora's schedules over relab/hotstuff.
package main

import "agora/sdk"

// The kinds of message. Their ranges are those of the Byzantine family.
const (
	proposal   = 1
	vote       = 2
	timeout    = 8
	newView    = 9
	fetch      = 12
	fetchReply = 13
)

const (
	fastRules = iota
	simpleRules
)

func main() {
	sdk.ServeThreaded(sdk.Adapter[struct{}, sdk.ThreadedReplica]{
		Manifest: sdk.Manifest{
			Family: sdk.ByzantineFamily,
			Messages: map[uint8]string{
				proposal: "proposal", vote: "vote", timeout: "timeout", newView: "new-view message",
				fetch: "block request", fetchReply: "block reply",
			},
			Options: map[uint8]sdk.Option{
				fastRules:   {Name: "fast_rules", Description: "Fast-HotStuff's rules"},
				simpleRules: {Name: "simple_rules", Description: "the simple rules"},
			},
			Operations:    []sdk.Operation{sdk.Crash},
			Fields:        fields(),
			Volatile:      true,
			ChosenLeaders: true,
			Speed:         100,
		},
		Library: "github.com/relab/hotstuff",
		Start:   startNode,
		Copy:    copyBody,
	})
}
