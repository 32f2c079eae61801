package checkpoint

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Load reads the shards' headers, and reports bad shards together. Call
// it once, with the names of all tensors that will be asked for; it returns
// those of which the checkpoint has no form: not plain, packed or unstacked.
//
// A tensor that is in no listed shard is looked for in the folder's other
// safetensors files, since a separately trained head is often shipped so.
//
// Of a remote checkpoint with an index, Load fetches only the shards that hold
// wanted tensors, and none of them if a tensor is missing.
func (c *Checkpoint) Load(ctx context.Context, wanted []string) (missing []string, err error) {
	files, err := c.FileNames()
	if err != nil {
		return nil, err
	}
	listed, err := c.listShards(ctx, files)
	if err != nil {
		return nil, err
	}
	deferred := c.remote != nil && c.index != nil
	promised := map[string]string{} // role to shard, on the index's word alone
	if deferred {
		for name, shard := range c.index {
			promised[Role(name)] = shard
		}
	} else if err := c.openShards(ctx, listed, nil); err != nil {
		return nil, err
	}
	if name, form := foreignTensor(c.TensorNames()); form != "" {
		return nil, fmt.Errorf("%s holds %s, as its tensor %q shows; %s, with nothing packed or left to merge", c.label, form, name, supplySafetensors)
	}
	if c.entry == "" && len(c.lacking(wanted, promised)) > 0 {
		unlisted := slices.DeleteFunc(safetensorsAmong(files), func(name string) bool { return slices.Contains(listed, name) })
		// These only fill gaps: a folder may hold a second copy of the model.
		known := c.families(promised)
		if err := c.openShards(ctx, unlisted, func(name string) bool { return known[family(name)] }); err != nil {
			return nil, err
		}
	}
	if missing = c.lacking(wanted, promised); !deferred || len(missing) > 0 {
		return missing, nil
	}
	err = c.openShards(ctx, shardsHolding(wanted, promised), nil)
	return c.lacking(wanted, nil), err
}

// families returns those that have a tensor that is loaded or promised.
func (c *Checkpoint) families(promised map[string]string) map[string]bool {
	present := map[string]bool{}
	for role := range c.tensors {
		present[family(role)] = true
	}
	for role := range promised {
		present[family(role)] = true
	}
	return present
}

func (c *Checkpoint) lacking(wanted []string, promised map[string]string) []string {
	present := c.families(promised)
	return slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return present[family(name)] })
}

func shardsHolding(wanted []string, promised map[string]string) []string {
	families, shards := map[string]bool{}, map[string]bool{}
	for _, name := range wanted {
		families[family(name)] = true
	}
	for role, shard := range promised {
		if families[family(role)] {
			shards[shard] = true
		}
	}
	return slices.Sorted(maps.Keys(shards))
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
		return !strings.HasSuffix(name, extension) || strings.HasPrefix(name, ".") || strings.HasPrefix(name, "adapter_model.")
	})
}

func (c *Checkpoint) readIndex(ctx context.Context, name string) ([]string, error) {
	text, err := c.readJSON(ctx, name, maxIndexBytes)
	if err != nil {
		return nil, err
	}
	if bytes.Count(text, []byte(",")) > maxTensors {
		return nil, fmt.Errorf("%s: %w", c.Path(name), errTooManyTensors)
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
	for tensor, shard := range index.WeightMap {
		index.WeightMap[tensor] = path.Clean(shard) // or one file could count as many
	}
	c.index = index.WeightMap
	shards := slices.Compact(slices.Sorted(maps.Values(c.index)))
	for _, shard := range shards {
		if !filepath.IsLocal(shard) || strings.Contains(shard, `\`) {
			return nil, fmt.Errorf("%s names the shard %.200q, which is not inside its folder", c.Path(name), shard)
		}
	}
	return shards, nil
}

// openShards adds the tensors of these files, less those that skip accepts.
func (c *Checkpoint) openShards(ctx context.Context, names []string, skip func(name string) bool) error {
	if len(names) > maxShards {
		return fmt.Errorf("%s has %d shards, and at most %d are read; save the model in larger ones", c.label, len(names), maxShards)
	}
	if err := c.fetch(ctx, names...); err != nil {
		return err
	}
	var all []*Tensor
	var errs []error
	for _, name := range names {
		tensors, err := c.openShard(name)
		if all = append(all, tensors...); err != nil {
			errs = append(errs, err)
		}
		if len(errs) == maxShardFaults {
			errs = append(errs, errors.New("any further shards were not checked"))
			break
		}
	}
	if skip != nil {
		all = slices.DeleteFunc(all, func(t *Tensor) bool { return skip(t.Name) })
	}
	for _, tensor := range all {
		c.tensors[Role(tensor.Name)] = append(c.tensors[Role(tensor.Name)], tensor)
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
	return c.headers.readShard(file, name, c.Path(name))
}
