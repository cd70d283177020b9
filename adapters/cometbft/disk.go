// What a node keeps across crashes: its databases, its write-ahead log and its application's state.

package main

import (
	"bytes"
	"io"
	"time"

	"agora/sdk"
	dbm "github.com/cometbft/cometbft-db"
	"github.com/cometbft/cometbft/consensus"
	"github.com/cometbft/cometbft/libs/rand"
	"github.com/cometbft/cometbft/privval"
)

type disk struct {
	blocks, state, evidence *dbm.MemDB
	wal                     []byte
	lastSigned              privval.FilePVLastSignState
	committed               sdk.Checkpoint
}

func format(d *disk, _ sdk.ID, setup sdk.Setup) {
	// The reactor picks what to gossip from this one generator.
	rand.Seed(int64(setup.Seed))
	d.blocks, d.state, d.evidence = dbm.NewMemDB(), dbm.NewMemDB(), dbm.NewMemDB()
	d.committed.Members.Voters = setup.Voters
}

func (d *disk) checkpoint() sdk.Checkpoint { return d.committed }

// A database makes each write durable at once, whether or not the library asks for that.
type database struct {
	dbm.DB
	on *sdk.Node
}

type batch struct {
	dbm.Batch
	on *sdk.Node
}

func durably(on *sdk.Node, write func() error) (err error) {
	on.Write(func() { err = write() })
	return err
}

func (d database) Set(key, value []byte) error {
	return durably(d.on, func() error { return d.DB.Set(key, value) })
}

func (d database) Delete(key []byte) error {
	return durably(d.on, func() error { return d.DB.Delete(key) })
}

func (d database) SetSync(key, value []byte) error { return d.Set(key, value) }
func (d database) DeleteSync(key []byte) error     { return d.Delete(key) }
func (d database) NewBatch() dbm.Batch             { return batch{d.DB.NewBatch(), d.on} }
func (b batch) Write() error                       { return durably(b.on, b.Batch.Write) }
func (b batch) WriteSync() error                   { return b.Write() }

// A wal holds the library's records in memory. A crash loses those that were not synced.
type wal struct {
	on       *sdk.Node
	disk     *disk
	unsynced bytes.Buffer
	encoder  *consensus.WALEncoder
}

func openWAL(on *sdk.Node, d *disk) *wal {
	w := &wal{on: on, disk: d}
	w.encoder = consensus.NewWALEncoder(&w.unsynced)
	if len(d.wal) == 0 {
		must(w.WriteSync(consensus.EndHeightMessage{}))
	}
	return w
}

func (w *wal) Write(m consensus.WALMessage) error {
	return w.encoder.Encode(&consensus.TimedWALMessage{Time: time.Now(), Msg: m})
}

func (w *wal) WriteSync(m consensus.WALMessage) error {
	if err := w.Write(m); err != nil {
		return err
	}
	return w.FlushAndSync()
}

func (w *wal) FlushAndSync() error {
	if w.unsynced.Len() > 0 {
		w.on.Write(func() { w.disk.wal = append(w.disk.wal, w.unsynced.Next(w.unsynced.Len())...) })
	}
	return nil
}

func (w *wal) SearchForEndHeight(height int64, _ *consensus.WALSearchOptions) (io.ReadCloser, bool, error) {
	reader := bytes.NewReader(w.disk.wal)
	for decoder := consensus.NewWALDecoder(reader); reader.Len() > 0; {
		record, err := decoder.Decode()
		if err == nil && record.Msg == (consensus.EndHeightMessage{Height: height}) {
			return io.NopCloser(reader), true, nil
		}
	}
	return nil, false, nil
}

func (*wal) Start() error { return nil }
func (*wal) Stop() error  { return nil }
func (*wal) Wait()        {}
