package synth

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"ninferkit/internal/checkpoint"
)

// Write stores the checkpoint in dir, which must be absent or empty: a random
// model must never replace a real one. A failure leaves none of its files.
// progress, if not nil, is called from several goroutines.
func (c *Checkpoint) Write(ctx context.Context, dir string, progress func(done, total int64)) error {
	entries, err := os.ReadDir(dir)
	created := errors.Is(err, fs.ErrNotExist)
	switch {
	case created:
		err = os.MkdirAll(dir, 0o777)
	case len(entries) > 0:
		err = fmt.Errorf("%s is not empty; choose a new folder", dir)
	}
	if err != nil {
		return err
	}
	var done atomic.Int64
	total := c.Size()
	advance := func(bytes int) {
		if progress != nil {
			progress(done.Add(int64(bytes)), total)
		}
	}
	names, _ := c.Names()
	ours := make([]string, len(names)) // the paths created here
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, name := range names {
		group.Go(func() error {
			out, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
			if err != nil {
				return err
			}
			ours[i] = out.Name()
			return errors.Join(copyFile(ctx, out, c.files[name], advance), out.Close())
		})
	}
	if err = group.Wait(); err == nil {
		return nil
	}
	if created {
		ours = append(ours, dir)
	}
	for _, path := range ours {
		_ = os.Remove(path) // the first error is the one to report
	}
	return err
}

func copyFile(ctx context.Context, out *os.File, file checkpoint.File, advance func(int)) error {
	buffer := make([]byte, 1<<20)
	for at := int64(0); at < file.Size() && ctx.Err() == nil; {
		chunk := buffer[:min(int64(len(buffer)), file.Size()-at)]
		if _, err := file.ReadAt(chunk, at); err != nil {
			return err
		}
		if _, err := out.Write(chunk); err != nil {
			return err
		}
		at += int64(len(chunk))
		advance(len(chunk))
	}
	return ctx.Err()
}
