package pipeline

import (
	"cmp"
	"context"
	"encoding/binary"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/artifact/compat"
	"ninferkit/internal/checkpoint"
	"ninferkit/internal/checkpoint/hub"
)

// A Preview is what a conversion would write.
type Preview struct {
	Layout  *format.Layout
	Model   *arch.Model
	Verdict compat.Verdict
	Repairs []Repair
	Notes   []string
}

// Plan prepares as [Convert] does, and finds the same faults, from text files
// and tensor headers alone. It downloads no weights, writes no output, and does
// without Options.Out.
func Plan(ctx context.Context, options Options) (*Preview, error) {
	c := newConversion(options)
	defer c.close()
	c.dry = true
	if err := c.prepare(ctx); err != nil {
		return nil, err
	}
	layout, err := format.Arrange(c.plan.Directory, filepath.Base(cmp.Or(c.Out, "model.ninfer")), c.MaxFileBytes)
	if err != nil {
		return nil, err
	}
	return &Preview{layout, c.model, c.verdict, c.repairs, c.notes}, nil
}

const (
	parallelHeaders = 16
	// maxKeptHeader bounds what is held for each shard. Longer headers are read when asked for.
	maxKeptHeader = 16 << 20
)

// A headerStore is a checkpoint on the Hub whose shards stay there. Its text
// files go through the cache, as the conversion will need them anyway.
type headerStore struct {
	ctx      context.Context // a Store has no room for one
	snapshot *hub.Snapshot
	shards   map[string]*hub.File // nil until one is asked for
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
	file, err := h.snapshot.OpenFile(h.ctx, name)
	if err != nil {
		return nil, err
	}
	return file, nil
}

// isRemoteShard passes over the cache, whose copy could be checked only by reading it all.
func (h *headerStore) isRemoteShard(name string) bool {
	return (strings.HasSuffix(name, ".safetensors") || strings.Contains(name, artifactExtension)) && h.snapshot.Online()
}

// openShards reads all headers at once, so that a plan waits for one round trip
// and not for one a shard. A shard that fails is left out; if it is needed, Open
// tries again and has the error to report.
func (h *headerStore) openShards() {
	names := h.snapshot.Names()
	files := make([]*hub.File, len(names))
	var group errgroup.Group
	group.SetLimit(parallelHeaders)
	for i, name := range names {
		if h.isRemoteShard(name) {
			group.Go(func() (err error) {
				files[i], err = h.openWithHeader(name)
				return err
			})
		}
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
	if n := binary.LittleEndian.Uint64(length[:]); n <= maxKeptHeader {
		err = file.Keep(int64(len(length)) + int64(n))
	}
	return file, err
}
