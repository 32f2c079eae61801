package inspect

import (
	"bytes"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"ninferkit/format"
	"ninferkit/internal/artifact"
	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/artifact/compat"
	"ninferkit/internal/pipeline"
)

func describe(layout *format.Layout, options Options) *Description {
	return Describe("m", layout, compat.Check(&layout.Directory, nil), options)
}

func part(m *Memory, component, name string) (bytes int64) {
	for _, p := range m.Parts {
		if p.Component == component && p.Part == name {
			bytes += p.Bytes
		}
	}
	return bytes
}

func TestSizesAddUpToThePublishedOnes(t *testing.T) {
	d := describe(artifacttest.Dense.Plan(t), Options{})
	var tensors int64
	var objects int
	var components []string
	for _, s := range d.Sizes {
		if objects, components = objects+s.Objects, append(components, s.Component); s.Format != resourceFormat {
			tensors += s.Bytes
		}
	}
	if tensors != 17_482_342_304 || objects != 1124 || !slices.Equal(slices.Compact(components), []string{"text", "vision", "mtp", "proposal"}) {
		t.Errorf("%d bytes of tensors in %d objects, components %v", tensors, objects, components)
	}
}

func TestMemory(t *testing.T) {
	layout := artifacttest.Dense.Plan(t)
	// The 27B has 16 attention layers of 4 KV heads, and 48 linear layers.
	const state = 48 * (48*128*128 + 3*10240) * 4
	tests := []struct {
		name          string
		serving       Serving
		cache, states int64
	}{
		{"defaults", Serving{}, 8192 * 64 * 1024, 5 * state},
		{"whole pages of 4-bit keys", Serving{MaxContext: 100_000, KVType: "rk4v4-e8", MaxConcurrency: 3}, 100_032 * 64 * 272, 9 * state},
		{"a pool larger than one context", Serving{MaxContext: 64, KVCapacity: 262_144, KVType: "int8"}, 262_144 * 64 * 528, 5 * state},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			m := describe(layout, Options{Serving: tt.serving}).Memory
			if part(m, "text", "KV cache") != tt.cache || part(m, "mtp", "KV cache") != tt.cache/16 || part(m, "text", "recurrent state") != tt.states {
				t.Errorf("want a cache of %d and states of %d in %+v", tt.cache, tt.states, m.Parts)
			}
			var all int64
			for _, p := range m.Parts {
				all += p.Bytes
			}
			if m.AllBytes != all || m.TextBytes >= all-part(m, "vision", "weights") {
				t.Errorf("totals %d and %d, but the parts add up to %d", m.TextBytes, m.AllBytes, all)
			}
		})
	}
}

func TestOnlyOneDrafterCounts(t *testing.T) {
	build := artifacttest.Build{Config: "qwen3.6-27b", Components: "text,mtp,dflash2", Recipe: "qwen3_8_27b"}
	m := describe(build.Plan(t), Options{}).Memory
	const window = 2048 * 5 * 8 * 512 // five sliding layers of 8 heads of 128
	if want := m.TextBytes + part(m, "proposal", "weights") + part(m, "dflash2", "weights") + window; m.AllBytes != want {
		t.Errorf("all at once: %d, want %d from %+v", m.AllBytes, want, m.Parts)
	}
}

// A countedBlob counts the bytes that are read.
type countedBlob struct {
	*bytes.Reader
	io.Closer
	read *atomic.Int64
}

func (b countedBlob) ReadAt(p []byte, offset int64) (int, error) {
	b.read.Add(int64(len(p)))
	return b.Reader.ReadAt(p, offset)
}

func TestAFileIsDescribedAsItsPlanWas(t *testing.T) {
	options := artifacttest.Tiny(t, "", `{match: text/output_head, auxiliaries: {activation_input_divisor: 2}}`)
	preview := artifacttest.Must(pipeline.Plan(t.Context(), options))
	data := artifacttest.Must(os.ReadFile(artifacttest.Convert(t, options)))
	blob := countedBlob{bytes.NewReader(data), io.NopCloser(nil), new(atomic.Int64)}
	got := artifacttest.Must(DescribeFile(t.Context(), artifacttest.Must(artifact.New("m", blob, nil)), Options{Parameters: true}))

	want := Describe("m", preview.Layout, preview.Verdict, Options{Parameters: true})
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Description{}), cmpopts.IgnoreFields(Description{}, "ArtifactID")); diff != "" {
		t.Errorf("-plan +file:\n%s", diff)
	}
	if front := int64(32 + len(preview.Layout.Text)); got.Bytes != int64(len(data)) || blob.read.Load() != front+2*4 {
		t.Errorf("size %d of %d; read %d bytes, want the directory's %d and two divisors", got.Bytes, len(data), blob.read.Load(), front)
	}
	var text strings.Builder
	artifacttest.Check(t, got.Write(&text))
	if line := "text/layers/3/attention/key 512x128 q4_g64_fp16 34.0 KiB A16Only"; !strings.Contains(strings.Join(strings.Fields(text.String()), " "), line) {
		t.Errorf("want %q in:\n%s", line, &text)
	}
}

func TestAnUnknownArchitectureIsStillDescribed(t *testing.T) {
	layout := artifacttest.Dense.Plan(t)
	layout.Directory.Components[0].Config = []byte(`{"architectures":["Other"]}`)
	d := describe(layout, Options{Parameters: true})
	artifacttest.Check(t, d.Write(io.Discard))
	if d.Memory != nil || len(d.Sizes) == 0 || !slices.Equal(d.Parameters[0].Shape, []int64{248320 * 5120}) {
		t.Errorf("memory %v, sizes %v, first parameter %v", d.Memory, d.Sizes, d.Parameters[0])
	}
}
