package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"
)

// parallelFiles is enough to fill a fast link without taxing the Hub.
const parallelFiles = 4

// remoteFile is a file as the Hub describes it.
type remoteFile struct {
	name, address, hash string
	size                int64

	mu    sync.Mutex // held while it is described or stored
	ready bool       // it is in the snapshot's folder, and sound
}

func (s *Snapshot) file(name string) *remoteFile {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known[name] == nil {
		s.known[name] = &remoteFile{name: name, address: s.address(name)}
	}
	return s.known[name]
}

// Fetch brings the named files into [Snapshot.Dir]. It passes over those that
// the repository lacks, and replaces a cached one that is damaged.
func (s *Snapshot) Fetch(ctx context.Context, names ...string) error {
	var files []*remoteFile
	for _, name := range names {
		if s.lists(name) {
			files = append(files, s.file(name))
		} else {
			s.recordAbsent(name)
		}
	}
	if err := s.forEach(ctx, files, s.describe); err != nil {
		return err
	}
	var done atomic.Int64
	var total int64
	for _, file := range files {
		total += file.size
	}
	advance := func(bytes int64) {
		if now := done.Add(bytes); s.client.Progress != nil {
			s.client.Progress(now, total)
		}
	}
	return s.forEach(ctx, files, func(ctx context.Context, file *remoteFile) error {
		if !file.ready && !s.intact(ctx, file, filepath.Join(s.Dir(), file.name)) {
			if err := s.store(ctx, file, advance); err != nil {
				return err
			}
		} else {
			advance(file.size)
		}
		file.ready = true
		return nil
	})
}

func (s *Snapshot) forEach(ctx context.Context, files []*remoteFile, do func(context.Context, *remoteFile) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFiles)
	for _, file := range files {
		group.Go(func() error {
			file.mu.Lock()
			defer file.mu.Unlock()
			if err := do(ctx, file); err != nil {
				return fmt.Errorf("downloading %s of %s: %w", file.name, s.id, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// describe asks the Hub for the file's hash and size.
func (s *Snapshot) describe(ctx context.Context, file *remoteFile) error {
	switch {
	case file.hash != "":
		return nil
	case !s.online:
		return s.describeCached(file)
	}
	return s.client.retry(ctx, file.name, func() error {
		response, err := s.client.send(ctx, http.MethodHead, file.address, "")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		header := response.Header
		etag := cmp.Or(header.Get("X-Linked-Etag"), header.Get("Etag"))
		file.hash = strings.Trim(strings.TrimPrefix(etag, "W/"), `"`)
		file.size, err = strconv.ParseInt(cmp.Or(header.Get("X-Linked-Size"), header.Get("Content-Length")), 10, 64)
		if err != nil || file.size < 0 || !hashPattern.MatchString(file.hash) {
			file.hash = ""
			return fmt.Errorf("%s gives no hash and size to check the file against; is HF_ENDPOINT a mirror of the Hub?", s.client.endpoint)
		}
		return nil
	})
}

// store puts the file's blob in the cache and links the snapshot to it.
func (s *Snapshot) store(ctx context.Context, file *remoteFile, advance func(int64)) error {
	blob, path := s.path("blobs", file.hash), filepath.Join(s.Dir(), file.name)
	damaged := s.has(file.name)
	switch {
	case ctx.Err() != nil: // it may have cut a check short
		return ctx.Err()
	case !s.online:
		return fmt.Errorf("its copy in the cache, %s, is damaged; run again when the Hub is in reach", path)
	case damaged:
		s.client.notef("the cached copy of %s is damaged; downloading it again", file.name)
	}
	lock := flock.New(filepath.Join(s.client.cache, ".locks", s.folderName(), file.hash+".lock"), flock.SetPermissions(0o666))
	for _, path := range []string{blob, lock.Path()} {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return fmt.Errorf("%w; set HF_HOME to a folder you can write to", err)
		}
	}
	locked, err := lock.TryLock()
	if err == nil && !locked {
		s.client.notef("waiting for another download of %s", file.name)
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	// Another process may have fetched it meanwhile, or another commit have it too.
	if !damaged && s.intact(ctx, file, blob) {
		advance(file.size)
	} else if err := s.client.download(ctx, file, blob, advance); err != nil {
		return err
	}
	if !damaged && s.has(file.name) {
		return nil
	}
	return link(blob, path, os.Symlink)
}

// link makes path stand for blob: by a relative symbolic link or, where those
// are not allowed (Windows outside developer mode), by a hard link or a copy.
func link(blob, path string, symlink func(target, path string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) { // a link to nothing, or a damaged copy
		return err
	}
	target, err := filepath.Rel(filepath.Dir(path), blob)
	if err != nil {
		return err
	}
	if symlink(target, path) == nil {
		if _, err := os.Lstat(path); err == nil { // Wine reports success and makes nothing
			return nil
		}
	}
	if os.Link(blob, path) == nil {
		return nil
	}
	content, err := os.Open(blob)
	if err != nil {
		return err
	}
	defer content.Close()
	return writeWhole(path, content)
}
