package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
)

// firstBytes is how much of a file the first request asks for. That covers the
// header of most shards, and takes no longer than asking for the size alone.
const firstBytes = 128 << 10

// A File reads a file on the Hub through range requests, and stores nothing on
// disk. Its bytes cannot be checked against a hash. ReadAt is safe for
// concurrent use.
type File struct {
	ctx      context.Context // io.ReaderAt has no room for one
	snapshot *Snapshot
	name     string
	size     int64
	start    []byte // the first bytes, which are read without a request
}

// OpenFile opens a file of the repository without downloading it. The error for
// an absent one wraps [fs.ErrNotExist]. Reads stop when ctx ends.
func (s *Snapshot) OpenFile(ctx context.Context, name string) (*File, error) {
	if !s.online {
		return nil, fmt.Errorf("%s of %s is not in the cache, and the Hub is out of reach", name, s.id)
	}
	if !s.lists(name) {
		return nil, fmt.Errorf("%s of %s: %w", name, s.id, fs.ErrNotExist)
	}
	f := &File{ctx: ctx, snapshot: s, name: name, size: -1, start: make([]byte, firstBytes)}
	n, err := f.read(f.start, 0)
	if err != nil {
		return nil, err
	}
	f.start = f.start[:n]
	return f, nil
}

// Size returns the file's length.
func (f *File) Size() int64 { return f.size }

// Close does nothing, as no connection outlives a read.
func (*File) Close() error { return nil }

// Keep reads the file's first n bytes into memory. It must not run beside ReadAt.
func (f *File) Keep(n int64) error {
	have := int64(len(f.start))
	if n = min(n, f.size); n <= have {
		return nil
	}
	rest := make([]byte, n-have)
	if _, err := f.read(rest, have); err != nil {
		return err
	}
	f.start = append(f.start, rest...)
	return nil
}

// ReadAt implements [io.ReaderAt] with one request, unless that has to be repeated.
func (f *File) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, fmt.Errorf("reading %s at the negative offset %d", f.name, offset)
	}
	inside := p[:min(int64(len(p)), max(f.size-offset, 0))]
	if offset < int64(len(f.start)) {
		n = copy(inside, f.start[offset:])
	}
	if n < len(inside) {
		var more int
		more, err = f.read(inside[n:], offset+int64(n))
		n += more
	}
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// read fills p as far as the file goes. A cut response is taken up where it stopped.
func (f *File) read(p []byte, offset int64) (n int, err error) {
	err = f.snapshot.client.retry(f.ctx, f.name, func() error {
		got, err := f.request(p[n:], offset+int64(n))
		n += got
		if transient, ok := errors.AsType[*transientError](err); ok {
			transient.progressed = got > 0
		}
		return err
	})
	if err != nil {
		return n, fmt.Errorf("reading %s of %s: %w", f.name, f.snapshot.id, err)
	}
	return n, nil
}

func (f *File) request(p []byte, offset int64) (int, error) {
	byteRange := fmt.Sprintf("bytes=%d-%d", offset, offset+int64(len(p))-1)
	response, err := f.snapshot.client.send(f.ctx, http.MethodGet, f.snapshot.address(f.name), byteRange)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	switch first, size := extent(response); {
	case first != offset || size < 0:
		return 0, fmt.Errorf("%s does not answer range requests; download the file and give its path", response.Request.URL.Host)
	case f.size < 0:
		f.size = size
	case size != f.size:
		return 0, fmt.Errorf("it had %d bytes and now has %d; a mirror or proxy may hold a bad copy", f.size, size)
	}
	n, err := io.ReadFull(response.Body, p[:min(int64(len(p)), f.size-offset)])
	if err != nil && !isTransient(err) {
		err = &transientError{error: fmt.Errorf("the server stopped at byte %d", offset+int64(n))}
	}
	return n, err
}

// extent returns where in its file a response starts, and the file's size. Each
// is negative if the response does not say.
func extent(response *http.Response) (first, size int64) {
	if response.StatusCode != http.StatusPartialContent {
		return 0, response.ContentLength
	}
	var last int64
	span, total, _ := strings.Cut(response.Header.Get("Content-Range"), "/")
	_, spanErr := fmt.Sscanf(span, "bytes %d-%d", &first, &last)
	size, err := strconv.ParseInt(total, 10, 64)
	if spanErr != nil || err != nil {
		return -1, -1
	}
	return first, size
}
