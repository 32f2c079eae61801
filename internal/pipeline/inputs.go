package pipeline

import (
	"context"
	"encoding/binary"
	"path"
	"slices"

	"ninferkit/internal/checkpoint"
	"ninferkit/internal/checkpoint/hub"
	"ninferkit/internal/pipeline/lock"
	"ninferkit/recipes"
)

// What a lock calls the one file of a resource or a ranking, whose own name
// has no effect, and the ids that are all it reads of an artifact.
const contentKey, idsKey = "content", "token_ids"

func (s *source) inputName() string {
	if s.name == recipes.BaseSource {
		return modelInput
	}
	return sourceInput + s.name
}

func hubInput(snapshot *hub.Snapshot, files map[string]string) lock.Input {
	if snapshot == nil {
		return lock.Input{Files: files}
	}
	return lock.Input{Repository: snapshot.ID().Repo, Commit: snapshot.Commit, Files: files}
}

// describeInputs returns each input with the hashes that a lock or a pin asks
// for. Without either, no weight is hashed.
func (c *conversion) describeInputs(ctx context.Context) (map[string]lock.Input, error) {
	inputs := map[string]lock.Input{}
	for role, r := range c.resources {
		if r.origin != generatedOrigin {
			inputs[resourceInput+role] = hubInput(r.hub, map[string]string{contentKey: sum(r.read)})
		}
	}
	for _, s := range c.sources {
		var names []string
		if c.Lock != "" {
			names = s.filesRead()
		}
		hashes, err := c.hashFiles(ctx, s.hub, s.OpenFile, names)
		if err != nil {
			return nil, err
		}
		inputs[s.inputName()] = hubInput(s.hub, hashes)
	}
	if s := c.statistics; s != nil && c.Lock != "" {
		hash, err := c.hashLone(ctx, s.found)
		if err != nil {
			return nil, err
		}
		inputs[sourceInput+CalibrationSource] = hubInput(s.found.Hub, map[string]string{contentKey: hash})
	}
	switch r := c.ranking; {
	case r == nil:
	case r.ids != nil:
		ids, _ := binary.Append(nil, binary.LittleEndian, r.ids) // a slice of int32 cannot fail
		inputs[rankingInput] = hubInput(r.Hub, map[string]string{idsKey: sum(ids)})
	case c.Lock != "":
		hash, err := c.hashLone(ctx, r.File)
		if err != nil {
			return nil, err
		}
		inputs[rankingInput] = hubInput(r.Hub, map[string]string{contentKey: hash})
	}
	return inputs, nil
}

// filesRead lists an artifact's files, or a checkpoint's config and the shards
// that something was taken from. An index only says where to look.
func (s *source) filesRead() []string {
	if s.artifact != nil {
		names := []string{s.entry}
		for _, part := range s.artifact.Directory().Files[1:] {
			names = append(names, path.Join(path.Dir(s.entry), part.Path))
		}
		return names
	}
	names := []string{checkpoint.ConfigName}
	for name := range s.used {
		if tensor, err := s.Tensor(name); err == nil {
			names = append(names, tensor.File)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
