package hub

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestRangeReadsMeetFaults(t *testing.T) {
	long := strings.Repeat("0123456789", 30_000)
	whole := func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(long))
	}
	cut := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Range", "bytes 200003-200012/300000")
		w.Header().Set("Content-Length", "10")
		w.WriteHeader(http.StatusPartialContent)
		fmt.Fprint(w, "3456")
	}
	shorter := func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(long[:250_000]))
	}
	const wanted = "bytes=200003-200012"
	type answers = []http.HandlerFunc
	tests := []struct {
		name    string
		answers answers
		ranges  []string
		failure string
	}{
		{"asks for just the bytes wanted", answers{whole}, []string{wanted}, ""},
		{"resumes after a cut", answers{cut, whole}, []string{wanted, "bytes=200007-200012"}, ""},
		{"outlasts a rate limit", answers{limited, limited, whole}, []string{wanted, wanted, wanted}, ""},
		{"refuses a server that ignores the range", answers{sends(long)}, []string{wanted}, "does not answer range requests"},
		{"refuses a file that changes", answers{shorter}, []string{wanted}, "now has 250000"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			hub := newMockHub(t, append(answers{whole}, tt.answers...)...)
			file := hub.openFile(t)
			got := make([]byte, 10)
			_, err := file.ReadAt(got, 200_003)
			if tt.failure == "" && (err != nil || string(got) != "3456789012") || !strings.Contains(fmt.Sprint(err), tt.failure) {
				t.Errorf("read %q, error %v", got, err)
			}
			if _, stored := os.Stat(hub.path("blobs")); file.Size() != 300_000 || !slices.Equal(hub.ranges[1:], tt.ranges) || stored == nil {
				t.Errorf("size %d, asked for %q, blobs: %v", file.Size(), hub.ranges, stored)
			}
		})
	}
}

func (h *mockHub) openFile(t *testing.T) *File {
	t.Helper()
	snapshot, err := h.client.Open(t.Context(), model)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := snapshot.OpenFile(t.Context(), "absent"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an absent file gives %v", err)
	}
	file, err := snapshot.OpenFile(t.Context(), "model.safetensors")
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestASmallFileTakesOneRequest(t *testing.T) {
	hub := newMockHub(t)
	file, got := hub.openFile(t), make([]byte, 8)
	if n, err := file.ReadAt(got, 9997); string(got[:n]) != "789" || !errors.Is(err, io.EOF) || len(hub.ranges) != 1 {
		t.Errorf("read %q, error %v, asked for %q", got[:n], err, hub.ranges)
	}
}

func TestReplacesADamagedCopy(t *testing.T) {
	flipped := "x" + weights[1:]
	tests := []struct {
		name, content    string
		large, verifyAll bool
		written          time.Duration // since the link was made
		offline          bool
		want, failure    string
	}{
		{name: "a small file is always hashed", content: flipped, written: -time.Hour, want: weights},
		{name: "a large file of the wrong size", content: weights[:100], large: true, written: -time.Hour, want: weights},
		{name: "a large file that was written to", content: flipped, large: true, written: time.Hour, want: weights},
		{name: "a large file is not hashed without cause", content: flipped, large: true, written: -time.Hour, want: flipped},
		{name: "unless all are to be verified", content: flipped, large: true, verifyAll: true, written: -time.Hour, want: weights},
		{name: "offline it is refused", content: flipped, offline: true, want: flipped, failure: "is damaged"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			hub := newMockHub(t)
			path, when := hub.path("snapshots/"+commit+"/model.safetensors"), time.Now().Add(tt.written)
			if err := errors.Join(hub.fetch(t.Context(), "model.safetensors"), os.WriteFile(path, []byte(tt.content), 0o666), os.Chtimes(path, when, when)); err != nil {
				t.Fatal(err)
			}
			if _, err := os.Readlink(path); err != nil {
				t.Skip("this system has no symbolic links, which record a file's hash and time")
			}
			if hub.client.VerifyAll, hub.client.offline = tt.verifyAll, tt.offline; !tt.large {
				hub.client.trustAbove = alwaysHashed
			}
			if err := hub.fetch(t.Context(), "model.safetensors"); (err != nil) != (tt.failure != "") || !strings.Contains(fmt.Sprint(err), tt.failure) {
				t.Errorf("error %v, want %q", err, tt.failure)
			}
			wantFile(t, path, tt.want)
		})
	}
}

func TestParseFile(t *testing.T) {
	for text, want := range map[string]string{
		"a/b/c.ninfer": "a/b c.ninfer", "a/b/d/c@refs/pr/1": "a/b@refs/pr/1 d/c",
		"a/b": "", "a/b/": "", "a/b/../c": "", "/a/b/c": "", "./a/b/c": "", "a/b/c@": "",
	} {
		if id, name, ok := ParseFile(text); ok != (want != "") || ok && id.String()+" "+name != want {
			t.Errorf("ParseFile(%q) = %v, %q, %v", text, id, name, ok)
		}
	}
}
