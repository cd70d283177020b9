// Runs Agora's schedules over CometBFT's consensus reactor.
package main

import "agora/sdk"

// The kinds of message. Their ranges are those of the Byzantine family.
const (
	proposal = iota + 1
	prevote
	precommit
	blockPart
)

const (
	newRoundStep = iota + 16
	newValidBlock
	proposalPOL
	hasVote
	voteSetMaj23
	voteSetBits
)

const (
	voteExtensions = iota
	severalParts
	skipCommitTimeout
	invalidBlocks
)

func main() {
	sdk.ServeThreaded(sdk.Adapter[disk, sdk.ThreadedReplica]{
		Manifest: sdk.Manifest{
			Family: sdk.ByzantineFamily,
			Messages: map[uint8]string{
				proposal: "proposal", prevote: "prevote", precommit: "precommit", blockPart: "block part",
				newRoundStep: "NewRoundStep message", newValidBlock: "NewValidBlock message",
				proposalPOL: "ProposalPOL message", hasVote: "HasVote message",
				voteSetMaj23: "VoteSetMaj23 message", voteSetBits: "VoteSetBits message",
			},
			Options: map[uint8]sdk.Option{
				voteExtensions:    {Name: "vote_extensions", Description: "vote extensions"},
				severalParts:      {Name: "several_parts", Description: "blocks of several parts"},
				skipCommitTimeout: {Name: "skip_timeout_commit", Description: "no wait after a unanimous commit"},
				invalidBlocks:     {Name: "invalid_blocks", Description: "faulty proposers whose blocks the application rejects"},
			},
			Operations:   []sdk.Operation{sdk.Crash, sdk.CrashInWrite},
			Fields:       fields(),
			OrderedLinks: true,
			Speed:        15,
		},
		Library:    "github.com/cometbft/cometbft",
		Format:     format,
		Checkpoint: (*disk).checkpoint,
		Start:      startNode,
		Copy:       copyBody,
	})
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
