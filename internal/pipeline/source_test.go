package pipeline

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"ninferkit/internal/fixture"
)

const hubCommit = "0123456789abcdef0123456789abcdef01234567"

// serveTinyModel points the Hub client at a mock that has org/tiny, and
// returns the set of files downloaded from it.
func serveTinyModel(t *testing.T) map[string]bool {
	files, downloaded := folderContents(fixture.Path(t, "models", "tiny-dense")), map[string]bool{}
	var mu sync.Mutex
	routes := http.NewServeMux()
	routes.HandleFunc("/api/models/org/tiny/revision/main", func(w http.ResponseWriter, _ *http.Request) {
		names := strings.Join(slices.Sorted(maps.Keys(files)), `"},{"rfilename":"`)
		fmt.Fprintf(w, `{"sha":%q,"siblings":[{"rfilename":"%s"}]}`, hubCommit, names)
	})
	routes.HandleFunc("/org/tiny/resolve/"+hubCommit+"/", func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		name := path.Base(r.URL.Path)
		downloaded[name] = true
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(files[name]))))
		w.Header().Set("Content-Length", fmt.Sprint(len(files[name])))
		fmt.Fprint(w, files[name])
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	for name, value := range map[string]string{"HF_ENDPOINT": server.URL, "HF_HUB_CACHE": t.TempDir(), "HF_TOKEN": "test", "HF_HUB_OFFLINE": ""} {
		t.Setenv(name, value)
	}
	return downloaded
}

func TestConvertsFromTheHub(t *testing.T) {
	downloaded := serveTinyModel(t)
	want, _ := convert(t, tiny(t, "qwen3_6_27b"))
	options := tiny(t, "qwen3_6_27b")
	options.Model = "org/tiny"
	got, _ := convert(t, options)
	if got.Files[0].SHA256 != want.Files[0].SHA256 || got.Sources[0].Commit != hubCommit || downloaded[roleImages] {
		t.Errorf("files %v and %v, commit %q, downloaded %v", got.Files, want.Files, got.Sources[0].Commit, downloaded)
	}
}

func TestDownloadsNoWeightsForADoomedConversion(t *testing.T) {
	downloaded := serveTinyModel(t)
	options := tiny(t, "qwen3_6_27b")
	options.Model, options.Resources = "org/tiny", map[string]string{roleTemplate: "absent.jinja"}
	if _, err := Convert(t.Context(), options); err == nil || downloaded["model-00001-of-00002.safetensors"] {
		t.Errorf("error %v, downloaded %v", err, downloaded)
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
