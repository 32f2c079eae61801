package hub

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"strings"
)

// download writes a file to blob by way of blob.incomplete, which outlives a
// failure so that the next run resumes. The caller holds the blob's lock.
func (c *Client) download(ctx context.Context, file *remoteFile, blob string, advance func(int64)) error {
	out, err := os.OpenFile(blob+".incomplete", os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	t := &transfer{client: c, file: file, out: out, advance: advance}
	err = t.resume(ctx)
	if err == nil {
		err = c.retry(ctx, file.name, func() error { return t.attempt(ctx) })
	}
	if err == nil {
		err = out.Sync()
	}
	if err = errors.Join(err, out.Close()); err != nil {
		return err
	}
	return os.Rename(out.Name(), blob)
}

// A transfer is a download in progress. Writing to it accounts for bytes that
// are in the partial file.
type transfer struct {
	client  *Client
	file    *remoteFile
	out     *os.File
	advance func(int64)

	hash     hash.Hash
	have     int64 // bytes in the partial file
	furthest int64 // the most it ever had
	corrupt  bool  // a whole copy has failed its hash
}

func (t *transfer) Write(p []byte) (int, error) {
	t.have += int64(len(p))
	if t.have > t.furthest {
		t.advance(t.have - t.furthest)
		t.furthest = t.have
	}
	return t.hash.Write(p)
}

// resume takes up what an earlier run left.
func (t *transfer) resume(ctx context.Context) error {
	t.hash = t.file.newHash()
	for ctx.Err() == nil {
		if n, err := io.Copy(t, io.LimitReader(t.out, min(t.file.size-t.have, 64<<20))); err != nil {
			return err
		} else if n == 0 {
			return t.out.Truncate(t.have)
		}
	}
	return ctx.Err()
}

func (t *transfer) restart() error {
	t.have = 0
	t.hash = t.file.newHash()
	_, err := t.out.Seek(0, io.SeekStart)
	return errors.Join(err, t.out.Truncate(0))
}

// attempt fetches the rest of the file and checks the whole.
func (t *transfer) attempt(ctx context.Context) error {
	if before := t.furthest; t.have < t.file.size {
		err := t.fetchRest(ctx)
		var transient *transientError
		if errors.As(err, &transient) {
			transient.progressed = t.furthest > before
		}
		if err != nil {
			return err
		}
	}
	got := hex.EncodeToString(t.hash.Sum(nil))
	if got == t.file.hash {
		return nil
	}
	if err := t.restart(); err != nil {
		return err
	}
	err := fmt.Errorf("its hash is %s and should be %s", got, t.file.hash)
	if t.corrupt {
		return fmt.Errorf("%w, for the second time; a mirror or proxy may hold a bad copy", err)
	}
	t.corrupt, t.furthest = true, 0 // the second copy's progress counts anew
	t.advance(-t.file.size)
	return &transientError{error: err, progressed: true}
}

func (t *transfer) fetchRest(ctx context.Context) error {
	var rest string
	if t.have > 0 {
		rest = fmt.Sprintf("bytes=%d-", t.have)
	}
	response, err := t.client.send(ctx, http.MethodGet, t.file.address, rest)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", t.have)) {
		if err := t.restart(); err != nil { // the server sends from the start
			return err
		}
	}
	_, err = io.CopyN(io.MultiWriter(t.out, t), response.Body, t.file.size-t.have)
	if errors.Is(err, io.EOF) {
		return &transientError{error: fmt.Errorf("the server stopped at byte %d of %d", t.have, t.file.size)}
	}
	return err
}
