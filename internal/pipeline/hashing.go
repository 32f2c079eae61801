package pipeline

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"ninferkit/internal/checkpoint"
	"ninferkit/internal/checkpoint/hub"
	"ninferkit/internal/pipeline/locate"
	"ninferkit/internal/pipeline/lock"
)

const hashBlockBytes = 1 << 20

func sum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (c *conversion) hashLone(ctx context.Context, f locate.File) (string, error) {
	hashes, err := c.hashFiles(ctx, f.Hub, f.Open, []string{f.Name})
	return hashes[f.Name], err
}

// An opener opens the files of one folder or repository by name.
type opener func(ctx context.Context, name string) (checkpoint.File, error)

// hashFiles returns the SHA-256 of those of the named files that exist. The Hub
// states that of a large file, and its cache is held to it. A dry run reads no
// large file.
func (c *conversion) hashFiles(ctx context.Context, snapshot *hub.Snapshot, open opener, names []string) (map[string]string, error) {
	hashes, files := map[string]string{}, map[string]checkpoint.File{}
	var total int64
	for _, name := range names {
		if snapshot != nil {
			stated, err := snapshot.SHA256(ctx, name)
			if err != nil {
				return nil, err
			} else if stated != "" {
				hashes[name] = stated
				continue
			}
		}
		file, err := open(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		defer file.Close()
		if hashes[name] = lock.Unhashed; !c.dry || file.Size() <= hashBlockBytes {
			files[name], total = file, total+file.Size()
		}
	}
	var done atomic.Int64
	pending := slices.Collect(maps.Keys(files))
	sums := make([]string, len(pending))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(c.Threads)
	for i, name := range pending {
		group.Go(func() (err error) {
			if sums[i], err = hashFile(ctx, files[name], func(n int64) { c.Progress("hashing inputs", done.Add(n), total) }); err != nil {
				err = fmt.Errorf("hashing %s: %w", name, err)
			}
			return err
		})
	}
	err := group.Wait()
	for i, name := range pending {
		hashes[name] = sums[i]
	}
	return hashes, err
}

func hashFile(ctx context.Context, file checkpoint.File, advance func(int64)) (string, error) {
	hash, block := sha256.New(), make([]byte, hashBlockBytes)
	for offset := int64(0); offset < file.Size() && ctx.Err() == nil; offset += hashBlockBytes {
		n, err := io.CopyBuffer(hash, io.NewSectionReader(file, offset, min(hashBlockBytes, file.Size()-offset)), block)
		if err != nil {
			return "", err
		}
		advance(n)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), ctx.Err()
}
