// What a faulty replica can change in the library's messages. The server takes the sender and a
// block's proposer from the connection, so those are no fields.

package main

import (
	"slices"

	"agora/sdk"
	"github.com/relab/hotstuff"
	pb "github.com/relab/hotstuff/internal/proto/hotstuffpb"
	"google.golang.org/protobuf/proto"
)

func copyBody(body any) any { return proto.Clone(body.(proto.Message)) }

func signatures(of *pb.QuorumSignature) *[]*pb.EDDSASignature { return &of.GetEDDSASigs().Sigs }

func fields() []sdk.Field {
	type (
		P = *pb.Proposal
		V = *pb.PartialCert
		T = *pb.TimeoutMsg
		N = *pb.SyncInfo
	)
	return slices.Concat(
		[]sdk.Field{
			sdk.FieldOf(proposal, "view", func(m P) *uint64 { return &m.Block.View }),
			sdk.FieldOf(proposal, "parent", func(m P) *[]byte { return &m.Block.Parent }),
			sdk.FieldOf(proposal, "command", func(m P) *[]byte { return &m.Block.Command }),
			sdk.FieldOf(proposal, "aggregate certificate", func(m P) **pb.AggQC { return &m.AggQC }),
			sdk.FieldOf(vote, "block", func(m V) *[]byte { return &m.Hash }),
			sdk.FieldOf(timeout, "view", func(m T) *uint64 { return &m.View }),
			sdk.SignatureOf(timeout, "second signature", func(m T) **pb.QuorumSignature { return &m.MsgSig }),
			sdk.FieldOf(newView, "aggregate certificate", func(m N) **pb.AggQC { return &m.AggQC }),
		},
		signatureFields(vote, func(m V) **pb.QuorumSignature { return &m.Sig }),
		signatureFields(timeout, func(m T) **pb.QuorumSignature { return &m.ViewSig }),
		certificateFields(proposal, func(m P) **pb.QuorumCert { return &m.Block.QC }),
		certificateFields(timeout, func(m T) **pb.QuorumCert { return &m.SyncInfo.QC }),
		certificateFields(newView, func(m N) **pb.QuorumCert { return &m.QC }),
		timeoutCertificateFields(timeout, func(m T) **pb.TimeoutCert { return &m.SyncInfo.TC }),
		timeoutCertificateFields(newView, func(m N) **pb.TimeoutCert { return &m.TC }),
	)
}

func signatureFields[M any](kind uint8, in func(M) **pb.QuorumSignature) []sdk.Field {
	return []sdk.Field{
		sdk.SignatureOf(kind, "signature", in),
		sdk.SignatureOf(kind, "signer", func(m M) *uint32 { return &(*signatures(*in(m)))[0].Signer }),
		sdk.SignatureOf(kind, "signature bytes", func(m M) *[]byte { return &(*signatures(*in(m)))[0].Sig }),
	}
}

func certificateFields[M any](kind uint8, in func(M) **pb.QuorumCert) []sdk.Field {
	return []sdk.Field{
		sdk.FieldOf(kind, "certificate", in),
		sdk.FieldOf(kind, "certificate's view", func(m M) *uint64 { return &(*in(m)).View }),
		sdk.FieldOf(kind, "certificate's block", func(m M) *[]byte { return &(*in(m)).Hash }),
		sdk.FieldOf(kind, "certificate's signatures", func(m M) *[]*pb.EDDSASignature { return signatures((*in(m)).Sig) }),
	}
}

func timeoutCertificateFields[M any](kind uint8, in func(M) **pb.TimeoutCert) []sdk.Field {
	return []sdk.Field{
		sdk.FieldOf(kind, "timeout certificate", in),
		sdk.FieldOf(kind, "timeout certificate's view", func(m M) *uint64 { return &(*in(m)).View }),
		sdk.FieldOf(kind, "timeout certificate's signatures", func(m M) *[]*pb.EDDSASignature { return signatures((*in(m)).Sig) }),
	}
}

// Resign signs votes and timeouts. The library signs nothing else.
func (n *node) Resign(body any) {
	sign := func(message []byte) *pb.QuorumSignature {
		signature, err := n.crypto.Sign(message)
		if err != nil {
			panic(err)
		}
		return pb.QuorumSignatureToProto(signature)
	}
	switch m := body.(type) {
	case *pb.PartialCert:
		if block, ok := n.chain.LocalGet(hashOf(m.Hash)); ok {
			m.Sig = sign(block.ToBytes())
		}
	case *pb.TimeoutMsg:
		message := pb.TimeoutMsgFromProto(m)
		message.ID = n.identity
		if m.ViewSig = sign(message.View.ToBytes()); m.MsgSig != nil {
			m.MsgSig = sign(message.ToBytes())
		}
	}
}

func hashOf(bytes []byte) (hash hotstuff.Hash) {
	copy(hash[:], bytes)
	return hash
}
