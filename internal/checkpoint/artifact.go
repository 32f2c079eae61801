package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"ninferkit/format"
)

// OpenArtifact opens a .ninfer file of the checkpoint's folder, to stand in for
// its shards. It is read with pread like them, and [Checkpoint.Close] closes it.
func (c *Checkpoint) OpenArtifact(ctx context.Context, name string) (*format.File, error) {
	open := func(name string) (*io.SectionReader, error) {
		if err := c.fetch(ctx, name); err != nil {
			return nil, err
		}
		file, err := c.store.Open(name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s: %w", c.Path(name), fs.ErrNotExist)
		} else if err != nil {
			return nil, err
		}
		c.shards[name] = file
		return io.NewSectionReader(file, 0, file.Size()), nil
	}
	entry, err := open(name)
	if err != nil {
		return nil, err
	}
	return format.NewReader(c.Path(name), entry, func(part string) (*io.SectionReader, error) {
		return open(path.Join(path.Dir(name), part))
	})
}
