package plan

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ninferkit/format"
	"ninferkit/internal/fixture"
)

// testdata/plans/digests.json holds the SHA-256 of this much of NInfer's texts.
func withoutProvenance(text string) string {
	before, rest, _ := strings.Cut(text, `"provenance":`)
	return before + rest[strings.LastIndex(rest, `"files"`):]
}

func fullSize(t testing.TB, config, recipe, name string) job {
	return job{
		config: read(t, fixture.Path(t, "configs", config, "config.json")), components: "text,vision,mtp", proposal: 131072,
		recipe: recipe, name: name, resources: []int64{12_807_982, 16_718, 8_539, 202, 390, 385},
	}
}

func fullSizeMoE(t testing.TB) job {
	return fullSize(t, "qwen3.6-35b-a3b", "qwen3_6_35b_a3b", "qwen3.6-35b-a3b").with(t, "dflash", "configs", "qwen3.6-35b-a3b-dflash")
}

func BenchmarkPlanMoE(b *testing.B) {
	for b.Loop() {
		if _, err := format.Arrange(fullSizeMoE(b).mustPlan(b).Directory, "m.ninfer", 0); err != nil {
			b.Fatal(err)
		}
	}
}

func TestPlansEqualNInfers(t *testing.T) {
	var digests map[string]string
	if err := json.Unmarshal(read(t, fixture.Path(t, "plans", "digests.json")), &digests); err != nil {
		t.Fatal(err)
	}
	qwen38 := fullSize(t, "qwen3.6-27b", "qwen3_8_27b", "qwen3.8-27b").with(t, "dflash2", "configs", "qwen3.8-27b-dflash2")
	qwen38.resources = []int64{12_809_320, 17_928, 9_712, 202, 390, 385}
	tests := []struct {
		name string
		job  job
	}{
		{"qwen3_6_27b", fullSize(t, "qwen3.6-27b", "qwen3_6_27b", "qwen3.6-27b")},
		{"qwen3_6_27b_a8_mtp_q4q5", fullSize(t, "qwen3.6-27b", "qwen3_6_27b_a8_mtp_q4q5", "qwen3.6-27b")},
		{"qwen3_5_0_8b", fullSize(t, "qwen3.5-0.8b", "qwen3_6_27b", "qwen3.5-0.8b")},
		{"qwen3_8_27b", qwen38},
		{"qwen3_6_35b_a3b", fullSizeMoE(t)},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			layout, err := format.Arrange(tt.job.mustPlan(t).Directory, "m.ninfer", 0)
			if err != nil {
				t.Fatal(err)
			}
			ours := withoutProvenance(string(bytes.TrimRight(layout.Text, " ")))
			if got := fmt.Sprintf("%x", sha256.Sum256([]byte(ours))); got != digests[tt.name] {
				t.Errorf("digest = %s, want %s", got, digests[tt.name])
			}
			t.Run("text", func(t *testing.T) {
				if diff := cmp.Diff(withoutProvenance(storedPlan(t, tt.name)), ours); diff != "" {
					t.Errorf("directory (-NInfer +ours):\n%.4000s", diff)
				}
			})
		})
	}
}

func storedPlan(t *testing.T, name string) string {
	r, err := gzip.NewReader(bytes.NewReader(read(t, fixture.Upstream(t, "plans", name+".json.gz"))))
	if err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// The counts and sizes are those of the artifacts that NInfer has published.
func TestNVFP4PlansHaveThePublishedSizes(t *testing.T) {
	tests := []struct {
		job     job
		objects int
		tensors int64
	}{
		{fullSize(t, "qwen3.6-27b", "qwen3_6_27b_nvfp4", ""), 1545, 18_310_884_112},
		{fullSize(t, "qwen3.6-27b", "qwen3_8_27b_nvfp4", "").with(t, "dflash2", "configs", "qwen3.8-27b-dflash2"), 1246, 23_706_400_256},
	}
	for _, tt := range tests {
		objects := tt.job.mustPlan(t).Directory.Objects
		var tensors int64
		for _, o := range objects {
			if o.Kind == format.KindTensor {
				tensors += o.Bytes
			}
		}
		if len(objects) != tt.objects || tensors != tt.tensors {
			t.Errorf("%s: %d objects with %d bytes of tensors, want %d with %d", tt.job.recipe, len(objects), tensors, tt.objects, tt.tensors)
		}
	}
}
