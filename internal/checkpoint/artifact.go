package checkpoint

import (
	"context"
	"io"
	"path"

	"ninferkit/format"
)

// OpenArtifact opens a .ninfer file of the checkpoint's folder, to stand in for
// its shards. It is read with pread like them, and [Checkpoint.Close] closes it.
func (c *Checkpoint) OpenArtifact(ctx context.Context, name string) (*format.File, error) {
	open := func(name string) (*io.SectionReader, error) {
		if c.shards[name] == nil {
			file, err := c.OpenFile(ctx, name)
			if err != nil {
				return nil, err
			}
			c.shards[name] = file
		}
		return io.NewSectionReader(c.shards[name], 0, c.shards[name].Size()), nil
	}
	entry, err := open(name)
	if err != nil {
		return nil, err
	}
	return format.NewReader(c.Path(name), entry, func(part string) (*io.SectionReader, error) {
		return open(path.Join(path.Dir(name), part))
	})
}
