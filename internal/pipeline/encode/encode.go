// Package encode fills the objects of an artifact from their sources, on all
// cores and in a few megabytes of memory for each.
//
// Objects are cut into chunks of rows that depend on their shape alone, and
// chunks are hashed and summed in order, so the number of workers changes
// nothing in the result.
package encode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"ninferkit/format"
	"ninferkit/format/quant"
)

// A Job says what one object is made of: its members' elements, one after
// another. The members of a resource have type U8 and are copied as they are.
type Job struct {
	Object  string // the object's id
	Members []Member
	Divisor float32 // of an NVFP4 object
	Encode  Encoder // nil for the format's usual method
}

// An Encoder fills rows from their values, as [quant.Matrix.Encode] does.
type Encoder func(dst quant.Matrix, src []byte, t quant.DType) (quant.Loss, error)

// A Member is a run of source values.
type Member struct {
	Name     string // for errors
	DType    quant.DType
	Elements int64
	Data     io.ReaderAt // the values in C order, from offset 0; read concurrently

	// An error counts rows of Cols elements, starting from FirstRow. If Cols
	// is 0, the object's last dimension is used.
	Cols, FirstRow int

	// Import, if set, is called in place of encoding Data. It fills dst with the
	// stored words of the member's rows from first on.
	Import func(dst quant.Matrix, first int) error
	// Encode, if set, replaces the job's for this member, which must be whole
	// rows. It is given as many at once as a chunk has.
	Encode Encoder
	// Bits is what a value takes in its file, if Data decodes it from less than its DType.
	Bits int
}

// bytes returns what the member's first n values take in their file.
func (m Member) bytes(n int64) int64 { return n * int64(cmp.Or(m.Bits, 8*m.DType.Size())) / 8 }

// SourceBytes returns how much [Run] reads for jobs.
func SourceBytes(jobs []Job) (total int64) {
	for _, job := range jobs {
		for _, m := range job.Members {
			total += m.bytes(m.Elements)
		}
	}
	return total
}

// Options adjust [Run]. The callbacks may be nil, and never run concurrently.
type Options struct {
	Workers int               // 0 for one on each core
	Encoded func(bytes int64) // so many more source bytes are done
	Hashed  func(bytes int64) // afterwards: so many more bytes of the finished files are hashed
}

// A Result describes a sealed artifact.
type Result struct {
	format.Summary
	Objects []ObjectResult // in the order of the directory
}

// An ObjectResult describes one written object.
type ObjectResult struct {
	ID     string
	SHA256 format.Digest
	Loss   quant.Loss // zero for a resource
}

// A Destination is what [Run] needs of a [format.Writer].
type Destination interface {
	io.WriterAt
	io.ReaderAt
	Layout() *format.Layout
	Seal(context.Context, []format.Digest, func(int64)) (format.Summary, error)
	Abort() error
}

// maxWorkers bounds memory. Long before this, storage is the limit.
const maxWorkers = 64

// Run writes every object of w, each from its job, and seals w. The caller then
// commits it. On any error, cancellation included, Run aborts w. A value that
// cannot be stored gives a [*quant.ValueError], located within its member.
func Run(ctx context.Context, w Destination, jobs []Job, options Options) (Result, error) {
	result, err := run(ctx, w, jobs, options)
	if err != nil {
		return Result{}, errors.Join(err, w.Abort())
	}
	return result, nil
}

func run(ctx context.Context, out Destination, jobs []Job, options Options) (Result, error) {
	tasks, err := newTasks(out.Layout().Directory.Objects, jobs)
	if err != nil {
		return Result{}, err
	}
	if err := runTasks(ctx, out, tasks, options); err != nil {
		return Result{}, err
	}
	result := Result{Objects: make([]ObjectResult, len(tasks))}
	digests := make([]format.Digest, len(tasks))
	for i, t := range tasks {
		digests[i] = format.Digest(t.hash.Sum(nil))
		result.Objects[i] = ObjectResult{t.object.ID, digests[i], t.loss}
	}
	result.Summary, err = out.Seal(ctx, digests, oneAtATime(options.Hashed))
	return result, err
}

func newTasks(objects []format.Object, jobs []Job) ([]*task, error) {
	if len(jobs) != len(objects) {
		return nil, fmt.Errorf("there are %d jobs for %d objects", len(jobs), len(objects))
	}
	byObject := make(map[string]Job, len(jobs))
	for _, job := range jobs {
		byObject[job.Object] = job
	}
	tasks := make([]*task, len(objects))
	for i, o := range objects {
		var err error
		if tasks[i], err = newTask(o, byObject[o.ID]); err != nil {
			return nil, fmt.Errorf("object %q: %w", o.ID, err)
		}
	}
	return tasks, nil
}

func runTasks(ctx context.Context, out Destination, tasks []*task, options Options) error {
	workers := options.Workers
	if workers <= 0 {
		workers = runtime.GOMAXPROCS(0)
	}
	queue, progress := newQueue(tasks), oneAtATime(options.Encoded)
	group, ctx := errgroup.WithContext(ctx)
	for range min(workers, maxWorkers) {
		w := &worker{out: out, progress: progress}
		group.Go(func() error { return w.work(ctx, queue) })
	}
	return group.Wait()
}

func oneAtATime(callback func(int64)) func(int64) {
	if callback == nil {
		return func(int64) {}
	}
	var mu sync.Mutex
	return func(bytes int64) {
		mu.Lock()
		defer mu.Unlock()
		callback(bytes)
	}
}
