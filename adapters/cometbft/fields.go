// What a faulty validator can change in the reactor's messages.

package main

import (
	"slices"
	"time"

	"agora/sdk"
	pb "github.com/cometbft/cometbft/proto/tendermint/consensus"
	bitspb "github.com/cometbft/cometbft/proto/tendermint/libs/bits"
	typespb "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/types"
)

type message = *pb.Message

func fields() []sdk.Field {
	return slices.Concat(
		voteFields(prevote), voteFields(precommit),
		[]sdk.Field{
			sdk.FieldOf(precommit, "extension", func(m message) *[]byte { return &m.GetVote().Vote.Extension }),
			sdk.SignatureOf(precommit, "extension's signature", func(m message) *[]byte { return &m.GetVote().Vote.ExtensionSignature }),

			sdk.FieldOf(proposal, "height", func(m message) *int64 { return &m.GetProposal().Proposal.Height }),
			sdk.FieldOf(proposal, "round", func(m message) *int32 { return &m.GetProposal().Proposal.Round }),
			sdk.FieldOf(proposal, "POL round", func(m message) *int32 { return &m.GetProposal().Proposal.PolRound }),
			sdk.FieldOf(proposal, "timestamp", func(m message) *time.Time { return &m.GetProposal().Proposal.Timestamp }),
			sdk.SignatureOf(proposal, "signature", func(m message) *[]byte { return &m.GetProposal().Proposal.Signature }),

			sdk.FieldOf(blockPart, "height", func(m message) *int64 { return &m.GetBlockPart().Height }),
			sdk.FieldOf(blockPart, "round", func(m message) *int32 { return &m.GetBlockPart().Round }),
			sdk.FieldOf(blockPart, "index", func(m message) *uint32 { return &m.GetBlockPart().Part.Index }),
			sdk.FieldOf(blockPart, "bytes", func(m message) *[]byte { return &m.GetBlockPart().Part.Bytes }),
			sdk.FieldOf(blockPart, "proof's index", func(m message) *int64 { return &m.GetBlockPart().Part.Proof.Index }),
			sdk.FieldOf(blockPart, "proof's hashes", func(m message) *[][]byte { return &m.GetBlockPart().Part.Proof.Aunts }),

			sdk.FieldOf(newRoundStep, "height", func(m message) *int64 { return &m.GetNewRoundStep().Height }),
			sdk.FieldOf(newRoundStep, "round", func(m message) *int32 { return &m.GetNewRoundStep().Round }),
			sdk.FieldOf(newRoundStep, "step", func(m message) *uint32 { return &m.GetNewRoundStep().Step }),
			sdk.FieldOf(newRoundStep, "last commit's round", func(m message) *int32 { return &m.GetNewRoundStep().LastCommitRound }),
			sdk.FieldOf(newValidBlock, "count of parts", func(m message) *uint32 { return &m.GetNewValidBlock().BlockPartSetHeader.Total }),
			sdk.FieldOf(proposalPOL, "POL round", func(m message) *int32 { return &m.GetProposalPol().ProposalPolRound }),
			sdk.FieldOf(hasVote, "signer", func(m message) *int32 { return &m.GetHasVote().Index }),
			sdk.FieldOf(voteSetMaj23, "round", func(m message) *int32 { return &m.GetVoteSetMaj23().Round }),
			sdk.FieldOf(voteSetMaj23, "block", func(m message) *typespb.BlockID { return &m.GetVoteSetMaj23().BlockID }),
			sdk.FieldOf(voteSetBits, "round", func(m message) *int32 { return &m.GetVoteSetBits().Round }),
		},
		blockFields(proposal, func(m message) *typespb.BlockID { return &m.GetProposal().Proposal.BlockID }),
		bitFields(newValidBlock, func(m message) *bitspb.BitArray { return m.GetNewValidBlock().BlockParts }),
		bitFields(proposalPOL, func(m message) *bitspb.BitArray { return &m.GetProposalPol().ProposalPol }),
		bitFields(voteSetBits, func(m message) *bitspb.BitArray { return &m.GetVoteSetBits().Votes }),
	)
}

func voteFields(kind uint8) []sdk.Field {
	return append(
		blockFields(kind, func(m message) *typespb.BlockID { return &m.GetVote().Vote.BlockID }),
		sdk.FieldOf(kind, "type", func(m message) *typespb.SignedMsgType { return &m.GetVote().Vote.Type }),
		sdk.FieldOf(kind, "height", func(m message) *int64 { return &m.GetVote().Vote.Height }),
		sdk.FieldOf(kind, "round", func(m message) *int32 { return &m.GetVote().Vote.Round }),
		sdk.FieldOf(kind, "timestamp", func(m message) *time.Time { return &m.GetVote().Vote.Timestamp }),
		sdk.FieldOf(kind, "signer", func(m message) *int32 { return &m.GetVote().Vote.ValidatorIndex }),
		sdk.SignatureOf(kind, "signer's address", func(m message) *[]byte { return &m.GetVote().Vote.ValidatorAddress }),
		sdk.SignatureOf(kind, "signature", func(m message) *[]byte { return &m.GetVote().Vote.Signature }),
	)
}

func blockFields(kind uint8, in func(message) *typespb.BlockID) []sdk.Field {
	return []sdk.Field{
		sdk.FieldOf(kind, "block", in),
		sdk.FieldOf(kind, "block's hash", func(m message) *[]byte { return &in(m).Hash }),
		sdk.FieldOf(kind, "count of parts", func(m message) *uint32 { return &in(m).PartSetHeader.Total }),
	}
}

func bitFields(kind uint8, in func(message) *bitspb.BitArray) []sdk.Field {
	return []sdk.Field{
		sdk.FieldOf(kind, "count of bits", func(m message) *int64 { return &in(m).Bits }),
		sdk.FieldOf(kind, "bits", func(m message) *[]uint64 { return &in(m).Elems }),
	}
}

// copyBody goes through the wire format, so that no two nodes share a part of a message.
func copyBody(body any) any {
	bytes, err := body.(message).Marshal()
	must(err)
	copied := &pb.Message{}
	must(copied.Unmarshal(bytes))
	return copied
}

// Resign also makes a vote's address fit its index, and its extension fit its type and block. What
// the library has no bytes to sign for keeps its old signature.
func (n *node) Resign(body any) {
	sign := func(bytes []byte) []byte {
		signature, err := n.key().Sign(bytes)
		must(err)
		return signature
	}
	isValid := func(id *typespb.BlockID) bool {
		_, err := types.BlockIDFromProto(id)
		return err == nil
	}
	if p := body.(message).GetProposal(); p != nil && isValid(&p.Proposal.BlockID) {
		p.Proposal.Signature = sign(types.ProposalSignBytes(chainID, &p.Proposal))
	}
	v := body.(message).GetVote().GetVote()
	if v == nil || !isValid(&v.BlockID) {
		return
	}
	if address, _ := n.validators.GetByIndex(v.ValidatorIndex); address != nil {
		v.ValidatorAddress = address
	}
	v.Signature = sign(types.VoteSignBytes(chainID, v))
	if v.Type != typespb.PrecommitType || len(v.BlockID.Hash) == 0 {
		v.Extension, v.ExtensionSignature = nil, nil
	} else if n.Setup.Has(voteExtensions) {
		v.ExtensionSignature = sign(types.VoteExtensionSignBytes(chainID, v))
	}
}
