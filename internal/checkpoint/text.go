package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrTooLong is wrapped by the error for a file that is beyond its limit.
var ErrTooLong = errors.New("too long")

// ReadText reads a file of at most limit bytes from a path.
func ReadText(path string, limit int64) ([]byte, error) {
	file, err := OpenFile(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readText(file, path, limit)
}

// ReadJSON reads a small file as UTF-8 without a byte-order mark, however an editor saved it.
func ReadJSON(path string) ([]byte, error) {
	data, err := ReadText(path, MaxTextBytes)
	if err != nil {
		return nil, err
	}
	return plainUTF8(data, path)
}

// ReadFile returns a file of at most limit bytes. The error for an absent one wraps [fs.ErrNotExist].
func (c *Checkpoint) ReadFile(ctx context.Context, name string, limit int64) ([]byte, error) {
	file, err := c.OpenFile(ctx, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readText(file, c.Path(name), limit)
}

func (c *Checkpoint) readJSON(ctx context.Context, name string, limit int64) ([]byte, error) {
	data, err := c.ReadFile(ctx, name, limit)
	if err != nil {
		return nil, err
	}
	return plainUTF8(data, c.Path(name))
}

// Config returns config.json. If that is absent, the error wraps
// [fs.ErrNotExist] and says what the folder seems to hold instead.
func (c *Checkpoint) Config(ctx context.Context) ([]byte, error) {
	config, err := c.readJSON(ctx, ConfigName, MaxTextBytes)
	if !errors.Is(err, fs.ErrNotExist) {
		return config, err
	}
	names, _ := c.FileNames() // only to improve the message
	if form := foreignForm(names); form != "" {
		return nil, fmt.Errorf("%w: the folder holds %s", err, form)
	}
	return nil, fmt.Errorf("%w; give the folder that holds the model's config, tokenizer and weights", err)
}

func readText(file File, path string, limit int64) ([]byte, error) {
	if file.Size() > limit {
		return nil, fmt.Errorf("%s is %w: it has %d bytes, and such a file may have %d MiB; is it the right file?", path, ErrTooLong, file.Size(), limit>>20)
	}
	data := make([]byte, file.Size())
	if err := readFull(file, data, 0); err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return data, CheckNotPointer(data, path)
}

func plainUTF8(data []byte, path string) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; save it as UTF-8", path, err)
	}
	return data, nil
}

// CheckNotPointer returns an error if a file starts as those do that Git LFS has not filled.
func CheckNotPointer(start []byte, path string) error {
	if bytes.HasPrefix(start, []byte("version https://git-lfs")) {
		return fmt.Errorf("%s is a Git LFS pointer, so the file itself was not downloaded; run 'git lfs pull' in its folder, or give its place on the Hub instead", path)
	}
	return nil
}
