package pipeline

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"ninferkit/internal/checkpoint"
	"ninferkit/internal/checkpoint/hub"
	"ninferkit/internal/pipeline/lock"
	"ninferkit/recipes"
)

const (
	hashBlockBytes = 1 << 20
	// What a lock calls the one file of a resource or a ranking, whose own name
	// has no effect, and the ids that are all it reads of an artifact.
	contentKey, idsKey = "content", "token_ids"
)

func sum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (s *source) inputName() string {
	if s.name == recipes.BaseSource {
		return modelInput
	}
	return sourceInput + s.name
}

func hubInput(snapshot *hub.Snapshot, files map[string]string) lock.Input {
	if snapshot == nil {
		return lock.Input{Files: files}
	}
	return lock.Input{Repository: snapshot.ID().Repo, Commit: snapshot.Commit, Files: files}
}

// describeInputs returns each input with the hashes that a lock or a pin asks
// for. Without either, no weight is hashed.
func (c *conversion) describeInputs(ctx context.Context) (map[string]lock.Input, error) {
	inputs := map[string]lock.Input{}
	for role, r := range c.resources {
		if r.origin != generatedOrigin {
			inputs[resourceInput+role] = hubInput(r.hub, map[string]string{contentKey: sum(r.read)})
		}
	}
	for _, s := range c.sources {
		var names []string
		if c.Lock != "" {
			names = s.filesRead()
		}
		hashes, err := c.hashFiles(ctx, s.hub, s.OpenFile, names)
		if err != nil {
			return nil, err
		}
		inputs[s.inputName()] = hubInput(s.hub, hashes)
	}
	if s := c.statistics; s != nil && c.Lock != "" {
		hash, err := c.hashLone(ctx, s.loneFile)
		if err != nil {
			return nil, err
		}
		inputs[sourceInput+CalibrationSource] = hubInput(s.hub, map[string]string{contentKey: hash})
	}
	switch r := c.ranking; {
	case r == nil:
	case r.ids != nil:
		ids, _ := binary.Append(nil, binary.LittleEndian, r.ids) // a slice of int32 cannot fail
		inputs[rankingInput] = hubInput(r.hub, map[string]string{idsKey: sum(ids)})
	case c.Lock != "":
		hash, err := c.hashLone(ctx, r.loneFile)
		if err != nil {
			return nil, err
		}
		inputs[rankingInput] = hubInput(r.hub, map[string]string{contentKey: hash})
	}
	return inputs, nil
}

// filesRead lists an artifact's files, or a checkpoint's config and the shards
// that something was taken from. An index only says where to look.
func (s *source) filesRead() []string {
	if s.artifact != nil {
		names := []string{s.entry}
		for _, part := range s.artifact.Directory().Files[1:] {
			names = append(names, path.Join(path.Dir(s.entry), part.Path))
		}
		return names
	}
	names := []string{checkpoint.ConfigName}
	for name := range s.used {
		if tensor, err := s.Tensor(name); err == nil {
			names = append(names, tensor.File)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (c *conversion) hashLone(ctx context.Context, r loneFile) (string, error) {
	hashes, err := c.hashFiles(ctx, r.hub, r.open, []string{r.name})
	return hashes[r.name], err
}

// An opener opens the files of one folder or repository by name.
type opener func(ctx context.Context, name string) (checkpoint.File, error)

// hashFiles returns the SHA-256 of those of the named files that exist. The Hub
// states that of a large file, and its cache is held to it. A dry run reads no
// large file.
func (c *conversion) hashFiles(ctx context.Context, snapshot *hub.Snapshot, open opener, names []string) (map[string]string, error) {
	hashes, files := map[string]string{}, map[string]checkpoint.File{}
	var total int64
	for _, name := range names {
		if snapshot != nil {
			stated, err := snapshot.SHA256(ctx, name)
			if err != nil {
				return nil, err
			} else if stated != "" {
				hashes[name] = stated
				continue
			}
		}
		file, err := open(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		defer file.Close()
		if hashes[name] = lock.Unhashed; !c.dry || file.Size() <= hashBlockBytes {
			files[name], total = file, total+file.Size()
		}
	}
	var done atomic.Int64
	pending := slices.Collect(maps.Keys(files))
	sums := make([]string, len(pending))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(c.Threads)
	for i, name := range pending {
		group.Go(func() (err error) {
			if sums[i], err = hashFile(ctx, files[name], func(n int64) { c.Progress("hashing inputs", done.Add(n), total) }); err != nil {
				err = fmt.Errorf("hashing %s: %w", name, err)
			}
			return err
		})
	}
	err := group.Wait()
	for i, name := range pending {
		hashes[name] = sums[i]
	}
	return hashes, err
}

func hashFile(ctx context.Context, file checkpoint.File, advance func(int64)) (string, error) {
	hash, block := sha256.New(), make([]byte, hashBlockBytes)
	for offset := int64(0); offset < file.Size() && ctx.Err() == nil; offset += hashBlockBytes {
		n, err := io.CopyBuffer(hash, io.NewSectionReader(file, offset, min(hashBlockBytes, file.Size()-offset)), block)
		if err != nil {
			return "", err
		}
		advance(n)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), ctx.Err()
}

// checkPins holds the inputs to the recipe's hashes, and names all that differ.
func (c *conversion) checkPins(ctx context.Context, inputs map[string]lock.Input) error {
	var errs []error
	compare := func(pin recipes.Input, what, got, want string) {
		if got == "" {
			errs = append(errs, fmt.Errorf("%s: %s is pinned, but there is no such file", pin.Origin, what))
		} else if got != want && got != lock.Unhashed {
			errs = append(errs, fmt.Errorf("%s: %s has the SHA-256 %s, but is pinned to %s; use the revision that the pin was made for, or update the pin",
				pin.Origin, what, got, want))
		}
	}
	for _, s := range c.sources {
		pin, known := c.pins[s.inputName()], inputs[s.inputName()].Files
		names := slices.Sorted(maps.Keys(pin.Files))
		hashes, err := c.hashFiles(ctx, s.hub, s.OpenFile, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return known[name] != "" }))
		if err != nil {
			return err
		}
		maps.Copy(hashes, known)
		for _, name := range names {
			compare(pin, s.Path(name), hashes[name], pin.Files[name])
		}
	}
	for _, role := range c.roles() {
		if pin := c.pins[resourceInput+role]; pin.SHA256 != "" {
			compare(pin, c.resources[role].origin, sum(c.resources[role].read), pin.SHA256)
		}
	}
	if pin := c.pins[sourceInput+CalibrationSource]; c.statistics != nil {
		for _, name := range slices.Sorted(maps.Keys(pin.Files)) {
			beside := loneFile{c.statistics.hub, path.Join(path.Dir(filepath.ToSlash(c.statistics.name)), name)}
			hash, err := c.hashLone(ctx, beside)
			if err != nil {
				return err
			}
			compare(pin, beside.name, hash, pin.Files[name])
		}
	}
	if pin := c.pins[rankingInput]; pin.SHA256 != "" && c.ranking != nil {
		hash, err := c.hashLone(ctx, c.ranking.loneFile)
		if err != nil {
			return err
		}
		compare(pin, c.Ranking, hash, pin.SHA256)
	}
	return errors.Join(errs...)
}

// hashesAskedFor reports whether a lock or a pin depends on the inputs' bytes.
func (c *conversion) hashesAskedFor() bool {
	return c.Lock != "" || slices.ContainsFunc(slices.Collect(maps.Values(c.pins)), func(pin recipes.Input) bool {
		return pin.SHA256 != "" || len(pin.Files) > 0
	})
}
