// Package checkpoint reads Hugging Face checkpoints: their text files, and the
// tensors of their safetensors shards.
//
// Start with [Open], [OpenRemote] or [OpenStore]. Text files can be read at
// once; [Checkpoint.Load] then reads the headers of the shards, and
// [Checkpoint.Weight] gives a tensor's values, quantized or not. Tensor data is
// read with pread when it is asked for and is never mapped or kept, so a
// checkpoint of any size costs little memory.
//
// A damaged file gives an error that names it, never a panic. Headers are
// trusted over the index, and an index cannot name a file outside its folder.
package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// The standard names of a checkpoint's files.
const (
	ConfigName = "config.json"
	IndexName  = "model.safetensors.index.json"
	singleName = "model.safetensors"
	extension  = ".safetensors"
)

// A Checkpoint is an open checkpoint. Once loaded, it is safe for concurrent use.
type Checkpoint struct {
	label  string // what messages call its folder
	store  Store
	remote Remote // nil if all files are at hand
	entry  string // the index or shard that the user named, if any

	index   map[string]string    // tensor to shard
	shards  map[string]File      // those opened
	tensors map[string][]*Tensor // by role
	headers headerReader
}

// Open opens a folder, a safetensors file, or an index. Text files are taken
// from the folder, or from beside the file.
func Open(path string) (*Checkpoint, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return OpenStore(path, folder(path)), nil
	}
	dir, name := filepath.Dir(path), filepath.Base(path)
	if form := foreignForm([]string{name}); form != "" {
		return nil, fmt.Errorf("%s is %s", path, form)
	}
	c := OpenStore(dir, folder(dir))
	c.entry = name
	return c, nil
}

// OpenRemote returns a checkpoint that fetches each file when it is first needed.
func OpenRemote(label string, remote Remote) *Checkpoint {
	c := OpenStore(label, folder(remote.Dir()))
	c.remote = remote
	return c
}

// OpenStore returns the checkpoint in store. Messages call it label.
func OpenStore(label string, store Store) *Checkpoint {
	return &Checkpoint{label: label, store: store, shards: map[string]File{}, tensors: map[string][]*Tensor{}}
}

// Close closes the shards.
func (c *Checkpoint) Close() error {
	var errs []error
	for _, file := range c.shards {
		errs = append(errs, file.Close())
	}
	return errors.Join(errs...)
}

// Path returns what messages call one of the checkpoint's files.
func (c *Checkpoint) Path(name string) string {
	return strings.TrimRight(c.label, `/\`) + "/" + name
}

// OpenFile opens one of the checkpoint's files, which the caller then closes.
// The error for an absent one wraps [fs.ErrNotExist].
func (c *Checkpoint) OpenFile(ctx context.Context, name string) (File, error) {
	if !filepath.IsLocal(name) {
		return nil, fmt.Errorf("%q is not a name inside %s", name, c.label)
	}
	if err := c.fetch(ctx, name); err != nil {
		return nil, err
	}
	file, err := c.store.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", c.Path(name), fs.ErrNotExist)
	}
	return file, err
}

func (c *Checkpoint) fetch(ctx context.Context, names ...string) error {
	if c.remote == nil {
		return nil
	}
	return c.remote.Fetch(ctx, names...)
}

// FileNames lists the files at the top level, fetched or not.
func (c *Checkpoint) FileNames() ([]string, error) {
	if c.remote != nil {
		return c.remote.Names(), nil
	}
	return c.store.Names()
}
