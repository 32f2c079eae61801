package pipeline

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ninferkit/internal/fixture"
	"ninferkit/internal/ordered"
)

// upstreamCases are artifacts that NInfer's converter made of the tiny model.
// The digests are the SHA-256 of its directory, as compact JSON without the
// provenance, and of its payload.
var upstreamCases = []struct {
	name, recipe       string
	components         []string
	split              bool // and with no name or proposal head
	directory, payload string
}{
	{"dense-a8", "qwen3_6_27b_a8_mtp_q4q5", []string{"text", "vision", "mtp"}, false,
		"66e184312290aa45fb910a1d7a85747c940e063ac79ea1b75c9ed63e30ab8161", "2dc4d2a4827c3e923bed45ad1835b307cb2d7b8e13744563af227929a101b92d"},
	{"dense-q8", "qwen3_8_27b", []string{"text", "mtp"}, false,
		"d1a03852759c1163a25b3d6717cac4779552349140e9a85bc62a584fc8bdea36", "bac0b727b7b2e4613fe6bd84b9bd5ee094ce3797a150ad81939f614f60457664"},
	{"dense-sharded", "qwen3_6_27b", []string{"text"}, true,
		"86d052df1c7fdd94545d4b12b4f5853d01c441885837dc9b06ef0a696fa646c0", "99d3690f3a56b70726d13c2763269b98deb25a861ac5d80c48743a98f639745b"},
}

// dissect reads an artifact by its framing alone, without package format.
func dissect(path string) (directory, payload []byte) {
	entry := must(os.ReadFile(path))
	end := 32 + binary.LittleEndian.Uint64(entry[8:])
	members := must(ordered.Parse(entry[32:end])).(ordered.Object)
	members = slices.DeleteFunc(members, func(m ordered.Member) bool { return m.Key == "provenance" })
	payload = entry[end:]
	for _, part := range must(filepath.Glob(path + ".part-*")) {
		payload = append(payload, must(os.ReadFile(part))[4096:]...)
	}
	return must(ordered.Marshal(members)), payload
}

func TestMatchesNInfer(t *testing.T) {
	for _, tt := range upstreamCases {
		t.Run(tt.name, func(t *testing.T) {
			options := tiny(t, tt.recipe, tt.components...)
			options.Out = filepath.Join(t.TempDir(), tt.name+".ninfer")
			if tt.split {
				options.MaxFileBytes = 400000
			} else {
				options.Name, options.Proposal, options.ProposalRows = "tiny-dense", true, 1024
				options.Ranking = fixture.Path(t, "tiny-dense.ranking.i64")
			}
			convert(t, options)
			directory, payload := dissect(options.Out)
			if got := fmt.Sprintf("%x", sha256.Sum256(directory)); got != tt.directory {
				t.Errorf("the directory's digest is %s, want %s", got, tt.directory)
			}
			if got := fmt.Sprintf("%x", sha256.Sum256(payload)); got != tt.payload {
				t.Errorf("the payload's digest is %s, want %s", got, tt.payload)
			}
			t.Run("files", func(t *testing.T) {
				theirs := fixture.Upstream(t, "upstream", tt.name+".ninfer")
				wantDirectory, wantPayload := dissect(theirs)
				if diff := cmp.Diff(string(wantDirectory), string(directory)); diff != "" {
					t.Errorf("directory (-NInfer +ours):\n%s", diff)
				}
				if !bytes.Equal(payload, wantPayload) {
					t.Error("the payloads differ")
				}
				paths := []string{options.Model, "models/tiny-dense", fixture.Path(t, "tiny-dense.ranking.i64"), "upstream/tiny-dense.ranking.i64"}
				if diff := cmp.Diff(sharedMembers(theirs), sharedMembers(options.Out, paths...)); diff != "" {
					t.Errorf("report (-NInfer +ours):\n%s", diff)
				}
			})
		})
	}
}

// sharedMembers returns what both converters' reports say of an artifact, with
// each pair of paths replaced.
func sharedMembers(artifact string, paths ...string) any {
	var report struct {
		Components, Name, Parameters, Uses, Objects, Formats any
		Payload                                              int64 `json:"payload_bytes"`
		Methods                                              []struct {
			Object, Parameters, Method, Format, Layout, Shape any
			Sources                                           []string
		}
	}
	if err := json.Unmarshal(must(os.ReadFile(artifact+ReportSuffix)), &report); err != nil {
		panic(err)
	}
	replacer := strings.NewReplacer(paths...)
	for _, method := range report.Methods {
		for i, label := range method.Sources {
			method.Sources[i] = replacer.Replace(label)
		}
	}
	return report
}
