package hub

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ninferkit/internal/fixture/budget"
)

// FuzzID wants an accepted id to read back, and to keep to its own folder of the cache.
func FuzzID(f *testing.F) {
	for _, text := range []string{"org/name", "org/name@refs/pr/1", "org/name/sub/file.json@v1.0", "a/b/../c", "a/b@x/."} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, name, ok := ParseFile(text)
		if !ok {
			name = "file"
			if id, ok = ParseID(text); !ok {
				return
			}
		}
		if again, ok := ParseID(id.String()); !ok || again != id {
			t.Errorf("%v reads back as %v", id, again)
		}
		s := &Snapshot{client: &Client{cache: "cache"}, id: id}
		if got, want := filepath.ToSlash(s.path("refs", id.Revision, name)), "cache/"+s.folderName()+"/refs/"+id.Revision+"/"+name; got != want {
			t.Errorf("%s is really %s", want, got)
		}
	})
}

// A reply is all that a scripted Hub says. It never redirects.
type reply struct{ listing, etag, size, span, body string }

func scriptedHub(t testing.TB) (*atomic.Pointer[reply], func(cache string) *Client) {
	script := new(atomic.Pointer[reply])
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next := script.Load()
		if strings.HasPrefix(r.URL.Path, "/api/") {
			fmt.Fprint(w, next.listing)
			return
		}
		w.Header().Set("Etag", next.etag)
		w.Header().Set("X-Linked-Size", next.size)
		if w.Header().Set("Content-Range", next.span); next.span != "" {
			w.WriteHeader(http.StatusPartialContent)
		}
		fmt.Fprint(w, next.body)
	}))
	t.Cleanup(server.Close)
	return script, func(cache string) *Client { return &Client{endpoint: server.URL, cache: cache, stall: time.Minute} }
}

func listing(names ...string) string {
	return `{"sha":"` + commit + `","siblings":[{"rfilename":"` + strings.Join(names, `"},{"rfilename":"`) + `"}]}`
}

// FuzzReplies wants nothing written outside the repository's folders, and no file fetched that fails its hash.
func FuzzReplies(f *testing.F) {
	f.Add(listing("config.json", "sub/x"), configHash, "6", "", config)
	f.Add(listing("../../../x", ".", "a", "a/b"), `W/"`+configHash+`"`, "", "bytes 0-5/6", config)
	f.Add(listing("a"), weightsHash, "9223372036854775807", "bytes 0-0/9223372036854775807", "x")
	script, newClient := scriptedHub(f)
	f.Fuzz(func(t *testing.T, list, etag, size, span, body string) {
		script.Store(&reply{list, etag, size, span, body})
		root := t.TempDir()
		s, err := newClient(filepath.Join(root, "a", "b")).Open(t.Context(), model)
		if err != nil {
			return
		}
		for _, name := range s.files[:min(len(s.files), 3)] {
			if file, err := s.OpenFile(t.Context(), name); err == nil && file.Size() < int64(len(file.start)) {
				t.Errorf("%d bytes were read of %d", len(file.start), file.Size())
			}
			if s.Fetch(t.Context(), name) != nil {
				continue
			}
			got, err := os.ReadFile(filepath.Join(s.Dir(), name))
			hash := s.file(name).newHash()
			if hash.Write(got); err != nil || !strings.Contains(etag, fmt.Sprintf("%x", hash.Sum(nil))) {
				t.Errorf("%q was fetched as %q, %v", name, got, err)
			}
		}
		_ = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, _ error) error {
			if !entry.IsDir() && !strings.HasPrefix(path, "a/b/models--org--name/") && !strings.HasPrefix(path, "a/b/.locks/models--org--name/") {
				t.Errorf("%s was written", path)
			}
			return nil
		})
	})
}

func TestRefusesAnotherCommitThanThePinnedOne(t *testing.T) {
	script, newClient := scriptedHub(t)
	script.Store(&reply{listing: listing("a")})
	if _, err := newClient(t.TempDir()).Open(t.Context(), ID{model.Repo, strings.Repeat("f", 40)}); err == nil || !strings.Contains(err.Error(), "as the commit") {
		t.Errorf("got %v", err)
	}
}

func TestEndlessListingsAreRefusedCheaply(t *testing.T) {
	if !budget.Capped(t, 160<<20) {
		return
	}
	script, newClient := scriptedHub(t)
	for _, unit := range []string{"{},", "      "} {
		script.Store(&reply{listing: `{"siblings":[` + strings.Repeat(unit, 3<<20) + "{}]}"})
		if _, err := newClient(t.TempDir()).Open(t.Context(), model); err == nil || !strings.Contains(err.Error(), "more than 131072 files or 16 MiB") {
			t.Errorf("got %v", err)
		}
	}
}
