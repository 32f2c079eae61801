package artifact_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ninferkit/format"
	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	"ninferkit/internal/artifact"
	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/artifact/diff"
	"ninferkit/internal/artifact/inspect"
	"ninferkit/internal/artifact/page"
	"ninferkit/internal/artifact/verify"
	"ninferkit/internal/ordered"
)

const smallConfig = `{"architectures": ["Qwen3_5ForCausalLM"], "model_type": "qwen3_5_text", "hidden_size": 64, "vocab_size": 128,
	"num_hidden_layers": %d, "layer_types": [%s], "max_position_embeddings": 512, "intermediate_size": 128, "rms_norm_eps": 1e-06,
	"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 32, "tie_word_embeddings": false,
	"rope_parameters": {"rope_theta": 10000, "partial_rotary_factor": 0.25, "mrope_section": [2, 1, 1]},
	"linear_num_key_heads": 1, "linear_key_head_dim": 32, "linear_num_value_heads": 2, "linear_value_head_dim": 32, "linear_conv_kernel_dim": 4}`

var smallResources = map[string]string{
	"tokenizer.json":        `{"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "c": 2, "d": 3}, "merges": []}, "added_tokens": []}`,
	"tokenizer_config.json": `{}`, "generation_config.json": `{}`, "chat_template.jinja": `{{ messages }}`,
}

// A draft is an artifact in memory, before it is laid out.
type draft struct {
	format.Directory
	contents map[string][]byte // by object; zeros if absent
}

// small returns a sound model of a few pairs of layers, in every format.
func small(pairs int) *draft {
	layers := strings.Join(slices.Repeat([]string{`"linear_attention", "full_attention"`}, pairs), ",")
	model := artifacttest.Must(arch.FromCheckpoint(fmt.Appendf(nil, smallConfig, 2*pairs, layers), []string{arch.ComponentText}))
	if err := model.AddProposal(2); err != nil {
		panic(err)
	}
	d, text := &draft{contents: map[string][]byte{}}, model.Components()[0]
	d.Provenance = []byte(`{"converter":"ninferkit"}`)
	d.Components = []format.Component{{Name: text.Name, Config: artifacttest.Must(ordered.Marshal(text.Config)), Proposal: &format.Proposal{Rows: 2}}}
	for _, role := range text.Resources {
		d.Components[0].Resources = append(d.Components[0].Resources, format.Resource{Role: role, Object: role})
		d.Objects, d.contents[role] = append(d.Objects, format.NewResource(role, int64(len(smallResources[role])))), []byte(smallResources[role])
	}
	d.addTensor("divisor", quant.FP32)
	d.contents["divisor"] = []byte{0, 0, 0x80, 0x3F}
	for i, p := range model.Parameters() {
		stored := p.Direct
		if artifact.IsMatrix(p) && p.Shape[0]%quant.TileRows == 0 && i%2 == 0 {
			stored = quant.NVFP4
		} else if artifact.IsMatrix(p) {
			stored = []quant.Format{quant.Q4, quant.Q5, quant.Q6, quant.Q8, quant.FP8}[i%5]
		}
		o := d.addTensor(fmt.Sprint("o", i), stored, p.Shape...)
		d.contents[o.ID] = legalWords(o)
		binding := format.Binding{Name: p.Name, Object: o.ID}
		if i%3 == 0 {
			binding = format.Binding{Name: p.Name, Parts: []format.Part{{Object: o.ID, End: o.Elements()}}}
		}
		d.Bindings = append(d.Bindings, binding)
		for _, input := range p.Inputs {
			use := format.Use{Parameter: p.Name, Input: input, Policy: format.A16Only}
			if stored == quant.NVFP4 {
				use.Policy, use.Auxiliaries = format.AllowA4, []format.Binding{{Name: artifact.InputDivisor, Object: "divisor"}}
			}
			d.Uses = append(d.Uses, use)
		}
	}
	return d
}

func (d *draft) addTensor(id string, f quant.Format, shape ...int64) format.Object {
	d.Objects = append(d.Objects, artifacttest.Must(format.NewTensor(id, f, shape)))
	return d.Objects[len(d.Objects)-1]
}

func legalWords(o format.Object) []byte {
	planes, data := artifacttest.Must(o.Format.Planes(o.Shape)), make([]byte, o.Bytes)
	if o.Format == quant.NVFP4 {
		return bytes.Repeat([]byte{0x31}, len(data))
	}
	values := make([]int32, o.Elements())
	for i := range values {
		values[i] = int32(i % 7)
	}
	m := artifacttest.Must(quant.View(o.Format, planes.Rows, planes.Cols, data))
	artifacttest.Must(m.Encode(artifacttest.Must(binary.Append(nil, binary.LittleEndian, values)), quant.DTypeI32))
	return data
}

// An image is the files of an artifact.
type image struct {
	id       format.ID
	text     string // the directory, without padding
	segments []format.Segment
	payload  []byte // zeros follow it, as far as the segments go
}

func (d *draft) image(maxFileBytes int64) image {
	layout := artifacttest.Must(format.Arrange(d.Directory, "m", maxFileBytes))
	m := image{text: string(bytes.TrimSpace(layout.Text)), segments: layout.Directory.Files}
	var digests []format.Digest
	for _, o := range layout.Directory.Objects {
		if data := d.contents[o.ID]; data != nil {
			m.payload = append(append(m.payload, make([]byte, o.Offset-int64(len(m.payload)))...), data...)
		}
		digests = append(digests, sha256.Sum256(d.contents[o.ID]))
	}
	m.id = layout.ID(digests)
	return m
}

// A blob is a front, then some payload, then zeros.
type blob struct {
	front, payload []byte
	size           int64
}

func (b blob) Size() int64 { return b.size }
func (blob) Close() error  { return nil }

func (b blob) ReadAt(p []byte, offset int64) (int, error) {
	n := copy(p, b.front[min(offset, int64(len(b.front))):])
	n += copy(p[n:], b.payload[min(max(offset-int64(len(b.front)), 0), int64(len(b.payload))):])
	clear(p[n:])
	return len(p), nil
}

func (m image) open() (*artifact.File, error) {
	blobs, payload := map[string]blob{}, m.payload
	for i, s := range m.segments {
		magic, number, text := "NINPRT\x00\x03", i, make([]byte, 4096-32)
		if i == 0 {
			text = []byte(m.text + strings.Repeat(" ", -(32+len(m.text))&4095))
			magic, number = "NINFER\x00\x03", len(text)
		}
		front := slices.Concat(binary.LittleEndian.AppendUint64([]byte(magic), uint64(number)), m.id[:], text)
		blobs[s.Path], payload = blob{front, payload, int64(len(front)) + s.PayloadBytes}, payload[min(s.PayloadBytes, int64(len(payload))):]
	}
	return artifact.New("m", blobs[""], func(name string) (artifact.Blob, error) {
		if part, ok := blobs[name]; ok {
			return part, nil
		}
		return nil, fs.ErrNotExist
	})
}

// examine runs inspect, report, verify and diff, and prints each result in each of its forms.
// The comparison is nil if diff gives an error.
func examine(t testing.TB, f, other *artifact.File) (*verify.Result, *diff.Result) {
	description := artifacttest.Must(inspect.DescribeFile(t.Context(), f, inspect.Options{Parameters: true}))
	checks := artifacttest.Must(verify.Run(t.Context(), f, verify.Options{Threads: 1}))
	artifacttest.Check(t, description.Write(io.Discard))
	artifacttest.Check(t, checks.Write(io.Discard))
	artifacttest.Check(t, artifacttest.Must(page.Describe(t.Context(), f, &page.Conversion{}, nil)).Write(io.Discard))
	verify.ProposalIDs(f)
	differences, err := diff.Compare(t.Context(), f, other, diff.Options{Threads: 1})
	if err == nil {
		artifacttest.Check(t, differences.Write(io.Discard, 0))
	}
	artifacttest.Must(json.Marshal([]any{description, checks, differences}))
	return checks, differences
}

// randomBytes returns up to that many bytes.
func randomBytes(random *rand.Rand, most int) []byte {
	data := make([]byte, random.IntN(most+1))
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return data
}
