// Package locate finds inputs, which lie on the disk or on the Hub.
//
// A [Finder] takes a location for a path if there is such a file, and for a place
// on the Hub otherwise. It opens each repository once, so that an id means one
// commit throughout, and downloads no weights unless it is asked to.
package locate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"ninferkit/internal/checkpoint"
	"ninferkit/internal/checkpoint/hub"
	"ninferkit/internal/suggest"
)

// A Finder finds the inputs of one command. Its callbacks may be nil.
type Finder struct {
	Note      func(message string)
	Progress  func(done, total int64) // of a download
	VerifyAll bool                    // hash every cached file before it is used

	opened map[hub.ID]*hub.Snapshot
}

// A File is where an input that is one file was found.
type File struct {
	Hub  *hub.Snapshot // nil for a local file
	Name string        // a path, or a name in the snapshot
}

// Open opens a path or, if there is no such file, ORG/NAME/FILE[@REVISION].
func (f *Finder) Open(ctx context.Context, location string) (File, checkpoint.File, error) {
	data, err := checkpoint.OpenFile(location)
	if !errors.Is(err, fs.ErrNotExist) {
		return File{Name: location}, data, err
	}
	found, err := f.OnHub(ctx, location, err)
	if err == nil {
		data, err = found.Open(ctx, found.Name)
	}
	return found, data, err
}

// Open opens the file, or one beside it, by a name like its own. One on the Hub
// is read through range requests unless it is in the cache.
func (f File) Open(ctx context.Context, name string) (checkpoint.File, error) {
	switch {
	case f.Hub == nil:
		return checkpoint.OpenFile(name)
	case f.Hub.Cached(name):
		return checkpoint.OpenFile(filepath.Join(f.Hub.Dir(), name))
	}
	return openRanges(ctx, f.Hub, name)
}

func openRanges(ctx context.Context, snapshot *hub.Snapshot, name string) (checkpoint.File, error) {
	file, err := snapshot.OpenFile(ctx, name)
	if err != nil {
		return nil, err
	}
	return file, nil
}

// OnHub takes a location for a file on the Hub, once notLocal has shown that it is no path.
func (f *Finder) OnHub(ctx context.Context, location string, notLocal error) (File, error) {
	notLocal = fmt.Errorf("%w%s", notLocal, nearestPath(location))
	id, name, ok := hub.ParseFile(location)
	if !ok {
		return File{}, notLocal
	}
	snapshot, err := f.snapshot(ctx, id)
	if err != nil {
		return File{}, fmt.Errorf("%w\nTried as a file on the Hub: %w", notLocal, err)
	}
	return File{snapshot, name}, nil
}

// Repository takes a location that is no path for a checkpoint on the Hub.
func (f *Finder) Repository(ctx context.Context, location string) (*hub.Snapshot, error) {
	notLocal := "there is no file or folder " + location + nearestPath(location)
	id, ok := hub.ParseID(location)
	if !ok {
		return nil, fmt.Errorf("%s\nA checkpoint is a path, a Hub id ORG/NAME[@REVISION], or synth:CONFIG", notLocal)
	}
	snapshot, err := f.snapshot(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("%s\nTried as a Hub id: %w", notLocal, err)
	}
	return snapshot, nil
}

func (f *Finder) snapshot(ctx context.Context, id hub.ID) (*hub.Snapshot, error) {
	if snapshot := f.opened[id]; snapshot != nil {
		return snapshot, nil
	}
	client, err := hub.FromEnvironment()
	if err != nil {
		return nil, err
	}
	client.Note, client.Progress, client.VerifyAll = f.Note, f.Progress, f.VerifyAll
	snapshot, err := client.Open(ctx, id)
	if err != nil {
		return nil, err
	}
	if f.Note != nil {
		f.Note(fmt.Sprintf("using %s from the Hub, at commit %.12s", id.Repo, snapshot.Commit))
	}
	if f.opened == nil {
		f.opened = map[hub.ID]*hub.Snapshot{}
	}
	f.opened[id] = snapshot
	return snapshot, nil
}

// nearestPath suggests a neighbour of a path that does not exist.
func nearestPath(path string) string {
	dir, name := filepath.Split(strings.TrimRight(path, `/\`))
	entries, _ := os.ReadDir(filepath.Clean(dir)) // no folder, no suggestion
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if nearest, ok := suggest.Nearest(name, names); ok {
		return fmt.Sprintf("; did you mean %s?", dir+nearest)
	}
	return ""
}
