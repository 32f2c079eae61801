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
	return new(loneFile).find(ctx, newRepositories(Options{Note: note}.withDefaults()), location)
}

// A loneFile is an input that is one file, on the disk or on the Hub.
type loneFile struct {
	hub  *hub.Snapshot // nil for a local file
	name string        // a path, or a name in the snapshot
}

// find works out which of the two a location is, and opens it.
func (l *loneFile) find(ctx context.Context, r *repositories, location string) (checkpoint.File, error) {
	l.name = location
	file, err := l.open(ctx, l.name)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if l.hub, l.name, err = r.findFile(ctx, location, err); err != nil {
		return nil, err
	}
	return l.open(ctx, l.name)
}

// open opens the file, or one beside it, by a name like its own.
func (l *loneFile) open(ctx context.Context, name string) (checkpoint.File, error) {
	if l.hub == nil {
		return checkpoint.OpenFile(name)
	}
	return openWithoutDownload(ctx, l.hub, name)
}

// repositories opens each Hub id once, so that it means one commit throughout.
type repositories struct {
	note      func(string)
	progress  func(stage string, done, total int64)
	verifyAll bool
	opened    map[hub.ID]*hub.Snapshot
}

func newRepositories(o Options) *repositories {
	return &repositories{note: o.Note, progress: o.Progress, opened: map[hub.ID]*hub.Snapshot{}}
}

// findFile takes a location for a file on the Hub, once notLocal has shown that
// it is no path.
func (r *repositories) findFile(ctx context.Context, location string, notLocal error) (*hub.Snapshot, string, error) {
	notLocal = fmt.Errorf("%w%s", notLocal, nearestPath(location))
	id, name, ok := hub.ParseFile(location)
	if !ok {
		return nil, "", notLocal
	}
	snapshot, err := r.open(ctx, id)
	if err != nil {
		return nil, "", fmt.Errorf("%w\nTried as a file on the Hub: %w", notLocal, err)
	}
	return snapshot, name, nil
}

func (r *repositories) open(ctx context.Context, id hub.ID) (*hub.Snapshot, error) {
	if snapshot := r.opened[id]; snapshot != nil {
		return snapshot, nil
	}
	client, err := hub.FromEnvironment()
	if err != nil {
		return nil, err
	}
	client.Note, client.VerifyAll = r.note, r.verifyAll
	client.Progress = func(done, total int64) { r.progress("downloading", done, total) }
	snapshot, err := client.Open(ctx, id)
	if err != nil {
		return nil, err
	}
	r.note(fmt.Sprintf("using %s from the Hub, at commit %.12s", id.Repo, snapshot.Commit))
	r.opened[id] = snapshot
	return snapshot, nil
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

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}
