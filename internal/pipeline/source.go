package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"ninferkit/format"
	"ninferkit/internal/checkpoint"
	"ninferkit/internal/checkpoint/hub"
	"ninferkit/internal/checkpoint/synth"
	"ninferkit/internal/suggest"
	"ninferkit/recipes"
)

// synthPrefix, before the path of a config.json, names a random checkpoint.
const synthPrefix = "synth:"

// A source is an open checkpoint with the name that recipes know it by.
type source struct {
	*checkpoint.Checkpoint
	name     string
	location string        // as the user gave it
	commit   string        // of a source on the Hub
	hub      *hub.Snapshot // likewise

	artifact *format.File // of a source that is one; its Checkpoint has no tensors
	entry    string       // the name of that artifact's first file

	used map[string]bool // tensors, by their names in the checkpoint
}

// openSource opens a path, a Hub id or a synthetic checkpoint. A path that
// exists wins over a Hub id of the same spelling.
func (c *conversion) openSource(ctx context.Context, name, location string) (*source, error) {
	s := &source{name: name, location: location, used: map[string]bool{}}
	var err error
	if config, ok := strings.CutPrefix(location, synthPrefix); ok {
		var store *synth.Checkpoint
		store, err = synth.Open(config, 0)
		s.Checkpoint = checkpoint.OpenStore(location, store)
	} else if isArtifact(location) && name != recipes.BaseSource {
		err = c.openArtifact(ctx, s)
	} else if s.Checkpoint, err = checkpoint.Open(location); errors.Is(err, fs.ErrNotExist) {
		err = c.openOnHub(ctx, s)
	}
	if err != nil {
		return nil, err
	}
	c.sources = append(c.sources, s)
	return s, nil
}

func (c *conversion) openOnHub(ctx context.Context, s *source) error {
	id, ok := hub.ParseID(s.location)
	if !ok {
		return fmt.Errorf("%s\nA checkpoint is a path, a Hub id ORG/NAME[@REVISION], or %sCONFIG", notLocal(s.location), synthPrefix)
	}
	snapshot, err := c.repositories.open(ctx, id)
	if err != nil {
		return notOnHub(s.location, err)
	}
	s.Checkpoint, s.commit, s.hub = checkpoint.OpenRemote(s.location, snapshot), snapshot.Commit, snapshot
	if c.dry {
		s.Checkpoint = checkpoint.OpenStore(s.location, &headerStore{ctx: ctx, snapshot: snapshot})
	}
	return nil
}

func notLocal(location string) string {
	return fmt.Sprintf("there is no file or folder %s%s", location, nearestPath(location))
}

func notOnHub(location string, err error) error {
	return fmt.Errorf("%s\nTried as a Hub id: %w", notLocal(location), err)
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

// unused returns the names of the tensors that nothing was taken from.
func (s *source) unused() []string {
	names := []string{}
	for _, name := range s.TensorNames() {
		if !s.used[name] {
			names = append(names, name)
		}
	}
	return names
}
