package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// ErrNoTensor is wrapped by the error for a tensor that a checkpoint lacks.
var ErrNoTensor = errors.New("no such tensor")

// Load reads the shards' headers, and reports every bad shard together. Call
// it once, with the names of all tensors that will be asked for.
//
// Of a remote checkpoint with an index it fetches only the shards that hold
// those tensors. If some are in no listed shard it also looks in the folder's
// other safetensors files, since a separately trained head is often shipped so.
func (c *Checkpoint) Load(ctx context.Context, wanted []string) error {
	files, err := c.fileNames()
	if err != nil {
		return err
	}
	listed, err := c.listShards(ctx, files)
	if err != nil {
		return err
	}
	needed := listed
	if c.remote != nil && c.index != nil {
		needed = c.shardsHolding(wanted)
	}
	if err := c.openShards(ctx, needed, false); err != nil {
		return err
	}
	missing := func(name string) bool { return len(c.tensors[role(name)]) == 0 }
	if c.entry != "" || !slices.ContainsFunc(wanted, missing) {
		return nil
	}
	unlisted := slices.DeleteFunc(safetensorsAmong(files), func(name string) bool { return slices.Contains(listed, name) })
	return c.openShards(ctx, unlisted, true)
}

// listShards returns the files that make up the checkpoint.
func (c *Checkpoint) listShards(ctx context.Context, files []string) ([]string, error) {
	switch {
	case strings.HasSuffix(c.entry, extension):
		return []string{c.entry}, nil
	case c.entry != "":
		return c.readIndex(ctx, c.entry)
	case slices.Contains(files, IndexName):
		return c.readIndex(ctx, IndexName)
	case slices.Contains(files, singleName):
		return []string{singleName}, nil
	}
	if shards := safetensorsAmong(files); len(shards) > 0 {
		return shards, nil
	}
	if form := foreignForm(files); form != "" {
		return nil, fmt.Errorf("%s has no safetensors files: it holds %s", c.label, form)
	}
	return nil, fmt.Errorf("%s has no safetensors files; download the model's weights into it", c.label)
}

func safetensorsAmong(files []string) []string {
	return slices.DeleteFunc(slices.Clone(files), func(name string) bool {
		return !strings.HasSuffix(name, extension) || strings.HasPrefix(name, ".")
	})
}

func (c *Checkpoint) readIndex(ctx context.Context, name string) ([]string, error) {
	text, err := c.ReadFile(ctx, name)
	if err != nil {
		return nil, err
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(text, &index); err != nil {
		return nil, fmt.Errorf("%s is not a safetensors index: %w", c.Path(name), err)
	}
	if len(index.WeightMap) == 0 {
		return nil, fmt.Errorf("%s is not a safetensors index: it has no weight_map; give the model's folder", c.Path(name))
	}
	c.index = index.WeightMap
	shards := slices.Compact(slices.Sorted(maps.Values(c.index)))
	for _, shard := range shards {
		if !filepath.IsLocal(shard) || strings.Contains(shard, `\`) {
			return nil, fmt.Errorf("%s names the shard %q, which is not inside its folder", c.Path(name), shard)
		}
	}
	return shards, nil
}

func (c *Checkpoint) shardsHolding(wanted []string) []string {
	roles := make(map[string]bool, len(wanted))
	for _, name := range wanted {
		roles[role(name)] = true
	}
	shards := map[string]bool{}
	for name, shard := range c.index {
		if roles[role(name)] {
			shards[shard] = true
		}
	}
	return slices.Sorted(maps.Keys(shards))
}

// openShards adds the tensors of these files. Unlisted files only fill gaps: a
// folder may hold a second copy of the model under other file names.
func (c *Checkpoint) openShards(ctx context.Context, names []string, unlisted bool) error {
	if err := c.fetch(ctx, names...); err != nil {
		return err
	}
	known := maps.Clone(c.tensors)
	var errs []error
	for _, name := range names {
		tensors, err := c.openShard(name)
		errs = append(errs, err)
		for _, tensor := range tensors {
			if key := role(tensor.Name); !unlisted || len(known[key]) == 0 {
				c.tensors[key] = append(c.tensors[key], tensor)
			}
		}
	}
	return errors.Join(errs...)
}

func (c *Checkpoint) openShard(name string) ([]*Tensor, error) {
	file, err := c.store.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the shard %s is missing; download it", c.Path(name))
	}
	if err != nil {
		return nil, err
	}
	c.shards[name] = file
	return readShard(file, name, c.Path(name))
}

// role returns a tensor's name without the wrappers that tools put around a
// model when they save it, so that all spellings of one tensor compare equal.
func role(name string) string {
	for {
		head, rest, found := strings.Cut(name, ".")
		if !found || head != "model" && head != "language_model" {
			return name
		}
		name = rest
	}
}

// Tensor returns the tensor of that name, whichever "model." and
// "language_model." prefixes the checkpoint gives it.
func (c *Checkpoint) Tensor(name string) (*Tensor, error) {
	switch found := c.tensors[role(name)]; len(found) {
	case 0:
		return nil, fmt.Errorf("%s: %w %q", c.label, ErrNoTensor, name)
	case 1:
		return found[0], nil
	default:
		return nil, fmt.Errorf("%s: both %q in %s and %q in %s stand for one tensor; remove one",
			c.label, found[0].Name, found[0].File, found[1].Name, found[1].File)
	}
}

// TensorNames returns the names of all tensors, sorted, with those of shards
// that did not have to be fetched.
func (c *Checkpoint) TensorNames() []string {
	var names []string
	for _, tensors := range c.tensors {
		for _, tensor := range tensors {
			names = append(names, tensor.Name)
		}
	}
	for name, shard := range c.index {
		if c.shards[shard] == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Unindexed reports whether the checkpoint has an index that omits the tensor.
func (c *Checkpoint) Unindexed(t *Tensor) bool {
	return c.index != nil && c.index[t.Name] == ""
}
