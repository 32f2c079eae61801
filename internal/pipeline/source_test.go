package pipeline

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/checkpoint/hub/hubtest"
	"ninferkit/internal/fixture"
)

const (
	hubCommit  = "0123456789abcdef0123456789abcdef01234567"
	firstShard = "model-00001-of-00002.safetensors"
	// headerBytes is far more than the tiny model's headers, and far less than a shard.
	headerBytes = 256 << 10
)

// serveTinyModel starts a mock Hub that has org/tiny.
func serveTinyModel(t *testing.T) *hubtest.Hub {
	hub := hubtest.Start(t)
	hub.Publish("org/tiny", hubCommit, fixture.Path(t, "models", "tiny-dense"))
	return hub
}

func TestConvertsFromTheHub(t *testing.T) {
	hub := serveTinyModel(t)
	want, _ := convert(t, tiny(t, "qwen3_6_27b"))
	options := tiny(t, "qwen3_6_27b")
	options.Model = "org/tiny"
	got, _ := convert(t, options)
	if needless := hub.Requested("org/tiny", roleImages); got.Files[0].SHA256 != want.Files[0].SHA256 || got.Sources[0].Commit != hubCommit || needless > 0 {
		t.Errorf("files %v and %v, commit %q, %d needless bytes", got.Files, want.Files, got.Sources[0].Commit, needless)
	}
}

func TestPlansFromTheHubWithoutItsWeights(t *testing.T) {
	hub := serveTinyModel(t)
	options := tiny(t, "qwen3_6_27b", "text", "vision", "mtp")
	_, file := convert(t, options)
	options.Model, options.Out = "org/tiny", ""
	preview := must(Plan(t.Context(), options))
	if read := hub.Requested("org/tiny", firstShard); !slices.Equal(preview.Layout.Text, file.Layout().Text) || read > headerBytes {
		t.Errorf("the plan is not the artifact's directory, or it took %d bytes of a shard", read)
	}
}

func TestDownloadsNoWeightsForADoomedConversion(t *testing.T) {
	for want, doom := range map[string]func(*Options){
		"absent.jinja": func(o *Options) { o.Resources = map[string]string{roleTemplate: "absent.jinja"} },
		"will not run": func(o *Options) { o.RequireEngine = "ninfer" },
		"is pinned to": func(o *Options) {
			o.Model, o.Recipe = "", writeTemp(t, "r.yaml", "{version: 1, rules: [], build: {model: {from: org/tiny, sha256: {"+firstShard+": "+sum(nil)+"}}}}")
		},
	} {
		hub := serveTinyModel(t)
		options := tiny(t, "qwen3_6_27b")
		options.Model = "org/tiny"
		doom(&options)
		_, err := Convert(t.Context(), options)
		wantError(t, err, want)
		if read, left := hub.Requested("org/tiny", firstShard), folderContents(filepath.Dir(options.Out)); read > headerBytes || len(left) > 0 {
			t.Errorf("%s: read %d bytes of a shard, and left %d files", want, read, len(left))
		}
	}
}

func TestWeightsAreTheValuesThatAConversionStores(t *testing.T) {
	options := tiny(t, "bf16", "text", "mtp")
	_, file := convert(t, options)
	options.Recipe = ""
	weights := must(OpenWeights(t.Context(), options, nil))
	defer weights.Close()
	for _, p := range weights.Model.Parameters() {
		want := must(file.Values(p.Name))[1:]
		got := make([]float32, len(want))
		if err := weights.ReadValues(p.Name, 1, got); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: error %v, or other values", p.Name, err)
		}
	}
}

func TestAMistypedPathIsNotJustAHubError(t *testing.T) {
	serveTinyModel(t)
	options := tiny(t, "bf16")
	t.Chdir(filepath.Dir(filepath.Dir(options.Model)))
	for typed, want := range map[string]string{
		"models/tiny-dnse":   "there is no file or folder models/tiny-dnse; did you mean models/tiny-dense?\nTried as a Hub id: ",
		"./models/tiny-dnse": "there is no file or folder ./models/tiny-dnse; did you mean ./models/tiny-dense?\nA checkpoint is",
	} {
		options.Model = typed
		if _, err := Convert(t.Context(), options); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("got %v\nwant %q", err, want)
		}
	}
}
