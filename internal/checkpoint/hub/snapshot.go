package hub

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"ninferkit/internal/atomicfile"
)

// Limits on a repository's list of files.
const (
	maxListingBytes = 16 << 20
	maxListedFiles  = 1 << 17
)

// A Snapshot is a repository at one commit.
type Snapshot struct {
	// Commit is the full hash that the revision stood for when it was opened.
	Commit string

	client *Client
	id     ID
	files  []string // sorted: the repository's if online, else those in the cache
	online bool

	mu    sync.Mutex
	known map[string]*remoteFile // so that each is described and checked once
}

// Open finds the commit that id stands for and lists its files. If the Hub
// cannot be reached, or HF_HUB_OFFLINE is set, the snapshot is the cached one.
func (c *Client) Open(ctx context.Context, id ID) (*Snapshot, error) {
	s := &Snapshot{client: c, id: id, known: map[string]*remoteFile{}}
	cached := s.listCached()
	if c.offline {
		if !cached {
			return nil, fmt.Errorf("%s is not in the cache at %s, and HF_HUB_OFFLINE forbids downloading it", id, c.cache)
		}
		return s, nil
	}
	err := c.retry(ctx, id.String(), func() error {
		err := s.listRemote(ctx)
		if cached && isTransient(err) && ctx.Err() == nil {
			c.notef("cannot reach the Hub (%v); using the cached copy of %s", err, id)
			return nil
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot get %s from the Hub: %w", id, err)
	}
	return s, nil
}

// ID returns the id that the snapshot was opened by.
func (s *Snapshot) ID() ID { return s.id }

// Online reports whether the Hub answered, so that more than the cache is in reach.
func (s *Snapshot) Online() bool { return s.online }

// Dir returns the cache's folder for this commit.
func (s *Snapshot) Dir() string { return s.path("snapshots", s.Commit) }

// Names lists the files at the top level of the repository.
func (s *Snapshot) Names() []string {
	return slices.DeleteFunc(slices.Clone(s.files), func(name string) bool { return strings.Contains(name, "/") })
}

// Cached reports whether a file is in [Snapshot.Dir].
func (s *Snapshot) Cached(name string) bool { return isFileName(name) && s.has(name) }

// address returns a file's path at the endpoint.
func (s *Snapshot) address(name string) string {
	return (&url.URL{Path: "/" + s.id.Repo + "/resolve/" + s.Commit + "/" + name}).EscapedPath()
}

func (s *Snapshot) folderName() string {
	return "models--" + strings.ReplaceAll(s.id.Repo, "/", "--")
}

func (s *Snapshot) path(elem ...string) string {
	return filepath.Join(append([]string{s.client.cache, s.folderName()}, elem...)...)
}

// listCached fills the snapshot from the cache, and reports whether it could.
func (s *Snapshot) listCached() bool {
	s.Commit = s.id.Revision
	if ref, err := os.ReadFile(s.path("refs", s.id.Revision)); err == nil {
		s.Commit = strings.TrimSpace(string(ref))
	}
	if !commitPattern.MatchString(s.Commit) {
		return false
	}
	_ = fs.WalkDir(os.DirFS(s.Dir()), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && s.has(name) {
			s.files = append(s.files, name)
		}
		return nil // no folder, no files
	})
	slices.Sort(s.files)
	return len(s.files) > 0
}

func (s *Snapshot) lists(name string) bool {
	_, found := slices.BinarySearch(s.files, name)
	return found
}

// isFileName reports whether a name stands for one file inside a folder, on every system.
func isFileName(name string) bool {
	return name != "." && fs.ValidPath(name) && filepath.IsLocal(name) && !strings.ContainsAny(name, "\\\x00")
}

func (s *Snapshot) has(name string) bool {
	_, err := os.Stat(filepath.Join(s.Dir(), name))
	return err == nil
}

func (s *Snapshot) listRemote(ctx context.Context) error {
	response, err := s.client.send(ctx, http.MethodGet, "/api/models/"+s.id.Repo+"/revision/"+url.PathEscape(s.id.Revision), "")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxListingBytes+1))
	if len(text) > maxListingBytes || bytes.Count(text, []byte(",")) > maxListedFiles {
		return fmt.Errorf("it lists more than %d files or %d MiB; download the model with another tool, and give its path", maxListedFiles, maxListingBytes>>20)
	}
	var info struct {
		Commit   string `json:"sha"`
		Siblings []struct {
			Name string `json:"rfilename"`
		} `json:"siblings"`
	}
	if err = cmp.Or(err, json.Unmarshal(text, &info)); err != nil {
		return &transientError{error: fmt.Errorf("reading the list of files: %w", err)}
	}
	if pinned := s.id.Revision; !commitPattern.MatchString(info.Commit) || commitPattern.MatchString(pinned) && info.Commit != pinned {
		return fmt.Errorf("%s gave %.80q as the commit; is HF_ENDPOINT a mirror of the Hub?", s.client.endpoint, info.Commit)
	}
	s.Commit, s.files, s.online = info.Commit, nil, true
	for _, sibling := range info.Siblings {
		if isFileName(sibling.Name) {
			s.files = append(s.files, sibling.Name)
		}
	}
	slices.Sort(s.files)
	s.files = slices.Compact(s.files)
	s.saveRef()
	return nil
}

// saveRef records the commit for offline use. A read-only cache can do without.
func (s *Snapshot) saveRef() {
	path := s.path("refs", s.id.Revision)
	if old, _ := os.ReadFile(path); s.id.Revision == s.Commit || string(old) == s.Commit {
		return
	}
	if err := writeWhole(path, strings.NewReader(s.Commit)); err != nil {
		s.client.notef("cannot record the commit of %s for offline use: %v", s.id, err)
	}
}

// recordAbsent leaves the mark by which the cache remembers that the repository
// lacks a file. Offline, only that mark tells "absent" from "never downloaded".
func (s *Snapshot) recordAbsent(name string) {
	if !isFileName(name) {
		return
	}
	mark := s.path(".no_exist", s.Commit, name)
	if _, err := os.Stat(mark); err == nil {
		return
	}
	if s.online {
		_ = writeWhole(mark, strings.NewReader("")) // a read-only cache can do without
	} else {
		s.client.notef("%s of %s is not in the cache, though it may be on the Hub", name, s.id)
	}
}

// writeWhole writes a file so that no other process sees a part of it.
func writeWhole(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
}
