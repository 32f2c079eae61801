package checkpoint

import (
	"context"
	"fmt"
	"path/filepath"
)

// FileNames lists the files at the top level, fetched or not.
func (c *Checkpoint) FileNames() ([]string, error) { return c.fileNames() }

// OpenFile opens any of the checkpoint's files, which the caller then closes.
func (c *Checkpoint) OpenFile(ctx context.Context, name string) (File, error) {
	if !filepath.IsLocal(name) {
		return nil, fmt.Errorf("%q is not a name inside %s", name, c.label)
	}
	if err := c.fetch(ctx, name); err != nil {
		return nil, err
	}
	return c.store.Open(name)
}
