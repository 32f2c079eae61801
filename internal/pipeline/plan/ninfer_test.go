package plan

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ninferkit/format"
	"ninferkit/internal/fixture"
)

// A view reduces a directory's text to what two planners must agree on.
// testdata/plans/digests.json holds the SHA-256 of each view of NInfer's text.
type view func(t *testing.T, text string) string

func withoutProvenance(_ *testing.T, text string) string {
	return regexp.MustCompile(`"provenance":.*,"files"`).ReplaceAllString(text, `"files"`)
}

// withoutFP8 reads FP8 as Q8, which packs alike but moves every later offset.
func withoutFP8(t *testing.T, text string) string {
	text = strings.NewReplacer("fp8_e4m3fn_row_bf16", "q8_g32_fp16", "row_scale_v1", "row_split_k128_v1").Replace(text)
	return regexp.MustCompile(`"(offset|bytes|payload_bytes)":\d+`).ReplaceAllString(withoutProvenance(t, text), "")
}

// withoutDrafter lists where each parameter lies, since a drafter renumbers the objects.
func withoutDrafter(t *testing.T, text string) string {
	var d format.Directory
	if err := d.UnmarshalJSON([]byte(text)); err != nil {
		t.Fatal(err)
	}
	var lines strings.Builder
	for _, b := range d.Bindings {
		if !strings.HasPrefix(b.Name, "dflash2/") {
			for _, place := range places(&d, b) {
				fmt.Fprintln(&lines, b.Name, place)
			}
		}
	}
	return lines.String()
}

func TestPlansEqualNInfers(t *testing.T) {
	var digests map[string]string
	if err := json.Unmarshal(read(t, fixture.Path(t, "plans", "digests.json")), &digests); err != nil {
		t.Fatal(err)
	}
	full := func(config, recipe, name string) job {
		return job{
			config: read(t, fixture.Path(t, "configs", config, "config.json")), components: "text,vision,mtp", proposal: 131072,
			recipe: recipe, name: name, resources: []int64{12_807_982, 16_718, 8_539, 202, 390, 385},
		}
	}
	edited := tiny(t, "qwen3_8_27b", string(read(t, fixture.Path(t, "plans", "edits.yaml"))))
	edited.components, edited.name = "text,mtp", "tiny-dense"
	tests := []struct {
		name   string
		job    job
		view   view
		theirs func(t *testing.T, name string) string
	}{
		{"qwen3_6_27b", full("qwen3.6-27b", "qwen3_6_27b", "qwen3.6-27b"), withoutProvenance, storedPlan},
		{"qwen3_6_27b_a8_mtp_q4q5", full("qwen3.6-27b", "qwen3_6_27b_a8_mtp_q4q5", "qwen3.6-27b"), withoutProvenance, storedPlan},
		{"qwen3_5_0_8b", full("qwen3.5-0.8b", "qwen3_6_27b", "qwen3.5-0.8b"), withoutProvenance, storedPlan},
		{"qwen3_8_27b", full("qwen3.6-27b", "qwen3_8_27b", "qwen3.8-27b"), withoutDrafter, storedPlan},
		{"dense-edits", edited, withoutFP8, artifactDirectory},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			layout, err := format.Arrange(tt.job.mustPlan(t).Directory, "m.ninfer", 0)
			if err != nil {
				t.Fatal(err)
			}
			ours := tt.view(t, string(bytes.TrimRight(layout.Text, " ")))
			if got := fmt.Sprintf("%x", sha256.Sum256([]byte(ours))); got != digests[tt.name] {
				t.Errorf("digest = %s, want %s", got, digests[tt.name])
			}
			t.Run("text", func(t *testing.T) {
				if diff := cmp.Diff(tt.view(t, tt.theirs(t, tt.name)), ours); diff != "" {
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

func artifactDirectory(t *testing.T, name string) string {
	data := read(t, fixture.Upstream(t, "upstream", name+".ninfer"))
	return string(bytes.TrimRight(data[32:32+binary.LittleEndian.Uint64(data[8:])], " "))
}
