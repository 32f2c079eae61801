package pipeline

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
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
	name, recipe, components string
	flags                    func(*testing.T, *Options)
	directory, payload       string
}{
	{"dense-a8", "qwen3_6_27b_a8_mtp_q4q5", "text,vision,mtp", withProposal,
		"66e184312290aa45fb910a1d7a85747c940e063ac79ea1b75c9ed63e30ab8161", "2dc4d2a4827c3e923bed45ad1835b307cb2d7b8e13744563af227929a101b92d"},
	{"dense-q8", "qwen3_8_27b", "text,mtp", withProposal,
		"d1a03852759c1163a25b3d6717cac4779552349140e9a85bc62a584fc8bdea36", "bac0b727b7b2e4613fe6bd84b9bd5ee094ce3797a150ad81939f614f60457664"},
	{"dense-sharded", "qwen3_6_27b", "text", func(_ *testing.T, o *Options) { o.Name, o.MaxFileBytes = "", 400000 },
		"86d052df1c7fdd94545d4b12b4f5853d01c441885837dc9b06ef0a696fa646c0", "99d3690f3a56b70726d13c2763269b98deb25a861ac5d80c48743a98f639745b"},
	{"moe", "qwen3_6_35b_a3b", "text,vision,mtp,dflash", func(t *testing.T, o *Options) {
		o.Name, o.Model = "tiny-moe", fixture.Path(t, "models", "tiny-moe")
		o.Sources["dflash"] = fixture.Path(t, "models", "tiny-moe-dflash")
	}, "6660a3864113d2732cb2f06febe2c7b7e2908f6b7ed92cb7d5a460b49dd67da0", "78366b1b59c606056f4a5f717b7d4e52f5f8abbc4a6d8904504898d80fb2eb97"},
	{"dense-from-reference", "qwen3_8_27b_a8_mtp_q4q5", "text,mtp", func(t *testing.T, o *Options) {
		o.Sources["reference"] = referenceArtifact(t, withProposal)
	}, "d9cc0a193f560dbfda6de390ffbda6214a2386f91228b707cedfba59921573b7", "2253331d8b80128b54a9d106e03826d8abec1e85b8d90de473a3b194a3830bec"},
	{"dense-nvfp4", "qwen3_6_27b_nvfp4", "text", func(t *testing.T, o *Options) {
		o.Sources["quantized"] = fixture.Path(t, "models", "tiny-dense-nvfp4")
	}, "ca3a26a557bac1dc227248e8146b7f5aa79e24ca628eeea13b85e338c7c9f259", "7f8367a4fb4d96a09e48b7e6b11a27c42e7df5c9bf13af1beff41000adfd9a3a"},
	{"dense-nvfp4-fp8", "qwen3_8_27b_nvfp4", "text,mtp,dflash2", func(t *testing.T, o *Options) {
		withProposal(t, o)
		o.Sources["quantized"] = fixture.Path(t, "models", "tiny-dense-nvfp4-fp8")
		o.Sources["dflash2"] = fixture.Path(t, "models", "tiny-dense-dflash2")
	}, "a48e1a679eadbf6adfa1be06bee66cab5d89ea21bf34cd79719cc067c2da8354", "71127f6fa6e9694f2779028448acf12eebedafb31a67d177e2b6a07ededd25ad"},
	{"dense-edits", "qwen3_8_27b", "text,mtp", func(t *testing.T, o *Options) {
		withProposal(t, o)
		o.Override = fixture.Path(t, "plans", "edits.yaml")
	}, "88ce78341db0c14b90bbd644afe6565db2c689f733e911d060094db63c96ec3b", "c04c6377f1fc95ccd4bd1902ac29fc4e60af9558b8cf65eaa57091fa26a854e1"},
}

func withProposal(t *testing.T, o *Options) {
	o.Proposal, o.ProposalRows, o.Ranking = true, 1024, fixture.Path(t, "tiny-dense.ranking.i64")
}

// referenceArtifact converts the tiny model's text and MTP head, and returns the path.
func referenceArtifact(t *testing.T, flags ...func(*testing.T, *Options)) string {
	options := tiny(t, "qwen3_8_27b", "text", "mtp")
	options.Out = filepath.Join(t.TempDir(), "dense-q8.ninfer")
	for _, flag := range flags {
		flag(t, &options)
	}
	convert(t, options)
	return options.Out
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
			options := tiny(t, tt.recipe, strings.Split(tt.components, ",")...)
			options.Name, options.Sources, options.Out = "tiny-dense", map[string]string{}, filepath.Join(t.TempDir(), tt.name+".ninfer")
			tt.flags(t, &options)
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
				if diff := cmp.Diff(sharedMembers(theirs), sharedMembers(options.Out)); diff != "" {
					t.Errorf("report (-NInfer +ours):\n%s", diff)
				}
			})
		})
	}
}

// sharedMembers returns what both converters' reports say of an artifact, with
// the folders left out of its paths.
func sharedMembers(artifact string) any {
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
	folders := regexp.MustCompile(`[^(]*[/\\](tiny-|dense-)`)
	for _, method := range report.Methods {
		for i, label := range method.Sources {
			method.Sources[i] = folders.ReplaceAllString(label, "$1")
		}
	}
	return report
}
