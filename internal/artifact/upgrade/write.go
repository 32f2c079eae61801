package upgrade

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"ninferkit/format"
	"ninferkit/internal/artifact"
)

const copyBytes = 1 << 20

func (p *plan) write(ctx context.Context, path string, options Options) (_ format.Summary, err error) {
	options.KeepOffsets = true
	w, err := format.Create(path, p.directory, options.WriteOptions)
	if err != nil {
		return format.Summary{}, err
	}
	defer func() { err = errors.Join(err, w.Abort()) }()
	meter := func(stage string, sizes ...int64) *artifact.Meter {
		m := new(artifact.Meter)
		for _, size := range sizes {
			m.Total += size
		}
		if options.Progress != nil {
			m.Report = func(done, total int64) { options.Progress(stage, done, total) }
		}
		return m
	}
	digests, err := p.copyObjects(ctx, w, meter("copying", p.old.payload.Size()))
	if err != nil {
		return format.Summary{}, err
	}
	summary, err := w.Seal(ctx, digests, meter("hashing", w.Layout().FileBytes()...).Add)
	if err != nil {
		return format.Summary{}, err
	}
	return summary, w.Commit()
}

// copyObjects hashes each object on its way, for the artifact's id.
func (p *plan) copyObjects(ctx context.Context, w io.WriterAt, meter *artifact.Meter) ([]format.Digest, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	objects := p.directory.Objects
	digests, indexes := make([]format.Digest, len(objects)), make([]int, len(objects))
	for i := range indexes {
		indexes[i] = i
	}
	return digests, artifact.ForEach(ctx, 0, indexes, func(buffer *[copyBytes]byte, i int) {
		var err error
		if digests[i], err = p.copyObject(ctx, w, objects[i], buffer[:], meter); err != nil {
			cancel(fmt.Errorf("copying object %q: %w", objects[i].ID, err))
		}
	})
}

func (p *plan) copyObject(ctx context.Context, w io.WriterAt, o format.Object, buffer []byte, meter *artifact.Meter) (format.Digest, error) {
	var source io.Reader = io.NewSectionReader(p.old.payload, o.Offset, o.Bytes)
	if o.ID == templateObject && p.template != nil {
		source = bytes.NewReader(p.template)
	}
	sum := sha256.New()
	for done := int64(0); done < o.Bytes && ctx.Err() == nil; {
		chunk := buffer[:min(int64(len(buffer)), o.Bytes-done)]
		if _, err := io.ReadFull(source, chunk); err != nil {
			return format.Digest{}, err
		}
		if _, err := w.WriteAt(chunk, o.Offset+done); err != nil {
			return format.Digest{}, err
		}
		sum.Write(chunk)
		done += int64(len(chunk))
		meter.Add(int64(len(chunk)))
	}
	return format.Digest(sum.Sum(nil)), nil
}
