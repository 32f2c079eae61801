// Package synth makes seeded random checkpoints of any geometry, for benchmarks
// and tests.
//
// A [Checkpoint] is a folder that exists only as a function: any byte of any of
// its files is computed on demand. Converting from it directly and converting
// the copy that [Checkpoint.Write] stores therefore give the same artifact.
//
// The weights are scaled so that a forward pass of any depth stays finite and
// depends on its input. What the model says is noise.
package synth

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"ninferkit/internal/arch"
	"ninferkit/internal/checkpoint"
)

// A Checkpoint is a random checkpoint. It implements [checkpoint.Store].
type Checkpoint struct {
	files map[string]checkpoint.File
}

// hints are the parts of a config that an [arch.Model] does not keep.
type hints struct {
	Text      *hints          `json:"text_config"`
	Vision    json.RawMessage `json:"vision_config"`
	MTPLayers int             `json:"mtp_num_hidden_layers"`
	EndOfText any             `json:"eos_token_id"`
}

func (h *hints) text() *hints {
	if h.Text != nil {
		return h.Text
	}
	return h
}

func (h *hints) components() []string {
	components := []string{arch.ComponentText}
	if bytes.HasPrefix(h.Vision, []byte("{")) {
		components = append(components, arch.ComponentVision)
	}
	if h.text().MTPLayers > 0 {
		components = append(components, arch.ComponentMTP)
	}
	return components
}

// Open returns the checkpoint for a seed and the config.json at path, or in the
// folder at path. It has every component that the config describes, all in BF16.
// The config may be a drafter's.
func Open(path string, seed uint64) (*Checkpoint, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, checkpoint.ConfigName)
	}
	config, err := checkpoint.ReadJSON(path)
	if err != nil {
		return nil, err
	}
	c, err := fromConfig(config, seed)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// contents returns a model's parameters, its geometry and its text files.
func contents(config []byte) ([]arch.Parameter, arch.Text, map[string][]byte, error) {
	var h hints
	if err := json.Unmarshal(config, &h); err != nil {
		return nil, arch.Text{}, nil, fmt.Errorf("not a model's config.json: %w", err)
	}
	if parameters, text, err := arch.DrafterAlone(config); !errors.Is(err, arch.ErrNoDrafter) {
		return parameters, text, map[string][]byte{}, err
	}
	model, err := arch.FromCheckpoint(config, h.components())
	if err != nil {
		return nil, arch.Text{}, nil, err
	}
	texts, err := resources(model, h.text().EndOfText)
	return model.Parameters(), model.Text, texts, err
}

func fromConfig(config []byte, seed uint64) (*Checkpoint, error) {
	parameters, text, texts, err := contents(config)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{files: map[string]checkpoint.File{}}
	index := map[string]string{}
	shards := packShards(randomTensors(parameters, text, seed))
	for i, tensors := range shards {
		name := fmt.Sprintf("model-%05d-of-%05d.safetensors", i+1, len(shards))
		c.files[name] = newShard(tensors)
		for _, tensor := range tensors {
			index[tensor.Name] = name
		}
	}
	texts[checkpoint.ConfigName] = config
	texts[checkpoint.IndexName] = indented(object{"metadata": object{"total_size": c.Size()}, "weight_map": index})
	for name, text := range texts {
		c.files[name] = textFile{bytes.NewReader(text)}
	}
	return c, nil
}

// Names lists the checkpoint's files.
func (c *Checkpoint) Names() ([]string, error) {
	return slices.Sorted(maps.Keys(c.files)), nil
}

// Open opens one of the checkpoint's files.
func (c *Checkpoint) Open(name string) (checkpoint.File, error) {
	if file, ok := c.files[name]; ok {
		return file, nil
	}
	return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}

// Size returns the bytes of all files together.
func (c *Checkpoint) Size() int64 {
	var size int64
	for _, file := range c.files {
		size += file.Size()
	}
	return size
}

type textFile struct{ *bytes.Reader }

func (textFile) Close() error { return nil }

type object = map[string]any

// indented returns the JSON of a value built in this package, which cannot fail.
func indented(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return text.Bytes()
}
