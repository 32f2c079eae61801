package checkpoint

import "context"

// FileNames lists the files at the top level, fetched or not.
func (c *Checkpoint) FileNames() ([]string, error) { return c.fileNames() }

// OpenFile opens any of the checkpoint's files, which the caller then closes.
func (c *Checkpoint) OpenFile(ctx context.Context, name string) (File, error) {
	if err := c.fetch(ctx, name); err != nil {
		return nil, err
	}
	return c.store.Open(name)
}
