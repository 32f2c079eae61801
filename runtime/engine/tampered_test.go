package engine_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"ninferkit/format"
	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	at "ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/fixture/budget"
	"ninferkit/runtime/engine"
)

const (
	headerBytes   = 32
	directoryRoom = 256<<10 - headerBytes
)

// A specimen is an artifact with room for a longer directory, so that each tampering
// rewrites only that and a few words of the payload.
type specimen struct {
	file              *os.File
	original, payload []byte
	drafter           string // its block drafter
}

func newSpecimen(t testing.TB, model, recipe string) *specimen {
	path := convertWhole(t, model, recipe)
	data := at.Must(os.ReadFile(path))
	end := headerBytes + int(binary.LittleEndian.Uint64(data[8:]))
	s := &specimen{file: at.Must(os.Create(path)), original: data[headerBytes:end], payload: data[(end+4095)&^4095:], drafter: blockDrafters[model]}
	t.Cleanup(func() { s.file.Close() })
	binary.LittleEndian.PutUint64(data[8:], directoryRoom)
	at.Must(s.file.Write(slices.Concat(data[:headerBytes], make([]byte, directoryRoom), s.payload)))
	return s
}

// A tampering is a specimen's directory, and the words that were written over its payload.
type tampering struct {
	format.Directory
	words map[int64]uint32
}

// tamper returns the path of the edited artifact, which is good until the test ends.
func (s *specimen) tamper(t *testing.T, edit func(*tampering)) string {
	d := &tampering{words: map[int64]uint32{}}
	at.Check(t, d.UnmarshalJSON(s.original))
	edit(d)
	text := at.Must(d.MarshalJSON())
	if len(text) > directoryRoom {
		t.Skip("the directory has outgrown its room")
	}
	at.Must(s.file.WriteAt(append(text, bytes.Repeat([]byte(" "), directoryRoom-len(text))...), headerBytes))
	for offset, word := range d.words {
		at.Must(s.file.WriteAt(binary.LittleEndian.AppendUint32(nil, word), headerBytes+directoryRoom+offset))
		t.Cleanup(func() { at.Must(s.file.WriteAt(s.payload[offset:offset+4], headerBytes+directoryRoom+offset)) })
	}
	return s.file.Name()
}

func (d *tampering) binding(name string) *format.Binding {
	return &d.Bindings[slices.IndexFunc(d.Bindings, func(b format.Binding) bool { return b.Name == name })]
}

// object returns the one that holds the whole of a parameter.
func (d *tampering) object(parameter string) format.Object {
	return d.Objects[slices.IndexFunc(d.Objects, func(o format.Object) bool { return o.ID == d.binding(parameter).Object })]
}

// set changes a member of a component's config.
func (d *tampering) set(component, key string, value any) {
	c := &d.Components[slices.IndexFunc(d.Components, func(c format.Component) bool { return c.Name == component })]
	var config map[string]any
	_ = json.Unmarshal(c.Config, &config) // the converter wrote it
	config[key] = value
	c.Config = at.Must(json.Marshal(config))
}

// refit makes the bindings agree with edited configs, so that the new geometry runs.
// Each parameter of a new size is cut from the end of the largest BF16 tensor.
func (d *tampering) refit() {
	config, err := arch.FromArtifact(d.Components)
	if err != nil {
		return
	}
	var source format.Object
	shapes := map[string][]int64{}
	for _, object := range d.Objects {
		if shapes[object.ID] = object.Shape; object.Format == quant.BF16 && object.Bytes >= source.Bytes {
			source = object
		}
	}
	wanted := map[string][]int64{}
	for _, p := range config.Parameters() {
		wanted[p.Name] = p.Shape
	}
	for i, b := range d.Bindings {
		size := format.Object{Kind: format.KindTensor, Shape: wanted[b.Name]}.Elements()
		if b.Name != arch.ProposalTokenIDs && size <= source.Elements() && !slices.Equal(shapes[b.Object], wanted[b.Name]) {
			d.Bindings[i] = format.Binding{Name: b.Name, Parts: []format.Part{{Object: source.ID, Begin: source.Elements() - size, End: source.Elements()}}}
		}
	}
}

func small(opts engine.Options) engine.Options {
	opts.Device, opts.Threads, opts.MaxContext, opts.PrefillChunk, opts.VisionTokens = "cpu", 1, 64, 8, 4
	return opts
}

func TestTamperedArtifactIsRefusedInLittleMemory(t *testing.T) {
	if !budget.Capped(t, 192<<20) {
		return
	}
	const embedding = "text/token_embedding"
	repeat := func(d *tampering, name string, times int) {
		whole := d.object(embedding)
		*d.binding(name) = format.Binding{Name: name, Parts: slices.Repeat([]format.Part{{Object: whole.ID, End: whole.Elements()}}, times)}
	}
	tests := []struct {
		name string
		edit func(*tampering)
		want string
	}{
		{"a width that the weights lack", func(d *tampering) { d.set("text", "hidden_size", 1<<20) }, "the config gives it the shape"},
		{"endless layers", func(d *tampering) { d.set("text", "num_hidden_layers", 1<<40) }, "num_hidden_layers"},
		{"more layers than are bound", func(d *tampering) { d.set("vision", "depth", 1024) }, "vision/layers/2/"},
		{"more tokens than rows", func(d *tampering) { d.set("text", "vocab_size", 100) }, "100"},
		{"a norm bound to a matrix", func(d *tampering) { d.binding("text/final_norm").Object = d.object(embedding).ID }, "text/final_norm has 262144 values"},
		{"a vocabulary made of repeats", func(d *tampering) {
			d.set("text", "vocab_size", 2048<<10)
			repeat(d, embedding, 1<<10)
		}, "by repeating"},
		{"a table beyond any model's", func(d *tampering) {
			d.set("vision", "num_position_embeddings", 1<<20)
			d.Bindings = slices.DeleteFunc(d.Bindings, func(b format.Binding) bool { return b.Name == "vision/position_embedding" })
		}, "beyond any real model"},
		{"a proposal for no token", func(d *tampering) { d.words[d.object(arch.ProposalTokenIDs).Offset] = 2047 }, "is for token 2047"},
		{"a negative proposal", func(d *tampering) { d.words[d.object(arch.ProposalTokenIDs).Offset+4] = math.MaxUint32 }, "is for token -1"},
		{"one resource in many roles", func(d *tampering) {
			text := &d.Components[0]
			vocabulary := text.Resources[slices.IndexFunc(text.Resources, func(r format.Resource) bool { return r.Role == "tokenizer.json" })]
			text.Resources = nil
			for i := range 4000 {
				text.Resources = append(text.Resources, format.Resource{Role: fmt.Sprint(i), Object: vocabulary.Object})
			}
		}, "has no tokenizer.json"},
	}
	s := newSpecimen(t, dense, "bf16")
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			_, err := engine.Open(t.Context(), s.tamper(t, tt.edit), small(engine.Options{Drafter: "mtp", ProposalHead: true, Vision: true}))
			if err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v, want an error with %q", err, tt.want)
			}
		})
	}
}
