package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"ninferkit/internal/checkpoint"
	"ninferkit/internal/checkpoint/hub"
)

// OpenFile opens a path or, if there is no such file, ORG/NAME/FILE[@REVISION]
// on the Hub. A file there is read through range requests unless it is in the
// cache. Note, which may be nil, is told of retries.
func OpenFile(ctx context.Context, location string, note func(string)) (checkpoint.File, error) {
	file, err := checkpoint.OpenFile(location)
	id, name, onHub := hub.ParseFile(location)
	if !errors.Is(err, fs.ErrNotExist) || !onHub {
		return file, err
	}
	client, err := hub.FromEnvironment()
	if err != nil {
		return nil, err
	}
	client.Note = note
	snapshot, err := client.Open(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("there is no file %s%s\nTried as a file on the Hub: %w", location, nearestPath(location), err)
	}
	return openWithoutDownload(ctx, snapshot, name)
}

func openWithoutDownload(ctx context.Context, snapshot *hub.Snapshot, name string) (checkpoint.File, error) {
	if snapshot.Cached(name) {
		return checkpoint.OpenFile(filepath.Join(snapshot.Dir(), name))
	}
	file, err := snapshot.OpenFile(ctx, name)
	if err != nil {
		return nil, err
	}
	return file, nil
}
