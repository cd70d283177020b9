// The log, stable and snapshot stores. Each call that writes is one durable write, as with BoltDB.

package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"agora/sdk"
	"github.com/hashicorp/raft"
)

type disk struct {
	// By index, with holes where entries were deleted.
	entries []*raft.Log
	values  map[string][]byte
	// The newest first.
	snapshots []*snapshot
	created   int
}

func (d *disk) number(key string) uint64 {
	if value := d.values[key]; value != nil {
		return le.Uint64(value)
	}
	return 0
}

func (d *disk) term() uint64 { return d.number("CurrentTerm") }

func (d *disk) checkpoint() (c sdk.Checkpoint) {
	if len(d.snapshots) > 0 {
		c.Position = le.Uint64(d.snapshots[0].Bytes())
	}
	return c
}

type store struct {
	node *sdk.Node
	*disk
	afterSet func()
}

func (s *store) FirstIndex() (uint64, error) {
	return uint64(max(0, slices.IndexFunc(s.entries, func(e *raft.Log) bool { return e != nil }))), nil
}

func (s *store) LastIndex() (uint64, error) { return uint64(max(0, len(s.entries)-1)), nil }

func (s *store) GetLog(index uint64, into *raft.Log) error {
	if index >= uint64(len(s.entries)) || s.entries[index] == nil {
		return raft.ErrLogNotFound
	}
	*into = *s.entries[index]
	return nil
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *store) StoreLogs(entries []*raft.Log) error {
	s.node.Write(func() {
		for _, entry := range entries {
			s.entries = append(s.entries, make([]*raft.Log, max(0, int(entry.Index)+1-len(s.entries)))...)
			s.entries[entry.Index] = copyOf(entry)
		}
	})
	return nil
}

func (s *store) DeleteRange(first, last uint64) error {
	s.node.Write(func() {
		for index := first; index <= last && index < uint64(len(s.entries)); index++ {
			s.entries[index] = nil
		}
		for len(s.entries) > 0 && s.entries[len(s.entries)-1] == nil {
			s.entries = s.entries[:len(s.entries)-1]
		}
	})
	return nil
}

func (s *store) Set(key, value []byte) error {
	s.node.Write(func() {
		if s.values == nil {
			s.values = map[string][]byte{}
		}
		s.values[string(key)] = bytes.Clone(value)
	})
	s.afterSet()
	return nil
}

func (s *store) Get(key []byte) ([]byte, error)       { return s.values[string(key)], nil }
func (s *store) SetUint64(key []byte, n uint64) error { return s.Set(key, le.AppendUint64(nil, n)) }
func (s *store) GetUint64(key []byte) (uint64, error) { return s.number(string(key)), nil }

type snapshot struct {
	bytes.Buffer
	meta   raft.SnapshotMeta
	store  *store
	closed bool
}

func (s *store) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	s.created++
	return &snapshot{store: s, meta: raft.SnapshotMeta{
		Version: version, ID: fmt.Sprintf("%09d", s.created), Index: index, Term: term,
		Configuration: members.Clone(), ConfigurationIndex: membersIndex,
	}}, nil
}

func (s *store) List() (list []*raft.SnapshotMeta, _ error) {
	for _, kept := range s.snapshots {
		list = append(list, copyOf(&kept.meta))
	}
	return list, nil
}

func (s *store) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	for _, kept := range s.snapshots {
		if kept.meta.ID == id {
			return copyOf(&kept.meta), io.NopCloser(bytes.NewReader(kept.Bytes())), nil
		}
	}
	return nil, nil, errors.New("no such snapshot")
}

func (s *snapshot) ID() string    { return s.meta.ID }
func (s *snapshot) Cancel() error { s.closed = true; return nil }

// Close keeps the two newest snapshots, in the order of the library's FileSnapshotStore.
func (s *snapshot) Close() error {
	if !s.closed {
		s.closed, s.meta.Size = true, int64(s.Len())
		s.store.node.Write(func() {
			all := append(s.store.snapshots, s)
			slices.SortFunc(all, func(a, b *snapshot) int {
				return cmp.Or(cmp.Compare(b.meta.Term, a.meta.Term), cmp.Compare(b.meta.Index, a.meta.Index), cmp.Compare(b.ID(), a.ID()))
			})
			s.store.snapshots = all[:min(2, len(all))]
		})
	}
	return nil
}

func copyOf[T any](original *T) *T {
	duplicate := *original
	return &duplicate
}
