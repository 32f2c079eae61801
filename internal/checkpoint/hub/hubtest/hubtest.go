// Package hubtest serves folders as repositories of a mock Hub.
package hubtest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// A Hub is a running mock.
type Hub struct {
	t  testing.TB
	mu sync.Mutex

	repositories map[string]*repository
	requested    map[string]int64
}

type repository struct {
	commit string
	files  map[string]file
}

type file struct {
	content []byte
	etag    string
}

// Start points this process's Hub client at a new mock and an empty cache.
func Start(t testing.TB) *Hub {
	h := &Hub{t: t, repositories: map[string]*repository{}, requested: map[string]int64{}}
	routes := http.NewServeMux()
	routes.HandleFunc("/api/models/{org}/{name}/revision/{revision}", h.list)
	routes.HandleFunc("/", h.resolve)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	for name, value := range map[string]string{"HF_ENDPOINT": server.URL, "HF_HUB_CACHE": t.TempDir(), "HF_TOKEN": "hf_test_token", "HF_HUB_OFFLINE": ""} {
		t.Setenv(name, value)
	}
	return h
}

// Publish makes the files now in dir the only revision of a repository. It
// returns the commit, which is prefix padded with zeros.
func (h *Hub) Publish(name, prefix, dir string) string {
	r := &repository{commit: prefix + strings.Repeat("0", 40-len(prefix)), files: map[string]file{}}
	entries, err := os.ReadDir(dir)
	if err != nil {
		h.t.Fatal(err)
	}
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			h.t.Fatal(err)
		}
		r.files[entry.Name()] = file{content, fmt.Sprintf(`"%x"`, sha256.Sum256(content))}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.repositories[name] = r
	return r.commit
}

// Requested returns how many bytes of a file have been asked for.
func (h *Hub) Requested(repository, name string) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.requested[repository+"/"+name]
}

func (h *Hub) find(name, revision string) *repository {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r := h.repositories[name]; r != nil && (revision == "main" || strings.HasPrefix(r.commit, revision)) {
		return r
	}
	return nil
}

func (h *Hub) list(w http.ResponseWriter, request *http.Request) {
	r := h.find(request.PathValue("org")+"/"+request.PathValue("name"), request.PathValue("revision"))
	if r == nil {
		http.NotFound(w, request)
		return
	}
	var siblings []map[string]string
	for name := range r.files {
		siblings = append(siblings, map[string]string{"rfilename": name})
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"sha": r.commit, "siblings": siblings}) // the client may hang up
}

func (h *Hub) resolve(w http.ResponseWriter, request *http.Request) {
	repo, rest, _ := strings.Cut(request.URL.Path[1:], "/resolve/")
	revision, name, _ := strings.Cut(rest, "/")
	r := h.find(repo, revision)
	if r == nil || r.files[name].etag == "" {
		http.NotFound(w, request)
		return
	}
	f := r.files[name]
	if request.Method == http.MethodGet {
		first, last := int64(0), int64(len(f.content)-1)
		_, _ = fmt.Sscanf(request.Header.Get("Range"), "bytes=%d-%d", &first, &last) // either may be left out
		h.mu.Lock()
		h.requested[repo+"/"+name] += last + 1 - first
		h.mu.Unlock()
	}
	w.Header().Set("ETag", f.etag)
	http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(f.content))
}
