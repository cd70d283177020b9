// The library's FilePV, with its guard against double signing, on the simulated disk.

package main

import (
	"fmt"
	"strings"

	"agora/sdk"
	"github.com/cometbft/cometbft/privval"
	typespb "github.com/cometbft/cometbft/proto/tendermint/types"
)

type signer struct {
	*privval.FilePV
	n *node
}

func newSigner(n *node) signer {
	pv := privval.NewFilePV(n.key(), "", "")
	pv.LastSignState = n.disk.lastSigned
	return signer{pv, n}
}

// signed stores what `sign` has signed. A FilePV with no path panics where it would write its file,
// and asked again, it hands out the signature that it holds.
func (s signer) signed(sign func() error) (err error) {
	defer func() {
		if cause := recover(); strings.HasPrefix(fmt.Sprint(cause), "cannot save FilePVLastSignState") {
			s.n.Write(func() { s.n.disk.lastSigned = s.LastSignState })
			err = sign()
		} else if cause != nil {
			panic(cause)
		}
	}()
	return sign()
}

func (s signer) SignProposal(chain string, p *typespb.Proposal) error {
	err := s.signed(func() error { return s.FilePV.SignProposal(chain, p) })
	if err == nil {
		s.n.Vote(proposal, uint64(p.Round), uint64(p.Height), s.n.Value(sdk.Block{Hash: p.BlockID.Hash}))
	}
	return err
}

// SignVote also reports what the protocol makes of a precommit for a block: it rests on a quorum's
// prevotes, and it locks the block.
func (s signer) SignVote(chain string, v *typespb.Vote) error {
	if err := s.signed(func() error { return s.FilePV.SignVote(chain, v) }); err != nil {
		return err
	}
	round, height, value := uint64(v.Round), uint64(v.Height), s.n.Value(sdk.Block{Hash: v.BlockID.Hash})
	s.n.Vote(kindOf(v), round, height, value)
	if kindOf(v) == precommit && value != 0 {
		s.n.Certify(prevote, round, height, value, s.n.Setup.Voters)
		s.n.Lock(prevote, round, height, value)
	}
	return nil
}

func kindOf(v *typespb.Vote) uint8 {
	if v.Type == typespb.PrecommitType {
		return precommit
	}
	return prevote
}
