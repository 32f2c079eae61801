package encode

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"ninferkit/format"
	"ninferkit/format/quant"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A model is a directory with its jobs.
type model struct {
	directory format.Directory
	jobs      []Job
}

func (m *model) add(f quant.Format, shape []int64, members ...Member) {
	id := fmt.Sprint("object", len(m.jobs))
	m.directory.Components = []format.Component{{Name: "text"}}
	m.directory.Objects = append(m.directory.Objects, must(format.NewTensor(id, f, shape)))
	m.jobs = append(m.jobs, Job{Object: id, Members: members})
}

// random returns a member of BF16 or F32 values between 2^-7 and 2, of either sign.
func random(name string, t quant.DType, elements int) Member {
	data := make([]byte, elements*t.Size())
	must(rand.NewChaCha8(sha256.Sum256([]byte(name))).Read(data))
	for i := t.Size() - 1; i < len(data); i += t.Size() {
		data[i] = data[i]&0x83 | 0x3C
	}
	return Member{Name: name, DType: t, Elements: int64(elements), Data: bytes.NewReader(data)}
}

func contents(m Member) []byte {
	return must(io.ReadAll(io.NewSectionReader(m.Data, 0, m.Elements*int64(m.DType.Size()))))
}

// newModel has objects of several chunks, members that end inside chunks and
// inside rows, mixed source types, padded rows, a scalar and a resource.
func newModel() *model {
	const bf16, f32 = quant.DTypeBF16, quant.DTypeF32
	m := new(model)
	m.add(quant.Q5, []int64{4501, 1000}, random("query", bf16, 2500*1000), random("key", bf16, 2001*1000))
	m.add(quant.BF16, []int64{3, 1 << 20}, random("direct", bf16, 3<<20-5), random("narrowed", f32, 5))
	m.add(quant.Q6, []int64{3, 130}, random("a", bf16, 140), random("b", f32, 10), random("c", bf16, 240))
	m.add(quant.Q8, []int64{7, 64}, random("q8", f32, 7*64))
	m.add(quant.FP32, nil, random("scalar", bf16, 1))
	m.directory.Objects = append(m.directory.Objects, format.NewResource("resource", 3))
	m.jobs = append(m.jobs, Job{Object: "resource", Members: []Member{{Name: "file", DType: quant.DTypeU8, Elements: 3, Data: strings.NewReader("abc")}}})
	return m
}

func (m *model) create(t testing.TB, folder string) *format.Writer {
	w := must(format.Create(filepath.Join(folder, "m.ninfer"), m.directory, format.WriteOptions{MaxFileBytes: 4 << 20}))
	t.Cleanup(func() { _ = w.Abort() })
	return w
}

// inOnePiece encodes an object with a single call, from float32 values.
func inOnePiece(o format.Object, job Job) ([]byte, quant.Loss) {
	if o.Kind == format.KindResource {
		return contents(job.Members[0]), quant.Loss{}
	}
	var values []byte
	for _, m := range job.Members {
		for word := range slices.Chunk(contents(m), m.DType.Size()) {
			values = append(append(values, []byte{0, 0}[:4-len(word)]...), word...)
		}
	}
	data, planes := make([]byte, o.Bytes), must(o.Format.Planes(o.Shape))
	return data, must(must(quant.View(o.Format, planes.Rows, planes.Cols, data)).Encode(values, quant.DTypeF32))
}

// The members end inside a tile of scales, and the object takes several chunks.
func TestImportsNVFP4AcrossChunks(t *testing.T) {
	const rows, cols, cut, divisor = 1280, 5120, 500, 1.5
	words := quant.Words{Base: contents(random("codes", quant.DTypeBF16, rows*cols/4)), Scales: make([]byte, rows*cols/16)}
	for i := range words.Scales {
		words.Scales[i] = byte(i % 0x7F)
	}
	member := func(begin, end int) Member {
		return Member{DType: quant.DTypeF32, Elements: int64(end-begin) * cols, Import: func(dst quant.Matrix, first int) error {
			dst.Divisor, first = divisor, begin+first
			return dst.Import(quant.Words{Base: words.Base[first*cols/2:][:dst.Rows*cols/2], Scales: words.Scales[first*cols/16:][:dst.Rows*cols/16]})
		}}
	}
	m := new(model)
	m.add(quant.NVFP4, []int64{rows, cols}, member(0, cut), member(cut, rows))
	m.jobs[0].Divisor = divisor
	w := m.create(t, t.TempDir())
	result, got := must(Run(t.Context(), w, m.jobs, Options{})), make([]byte, m.directory.Objects[0].Bytes)
	must(w.ReadAt(got, 0))
	if want := must(quant.Assemble(quant.NVFP4, rows, cols, words, divisor)); !bytes.Equal(got, want) || result.Objects[0].SHA256 != sha256.Sum256(want) {
		t.Error("other bytes or another digest")
	}
}

func TestRunMatchesEncodingInOnePiece(t *testing.T) {
	m := newModel()
	w := m.create(t, t.TempDir())
	var encoded, hashed int64
	result := must(Run(t.Context(), w, m.jobs, Options{
		Encoded: func(n int64) { encoded += n },
		Hashed:  func(n int64) { hashed += n },
	}))
	if err := w.Commit(); err != nil {
		t.Fatal(err)
	}
	f := must(format.Open(result.Files[0].Path))
	defer f.Close()
	for i, o := range m.directory.Objects {
		want, loss := inOnePiece(o, m.jobs[i])
		got := result.Objects[i]
		if !bytes.Equal(must(f.Bytes(o.ID)), want) || got.SHA256 != sha256.Sum256(want) || got.ID != o.ID {
			t.Errorf("%s: other bytes or another digest", o.ID)
		}
		// The sums are taken in another order, and those of groups begin in float32.
		if !cmp.Equal(got.Loss, loss, cmpopts.EquateApprox(1e-6, 0)) {
			t.Errorf("%s: loss %+v, want %+v", o.ID, got.Loss, loss)
		}
	}
	const sourceBytes = 2*(4501*1000+3<<20-5+380+1) + 4*(5+10+7*64) + 3
	if encoded != sourceBytes || SourceBytes(m.jobs) != sourceBytes {
		t.Errorf("progress reached %d of %d, want %d", encoded, SourceBytes(m.jobs), sourceBytes)
	}
	for _, file := range result.Files {
		if hashed -= file.Bytes; file.SHA256 != sha256.Sum256(must(os.ReadFile(file.Path))) {
			t.Errorf("%s has another digest", file.Path)
		}
	}
	if hashed != 0 {
		t.Errorf("the progress of hashing is off by %d", hashed)
	}
}

// readerFunc lets a test watch or spoil a member's reads.
type readerFunc func([]byte, int64) (int, error)

func (f readerFunc) ReadAt(p []byte, offset int64) (int, error) { return f(p, offset) }

func (m *Member) afterRead(hook func(p []byte, offset int64) error) {
	data := m.Data
	m.Data = readerFunc(func(p []byte, offset int64) (int, error) {
		n, err := data.ReadAt(p, offset)
		if err := hook(p, offset); err != nil {
			return 0, err
		}
		return n, err
	})
}

func TestWorkersChangeNothing(t *testing.T) {
	m, folder := newModel(), t.TempDir()
	m.jobs[0].Members[0].afterRead(func(_ []byte, offset int64) error {
		if offset == 0 { // later chunks finish first
			time.Sleep(30 * time.Millisecond)
		}
		return nil
	})
	run := func(workers int) Result {
		w := m.create(t, folder)
		defer func() { _ = w.Abort() }()
		return must(Run(t.Context(), w, m.jobs, Options{Workers: workers}))
	}
	want := run(1)
	for _, workers := range []int{2, 16} {
		if diff := cmp.Diff(want, run(workers)); diff != "" {
			t.Errorf("%d workers: %s", workers, diff)
		}
	}
}

func (m *Member) spoil(element int, value float32) {
	data := contents(*m)
	word := binary.LittleEndian.AppendUint32(nil, math.Float32bits(value))
	copy(data[element*m.DType.Size():], word[4-m.DType.Size():])
	m.Data = bytes.NewReader(data)
}

func TestFailuresLeaveNothing(t *testing.T) {
	nan, cancelled := float32(math.NaN()), context.Canceled.Error()
	tests := []struct {
		name  string
		spoil func(jobs []Job, options *Options, cancel func())
		want  string
	}{
		{"NaN in a later member", func(j []Job, _ *Options, _ func()) { j[0].Members[1].spoil(1900*1000+17, nan) },
			"key: row 1900, column 17 is NaN"},
		{"infinity in a direct tensor", func(j []Job, _ *Options, _ func()) { j[1].Members[0].spoil(2<<20+9, float32(math.Inf(-1))) },
			"direct: row 2, column 9 is infinite"},
		{"too large, in a row of several members", func(j []Job, _ *Options, _ func()) {
			b := &j[2].Members[1]
			b.Cols, b.FirstRow = 5, 100
			b.spoil(8, 1<<30)
		}, "b: row 101, column 3 is 1.073741824e+09, which q6_g64_fp16 cannot hold"},
		{"short source", func(j []Job, _ *Options, _ func()) { j[3].Members[0].Data = strings.NewReader("x") },
			"reading q8: unexpected EOF"},
		{"read error", func(j []Job, _ *Options, _ func()) {
			j[0].Members[0].afterRead(func([]byte, int64) error { return errors.New("bad sector") })
		}, "reading query: bad sector"},
		{"wrong element count", func(j []Job, _ *Options, _ func()) { j[3].Members[0].Elements-- },
			"it has 448 elements, but its sources have 447"},
		{"unknown source type", func(j []Job, _ *Options, _ func()) { j[3].Members[0].DType = "BOOL" }, `type "BOOL"`},
		{"cancelled while encoding", func(_ []Job, o *Options, cancel func()) { o.Encoded = func(int64) { cancel() } }, cancelled},
		{"cancelled before hashing", func(j []Job, o *Options, cancel func()) {
			left := SourceBytes(j)
			o.Encoded = func(n int64) {
				if left -= n; left == 0 {
					cancel()
				}
			}
		}, cancelled},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			m, folder, options := newModel(), t.TempDir(), Options{Workers: 8}
			tt.spoil(m.jobs, &options, cancel)
			if _, err := Run(ctx, m.create(t, folder), m.jobs, options); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got error %v, want %q", err, tt.want)
			}
			wantEmpty(t, folder)
		})
	}
}

func wantEmpty(t *testing.T, folder string) {
	t.Helper()
	if left := must(os.ReadDir(folder)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

type fullDisk struct {
	*format.Writer
	room atomic.Int64
}

func (d *fullDisk) WriteAt(p []byte, offset int64) (int, error) {
	if d.room.Add(-int64(len(p))) < 0 {
		return 0, syscall.ENOSPC
	}
	return d.Writer.WriteAt(p, offset)
}

func TestFullDiskLeavesNothing(t *testing.T) {
	m, folder := newModel(), t.TempDir()
	disk := &fullDisk{Writer: m.create(t, folder)}
	disk.room.Store(5 << 20)
	if _, err := Run(t.Context(), disk, m.jobs, Options{Workers: 8}); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got error %v", err)
	}
	wantEmpty(t, folder)
}

// BenchmarkRun converts 1.1 GB, read from one file again and again, into TMPDIR.
func BenchmarkRun(b *testing.B) {
	const rows, cols = 17408, 5120
	folder, member := b.TempDir(), random("weight", quant.DTypeBF16, rows*cols)
	source := must(os.Create(filepath.Join(folder, "source")))
	defer source.Close()
	must(source.Write(contents(member)))
	member.Data = source
	m := new(model)
	for _, f := range slices.Repeat([]quant.Format{quant.Q4, quant.Q4, quant.Q5}, 2) {
		m.add(f, []int64{rows, cols}, member)
	}
	b.SetBytes(SourceBytes(m.jobs))
	for b.Loop() {
		w := must(format.Create(filepath.Join(folder, "m.ninfer"), m.directory, format.WriteOptions{}))
		must(Run(b.Context(), w, m.jobs, Options{}))
		b.StopTimer()
		if err := w.Abort(); err != nil {
			b.Fatal(err)
		}
		b.StartTimer()
	}
}
