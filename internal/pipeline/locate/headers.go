package locate

import (
	"context"
	"encoding/binary"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"ninferkit/internal/checkpoint"
	"ninferkit/internal/checkpoint/hub"
)

const (
	parallelHeaders = 16
	// A repository may hold far more than the model. Other headers are read when asked for.
	maxKeptShards = 256
	maxKeptBytes  = 64 << 20
)

// Checkpoint returns the checkpoint in a repository. With headersOnly, its shards
// and artifacts stay on the Hub.
func Checkpoint(ctx context.Context, label string, snapshot *hub.Snapshot, headersOnly bool) *checkpoint.Checkpoint {
	if headersOnly {
		return checkpoint.OpenStore(label, &headerStore{ctx: ctx, snapshot: snapshot})
	}
	return checkpoint.OpenRemote(label, snapshot)
}

// A headerStore is a checkpoint on the Hub whose shards stay there. Its text
// files go through the cache, as the conversion will need them anyway.
type headerStore struct {
	ctx      context.Context // a Store has no room for one
	snapshot *hub.Snapshot
	shards   map[string]*hub.File // nil until one is asked for
	kept     atomic.Int64         // bytes of headers
}

func (h *headerStore) Names() ([]string, error) { return h.snapshot.Names(), nil }

func (h *headerStore) Open(name string) (checkpoint.File, error) {
	if !h.isRemoteShard(name) {
		if err := h.snapshot.Fetch(h.ctx, name); err != nil {
			return nil, err
		}
		return checkpoint.OpenFile(filepath.Join(h.snapshot.Dir(), name))
	}
	if h.shards == nil {
		h.openShards()
	}
	if file := h.shards[name]; file != nil {
		return file, nil
	}
	return openRanges(h.ctx, h.snapshot, name)
}

// isRemoteShard passes over the cache, whose copy could be checked only by reading it all.
func (h *headerStore) isRemoteShard(name string) bool {
	return (strings.HasSuffix(name, ".safetensors") || strings.Contains(name, ".ninfer")) && h.snapshot.Online()
}

// openShards reads all headers at once, so that a plan waits for one round trip
// and not for one a shard. A shard that fails is left out; if it is needed, Open
// tries again and has the error to report.
func (h *headerStore) openShards() {
	names := slices.DeleteFunc(h.snapshot.Names(), func(name string) bool { return !h.isRemoteShard(name) })
	names = names[:min(len(names), maxKeptShards)]
	files := make([]*hub.File, len(names))
	var group errgroup.Group
	group.SetLimit(parallelHeaders)
	for i, name := range names {
		group.Go(func() (err error) {
			files[i], err = h.openWithHeader(name)
			return err
		})
	}
	_ = group.Wait()
	h.shards = map[string]*hub.File{}
	for i, name := range names {
		h.shards[name] = files[i]
	}
}

func (h *headerStore) openWithHeader(name string) (*hub.File, error) {
	file, err := h.snapshot.OpenFile(h.ctx, name)
	if err != nil {
		return nil, err
	}
	var length [8]byte
	if _, err := file.ReadAt(length[:], 0); err != nil {
		return nil, err
	}
	if n := binary.LittleEndian.Uint64(length[:]); n <= maxKeptBytes && h.kept.Add(int64(n)) <= maxKeptBytes {
		err = file.Keep(int64(len(length)) + int64(n))
	}
	return file, err
}
