package hub

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	commit     = "0123456789abcdef0123456789abcdef01234567"
	config     = "hello\n"
	configHash = "ce013625030ba8dba906f756967f9e9ca394464a" // echo hello | git hash-object --stdin
)

var (
	weights     = strings.Repeat("0123456789", 1000)
	weightsHash = fmt.Sprintf("%x", sha256.Sum256([]byte(weights)))
	model       = ID{"org/name", "main"}
)

// mockHub is a hub with one repository, whose large file lies on a second host.
type mockHub struct {
	*httptest.Server
	client *Client

	mu     sync.Mutex
	faults []http.HandlerFunc // these answer the first requests for the large file
	ranges []string           // of each such request
}

func newMockHub(t *testing.T, faults ...http.HandlerFunc) *mockHub {
	hub := &mockHub{faults: faults}
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token reached another host")
		}
		hub.nextAnswer(r)(w, r)
	}))
	t.Cleanup(storage.Close)
	routes := http.NewServeMux()
	routes.HandleFunc("/api/models/org/name/revision/main", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"sha":%q,"siblings":[{"rfilename":"config.json"},{"rfilename":"model.safetensors"},{"rfilename":"evil"},{"rfilename":"../up"},{"rfilename":"onnx/x"}]}`, commit)
	})
	routes.HandleFunc("/api/models/org/name/revision/", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Error-Code", "RevisionNotFound")
		w.WriteHeader(http.StatusNotFound)
	})
	files := "/org/name/resolve/" + commit
	routes.Handle(files+"/config.json", http.RedirectHandler("/cached/config.json", http.StatusTemporaryRedirect))
	routes.HandleFunc("/cached/config.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("ETag", `W/"`+configHash+`"`)
		fmt.Fprint(w, config)
	})
	routes.HandleFunc(files+"/model.safetensors", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Linked-Etag", `"`+weightsHash+`"`)
		w.Header().Set("X-Linked-Size", fmt.Sprint(len(weights)))
		http.Redirect(w, r, storage.URL+"/blob", http.StatusFound)
	})
	routes.HandleFunc(files+"/evil", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("ETag", `"../../escape"`)
		fmt.Fprint(w, "x")
	})
	hub.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer secret" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(hub.Close)
	hub.client = &Client{endpoint: hub.URL, token: "secret", cache: t.TempDir(), stall: time.Minute, backoff: time.Millisecond}
	return hub
}

func (h *mockHub) nextAnswer(r *http.Request) http.HandlerFunc {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ranges = append(h.ranges, r.Header.Get("Range"))
	if n := len(h.ranges); n <= len(h.faults) {
		return h.faults[n-1]
	}
	return func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(weights))
	}
}

func (h *mockHub) fetch(ctx context.Context, names ...string) error {
	snapshot, err := h.client.Open(ctx, model)
	if err != nil {
		return err
	}
	return snapshot.Fetch(ctx, names...)
}

func (h *mockHub) path(name string) string {
	return filepath.Join(h.client.cache, "models--org--name", name)
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want || err != nil {
		t.Errorf("%s: %d bytes, %v; want the %d given", path, len(got), err, len(want))
	}
}

func TestFillsTheStandardCache(t *testing.T) {
	hub := newMockHub(t)
	for range 2 {
		if err := hub.fetch(t.Context(), "config.json", "model.safetensors", "absent.json", "../up"); err != nil {
			t.Fatal(err)
		}
	}
	wantFile(t, hub.path("refs/main"), commit)
	wantFile(t, hub.path("blobs/"+configHash), config)
	wantFile(t, hub.path("blobs/"+weightsHash), weights)
	wantFile(t, hub.path("snapshots/"+commit+"/config.json"), config)
	if target, err := os.Readlink(hub.path("snapshots/" + commit + "/config.json")); err == nil && filepath.ToSlash(target) != "../../blobs/"+configHash {
		t.Errorf("the link points to %s", target)
	}
	if len(hub.ranges) != 1 {
		t.Errorf("%d downloads, want one", len(hub.ranges))
	}
}

func sends(content string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(max(len(content), len(weights))))
		fmt.Fprint(w, content)
	}
}

func stalls(w http.ResponseWriter, r *http.Request) {
	sends(weights[:3000])(w, r)
	w.(http.Flusher).Flush()
	<-r.Context().Done()
}

func busy(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }

func limited(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) }

func TestDownloadMeetsFaults(t *testing.T) {
	type faults = []http.HandlerFunc
	corrupt := sends("x" + weights[1:])
	tests := []struct {
		name    string
		faults  faults
		ranges  []string
		failure string
	}{
		{"resumes after a cut", faults{sends(weights[:4000])}, []string{"", "bytes=4000-"}, ""},
		{"resumes after a stall", faults{stalls}, []string{"", "bytes=3000-"}, ""},
		{"starts over if the range is ignored", faults{sends(weights[:4000]), sends(weights)}, []string{"", "bytes=4000-"}, ""},
		{"stops at the stated size", faults{sends(weights + "more")}, []string{""}, ""},
		{"outlasts a busy server", faults{busy, busy}, []string{"", "", ""}, ""},
		{"outlasts a rate limit between cuts", faults{limited, sends(weights[:4000]), limited}, []string{"", "", "bytes=4000-", "bytes=4000-"}, ""},
		{"follows a further redirect", faults{http.RedirectHandler("/moved", http.StatusFound).ServeHTTP}, []string{"", ""}, ""},
		{"fetches a corrupt file again", faults{corrupt}, []string{"", ""}, ""},
		{"refuses a file that stays corrupt", faults{corrupt, corrupt}, []string{"", ""}, "should be " + weightsHash},
		{"gives up in the end", slices.Repeat(faults{busy}, 5), make([]string, 5), "503 Service Unavailable; gave up after 5 attempts"},
		{"does not repeat a refusal", faults{http.NotFound}, []string{""}, "404"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			hub := newMockHub(t, tt.faults...)
			if strings.Contains(tt.name, "stall") {
				hub.client.stall = 500 * time.Millisecond
			}
			var progress int64
			hub.client.Progress = func(done, _ int64) { progress = done }
			err := hub.fetch(t.Context(), "model.safetensors")
			if !slices.Equal(hub.ranges, tt.ranges) {
				t.Errorf("asked for %q, want %q", hub.ranges, tt.ranges)
			}
			if tt.failure == "" {
				wantFile(t, hub.path("snapshots/"+commit+"/model.safetensors"), weights)
				if err != nil || progress != int64(len(weights)) {
					t.Errorf("error %v, progress %d", err, progress)
				}
			} else if _, absent := os.Stat(hub.path("blobs/" + weightsHash)); absent == nil || !strings.Contains(fmt.Sprint(err), tt.failure) {
				t.Errorf("error %v, blob: %v; want %q and no blob", err, absent, tt.failure)
			}
		})
	}
}

func TestTheNextRunResumesAnInterruptedOne(t *testing.T) {
	hub := newMockHub(t, stalls)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	hub.client.Progress = func(done, _ int64) {
		if done == 3000 {
			cancel()
		}
	}
	if err := hub.fetch(ctx, "model.safetensors"); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	if err := hub.fetch(t.Context(), "model.safetensors"); err != nil || !slices.Equal(hub.ranges, []string{"", "bytes=3000-"}) {
		t.Errorf("error %v, asked for %q", err, hub.ranges)
	}
	wantFile(t, hub.path("blobs/"+weightsHash), weights)
}

func TestTwoClientsShareOneDownload(t *testing.T) {
	waiting := make(chan struct{})
	hub := newMockHub(t, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-waiting:
			sends(weights)(w, r)
		case <-r.Context().Done():
		}
	})
	hub.client.Note = func(message string) {
		if strings.HasPrefix(message, "waiting") {
			close(waiting)
		}
	}
	errs := make(chan error)
	for range 2 {
		go func() { errs <- hub.fetch(t.Context(), "model.safetensors") }()
	}
	if err := errors.Join(<-errs, <-errs); err != nil || len(hub.ranges) != 1 {
		t.Errorf("error %v, %d downloads", err, len(hub.ranges))
	}
}

func TestWorksWithoutTheHub(t *testing.T) {
	for _, offline := range []bool{false, true} {
		hub := newMockHub(t)
		if err := hub.fetch(t.Context(), "config.json"); err != nil {
			t.Fatal(err)
		}
		hub.Config.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			if offline {
				t.Error("a request was made in offline mode")
			}
			panic(http.ErrAbortHandler)
		})
		hub.client.offline = offline
		for _, id := range []ID{model, {model.Repo, commit}} {
			snapshot, err := hub.client.Open(t.Context(), id)
			if err != nil || snapshot.Commit != commit || !slices.Equal(snapshot.Names(), []string{"config.json"}) {
				t.Errorf("offline %v, %s: %+v, %v", offline, id, snapshot, err)
			}
		}
		if _, err := hub.client.Open(t.Context(), ID{"org/other", "main"}); err == nil {
			t.Errorf("offline %v: opened a model that is not cached", offline)
		}
	}
}

func TestOfflineTellsAbsentFromNotDownloaded(t *testing.T) {
	hub := newMockHub(t)
	if err := hub.fetch(t.Context(), "config.json", "absent.json"); err != nil {
		t.Fatal(err)
	}
	var notes []string
	hub.client.offline, hub.client.Note = true, func(message string) { notes = append(notes, message) }
	err := hub.fetch(t.Context(), "config.json", "absent.json", "model.safetensors")
	if err != nil || len(notes) != 1 || !strings.HasPrefix(notes[0], "model.safetensors of org/name is not in the cache") {
		t.Errorf("error %v, notes %q", err, notes)
	}
}

func TestExplainsRefusals(t *testing.T) {
	hub := newMockHub(t)
	_, noRevision := hub.client.Open(t.Context(), ID{model.Repo, "refs/pr/9"})
	badHash := hub.fetch(t.Context(), "evil")
	hub.client.token = ""
	noToken := hub.fetch(t.Context())
	for want, err := range map[string]error{"no such branch": noRevision, "no hash and size": badHash, "set HF_TOKEN": noToken} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLinkDoesWithoutSymbolicLinks(t *testing.T) {
	for _, answer := range []error{os.ErrPermission, nil} {
		blob, path := filepath.Join(t.TempDir(), "blob"), filepath.Join(t.TempDir(), "snapshot", "file")
		if err := errors.Join(writeWhole(blob, strings.NewReader(config)), link(blob, path, func(_, _ string) error { return answer })); err != nil {
			t.Fatal(err)
		}
		wantFile(t, path, config)
	}
}

func TestParseID(t *testing.T) {
	for text, want := range map[string]ID{
		"Qwen/Qwen3.6-27B": {"Qwen/Qwen3.6-27B", "main"}, "a/b@6a9e13bd": {"a/b", "6a9e13bd"}, "a/b@refs/pr/1": {"a/b", "refs/pr/1"},
		"name": {}, "./a": {}, "../a": {}, "/a/b": {}, "a/b/c": {}, "a/b@": {}, "a/b@x/../../y": {}, "a--b/c": {}, "a/b c": {},
	} {
		if got, ok := ParseID(text); got != want || ok != (want != ID{}) {
			t.Errorf("ParseID(%q) = %v, %v", text, got, ok)
		}
	}
}

func TestFromEnvironment(t *testing.T) {
	home := t.TempDir()
	if err := os.WriteFile(filepath.Join(home, "token"), []byte("stored\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH", "HF_ENDPOINT", "HF_HUB_OFFLINE"} {
		t.Setenv(name, "")
	}
	t.Setenv("HF_HOME", home)
	c, err := FromEnvironment()
	if err != nil || c.cache != filepath.Join(home, "hub") || c.token != "stored" || c.endpoint != "https://huggingface.co" || c.offline {
		t.Errorf("defaults: %+v, %v", c, err)
	}
	for name, value := range map[string]string{"HF_HUB_CACHE": "elsewhere", "HF_TOKEN": "given", "HF_ENDPOINT": "https://mirror.example/", "HF_HUB_OFFLINE": "true"} {
		t.Setenv(name, value)
	}
	c, err = FromEnvironment()
	if err != nil || c.cache != "elsewhere" || c.token != "given" || c.endpoint != "https://mirror.example" || !c.offline {
		t.Errorf("overrides: %+v, %v", c, err)
	}
}
