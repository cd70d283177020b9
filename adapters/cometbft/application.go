// The application: it always has a transaction to propose, and its state is its height.

package main

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"agora/sdk"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/types"
)

var invalidTransaction = []byte("invalid")

type application struct {
	abci.BaseApplication
	n                   *node
	finalized, proposed uint64
}

func isValid(transactions [][]byte) bool {
	return len(transactions) == 0 || !bytes.HasPrefix(transactions[0], invalidTransaction)
}

func (a *application) Info(context.Context, *abci.RequestInfo) (*abci.ResponseInfo, error) {
	height := a.n.disk.committed.Position
	return &abci.ResponseInfo{LastBlockHeight: int64(height), LastBlockAppHash: appHash(height)}, nil
}

func appHash(height uint64) []byte { return fmt.Append(nil, height) }

func (*application) InitChain(context.Context, *abci.RequestInitChain) (*abci.ResponseInitChain, error) {
	return &abci.ResponseInitChain{AppHash: appHash(0)}, nil
}

func (a *application) PrepareProposal(context.Context, *abci.RequestPrepareProposal) (*abci.ResponsePrepareProposal, error) {
	var transaction []byte
	if a.n.Setup.Has(invalidBlocks) && a.n.Setup.IsFaulty(a.n.ID) {
		transaction = bytes.Clone(invalidTransaction)
	}
	a.proposed++
	transaction = fmt.Append(transaction, a.n.ID, a.proposed, time.Now().UnixMilli())
	if a.n.Setup.Has(severalParts) {
		transaction = append(transaction, make([]byte, types.BlockPartSizeBytes)...)
	}
	return &abci.ResponsePrepareProposal{Txs: [][]byte{transaction}}, nil
}

func (*application) ProcessProposal(_ context.Context, r *abci.RequestProcessProposal) (*abci.ResponseProcessProposal, error) {
	if !isValid(r.Txs) {
		return &abci.ResponseProcessProposal{Status: abci.ResponseProcessProposal_REJECT}, nil
	}
	return &abci.ResponseProcessProposal{Status: abci.ResponseProcessProposal_ACCEPT}, nil
}

func (a *application) ExtendVote(_ context.Context, r *abci.RequestExtendVote) (*abci.ResponseExtendVote, error) {
	return &abci.ResponseExtendVote{VoteExtension: fmt.Append(nil, a.n.ID, r.Height)}, nil
}

func (*application) VerifyVoteExtension(_ context.Context, r *abci.RequestVerifyVoteExtension) (*abci.ResponseVerifyVoteExtension, error) {
	if len(r.VoteExtension) == 0 {
		return &abci.ResponseVerifyVoteExtension{Status: abci.ResponseVerifyVoteExtension_REJECT}, nil
	}
	return &abci.ResponseVerifyVoteExtension{Status: abci.ResponseVerifyVoteExtension_ACCEPT}, nil
}

func (a *application) FinalizeBlock(ctx context.Context, r *abci.RequestFinalizeBlock) (*abci.ResponseFinalizeBlock, error) {
	n, commit := a.n, a.n.blocks.LoadSeenCommit(r.Height)
	var signers sdk.Set
	for _, signature := range commit.Signatures {
		if signature.BlockIDFlag == types.BlockIDFlagCommit {
			signers |= 1 << n.voterAt(signature.ValidatorAddress)
		}
	}
	a.finalized = uint64(r.Height)
	value := n.Value(sdk.Block{Hash: r.Hash, Invalid: !isValid(r.Txs)})
	n.Certify(precommit, uint64(commit.Round), a.finalized, value, signers)
	n.Decide(a.finalized, uint64(commit.Round), value)
	response, err := a.BaseApplication.FinalizeBlock(ctx, r)
	response.AppHash = appHash(a.finalized)
	return response, err
}

func (a *application) Commit(context.Context, *abci.RequestCommit) (*abci.ResponseCommit, error) {
	a.n.Write(func() { a.n.disk.committed.Position = a.finalized })
	return &abci.ResponseCommit{}, nil
}
