package hub

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"time"
)

// alwaysHashed is the size up to which a cached file is hashed on every use. It
// covers all that is not weights.
const alwaysHashed = 64 << 20

func (f *remoteFile) hasSHA256() bool { return len(f.hash) == hex.EncodedLen(sha256.Size) }

func (f *remoteFile) newHash() hash.Hash {
	if f.hasSHA256() {
		return sha256.New()
	}
	blob := sha1.New()
	fmt.Fprintf(blob, "blob %d\x00", f.size)
	return blob
}

// SHA256 returns the hash that the Hub states for a file, without reading the
// file. It is "" for a small one, which has only a Git hash, and for an absent one.
func (s *Snapshot) SHA256(ctx context.Context, name string) (string, error) {
	if !s.lists(name) {
		return "", nil
	}
	file := s.file(name)
	if err := s.forEach(ctx, []*remoteFile{file}, s.describe); err != nil || !file.hasSHA256() {
		return "", err
	}
	return file.hash, nil
}

// describeCached takes a file's hash from the name of the blob that it links to.
// A copy, as made where links are not allowed, has none.
func (s *Snapshot) describeCached(file *remoteFile) error {
	path := filepath.Join(s.Dir(), file.name)
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	file.size = info.Size()
	if target, err := os.Readlink(path); err == nil && hashPattern.MatchString(filepath.Base(target)) {
		file.hash = filepath.Base(target)
	}
	return nil
}

// intact reports whether path holds the file. Hashing weights on every use would
// take longer than converting them, so a large file of the right size is trusted
// unless it was written to after it was linked, or the client is to verify all.
func (s *Snapshot) intact(ctx context.Context, file *remoteFile, path string) bool {
	content, err := os.Stat(path)
	if err != nil || !content.Mode().IsRegular() || content.Size() != file.size {
		return false
	}
	link, err := os.Lstat(path)
	if err != nil {
		return false
	}
	untouched := !content.ModTime().After(link.ModTime())
	if file.hash == "" || untouched && file.size > s.client.trustAbove && !s.client.VerifyAll {
		return true
	}
	in, err := os.Open(path)
	if err != nil {
		return false
	}
	defer in.Close()
	sum := file.newHash()
	for ctx.Err() == nil {
		if _, err := io.CopyN(sum, in, alwaysHashed); err != nil {
			break
		}
	}
	sound := hex.EncodeToString(sum.Sum(nil)) == file.hash
	if sound && !untouched { // as after copying the cache; spare the next run this pass
		_ = os.Chtimes(path, time.Time{}, link.ModTime()) // a read-only cache can do without
	}
	return sound
}
