package pipeline

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ninferkit/format"
	"ninferkit/internal/checkpoint"
	"ninferkit/internal/checkpoint/hub"
	"ninferkit/internal/checkpoint/synth"
	"ninferkit/internal/pipeline/locate"
	"ninferkit/recipes"
)

// synthPrefix, before the path of a config.json, names a random checkpoint.
const synthPrefix = "synth:"

// A source is an open checkpoint with the name that recipes know it by.
type source struct {
	*checkpoint.Checkpoint
	name     string
	location string        // as the user gave it
	hub      *hub.Snapshot // nil for a local source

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
		if s.hub, err = c.finder.Repository(ctx, location); err == nil {
			s.Checkpoint = locate.Checkpoint(ctx, location, s.hub, c.dry)
		}
	}
	if err != nil {
		return nil, err
	}
	c.sources = append(c.sources, s)
	return s, nil
}

const artifactExtension = ".ninfer"

func isArtifact(location string) bool {
	if info, err := os.Stat(location); err == nil && info.IsDir() {
		return false
	}
	return strings.HasSuffix(location, artifactExtension) || strings.Contains(location, artifactExtension+"@")
}

// openArtifact opens a source that is an artifact, on disk or on the Hub.
func (c *conversion) openArtifact(ctx context.Context, s *source) error {
	found := locate.File{Name: filepath.Base(s.location)}
	_, err := os.Stat(s.location)
	if err == nil {
		s.Checkpoint, err = checkpoint.Open(filepath.Dir(s.location))
	} else if found, err = c.finder.OnHub(ctx, s.location, err); err == nil {
		s.Checkpoint = locate.Checkpoint(ctx, found.Hub.ID().String(), found.Hub, c.dry)
	}
	if err != nil {
		return err
	}
	s.hub, s.entry = found.Hub, found.Name
	if s.artifact, err = s.OpenArtifact(ctx, s.entry); err != nil {
		return errors.Join(err, s.Close())
	}
	return nil
}

// sourceNamed returns a source, which it opens on first use.
func (c *conversion) sourceNamed(ctx context.Context, name string) (*source, error) {
	if s := c.opened(name); s != nil {
		return s, nil
	}
	return c.openSource(ctx, name, c.Sources[name])
}

func (c *conversion) opened(name string) *source {
	if i := slices.IndexFunc(c.sources, func(s *source) bool { return s.name == name }); i >= 0 {
		return c.sources[i]
	}
	return nil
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

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}
