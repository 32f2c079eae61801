package artifact_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"ninferkit/format"
	"ninferkit/format/quant"
	"ninferkit/internal/artifact"
	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/artifact/diff"
	"ninferkit/internal/artifact/page"
	"ninferkit/internal/artifact/verify"
	"ninferkit/internal/fixture/budget"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %q", err, text)
	}
}

func (d *draft) open() *artifact.File { return artifacttest.Must(d.image(0).open()) }

func TestLongRowsAreRefusedInLittleMemory(t *testing.T) {
	if !budget.Capped(t, 128<<20) {
		return
	}
	for f, shape := range map[quant.Format][]int64{quant.Q4: {1, 1 << 32}, quant.NVFP4: {128, 1<<17 + 64}} {
		d := small(1)
		d.addTensor("wide", f, shape...)
		d.Bindings = append(d.Bindings, format.Binding{Name: "wide", Object: "wide"})
		file := d.open()
		_, err := diff.Compare(t.Context(), file, file, diff.Options{})
		wantError(t, err, "the limit is 16777216")
		checks := artifacttest.Must(verify.Run(t.Context(), file, verify.Options{NoHashes: true}))
		wantError(t, checks.Checks[3].Err(), "the limit is 16777216")
	}
}

func TestLargeReportsAreRefusedInLittleMemory(t *testing.T) {
	if !budget.Capped(t, 192<<20) {
		return
	}
	_, err := page.ParseConversion(slices.Concat([]byte(`{"methods":[`), bytes.Repeat([]byte("{},"), 2<<20), []byte("{}]}")), "")
	wantError(t, err, "above the limit of 524288")
	_, err = page.ParseConversion(make([]byte, 128<<20+1), "")
	wantError(t, err, "limit of 128 MiB")
}

func TestDiffRefusesEndlessRereading(t *testing.T) {
	for name, part := range map[string]format.Part{"all of a tensor": {Object: "o", End: 1 << 20}, "one value of a long row": {Object: "o", End: 1}} {
		t.Run(name, func(t *testing.T) {
			d := small(1)
			d.addTensor("o", quant.FP8, 1, 1<<20)
			d.Bindings = append(d.Bindings, format.Binding{Name: "again", Parts: slices.Repeat([]format.Part{part}, 1000)})
			_, err := diff.Compare(t.Context(), d.open(), d.open(), diff.Options{})
			wantError(t, err, "over 16 passes")
		})
	}
}

// NVFP4 is read 128 rows at a time, which here is 32 times the other side's block.
func TestDiffReadsWideTilesOnce(t *testing.T) {
	var files []*artifact.File
	for _, f := range []quant.Format{quant.Q4, quant.NVFP4} {
		d := small(1)
		d.addTensor("o", f, 128, 1<<16)
		d.Bindings = append(d.Bindings, format.Binding{Name: "wide", Object: "o"})
		files = append(files, d.open())
	}
	if _, err := diff.Compare(t.Context(), files[0], files[1], diff.Options{}); err != nil {
		t.Error(err)
	}
}

type countedBlob struct {
	artifact.Blob
	open *int
}

func (b countedBlob) Close() error {
	*b.open--
	return nil
}

func TestAWrongPartIsOpenedOnce(t *testing.T) {
	sound, open := artifacttest.Must(small(1).image(40<<10).open()), 0
	entry := artifacttest.Must(sound.Stored.Raw(0))
	data := make([]byte, entry.Size())
	artifacttest.Must(entry.ReadAt(data, 0))
	file := artifacttest.Must(artifact.New("m", blob{front: data, size: entry.Size()}, func(string) (artifact.Blob, error) {
		open++
		return countedBlob{blob{size: 5000}, &open}, nil
	}))
	if checks := artifacttest.Must(verify.Run(t.Context(), file, verify.Options{})); checks.OK || open != len(file.Files)-1 {
		t.Errorf("%d parts were opened %d times", len(file.Files)-1, open)
	}
	if artifacttest.Check(t, file.Close()); open != 0 {
		t.Errorf("%d parts stay open", open)
	}
}

// shapes make an artifact of some size: a usual one, and then those that were
// built to make some loop run over a list for each member of another.
var shapes = map[string]func(n int) *draft{
	"layers": func(n int) *draft { return small(n / 100) },
	"prefixes": func(n int) *draft {
		d := small(1)
		for i := range n {
			name := fmt.Sprint(i, "/p")
			d.addTensor(name, quant.FP32, 1)
			d.Bindings = append(d.Bindings, format.Binding{Name: name, Object: name})
		}
		return d
	},
	"pieces and uses": func(n int) *draft {
		d := small(1)
		d.Bindings = append(d.Bindings, format.Binding{Name: "p", Parts: slices.Repeat([]format.Part{{Object: "divisor", End: 1}}, n)})
		for i := range n {
			d.Uses = append(d.Uses, format.Use{Parameter: "p", Input: fmt.Sprint(i)})
		}
		return d
	},
	"auxiliaries": func(n int) *draft {
		d := small(1)
		for i := range n {
			d.Uses[0].Auxiliaries = append(d.Uses[0].Auxiliaries, format.Binding{Name: fmt.Sprint(i), Object: "divisor"})
		}
		return d
	},
	"roles of one resource": func(n int) *draft {
		d := small(1)
		d.Objects = append(d.Objects, format.NewResource("r", 100*int64(n)))
		for i := range n {
			d.Components[0].Resources = append(d.Components[0].Resources, format.Resource{Role: fmt.Sprint(i), Object: "r"})
		}
		return d
	},
	"keys under a long key": func(n int) *draft {
		d, config := small(1), []byte(`{"`+strings.Repeat("k", 10*n)+`":{"":0`)
		for i := range n {
			config = fmt.Appendf(config, `,"%d":0`, i)
		}
		d.Components = append(d.Components, format.Component{Name: "other", Config: append(config, "}}"...)})
		return d
	},
}

func examining(t testing.TB, shape string, size int) func(scale int) func() {
	return func(scale int) func() {
		m := shapes[shape](size * scale).image(0)
		return func() {
			file := artifacttest.Must(m.open())
			if _, differences := examine(t, file, file); differences == nil || !differences.Equal {
				t.Errorf("diff gives %+v", differences)
			}
		}
	}
}

func TestCommandsTakeProportionalMemory(t *testing.T) {
	for shape := range shapes {
		t.Run(shape, func(t *testing.T) { budget.Proportional(t, examining(t, shape, 400)) })
	}
}

// At 1x, "layers" has the 64 of Qwen3.6-27B.
func BenchmarkScaleCommands(b *testing.B) {
	for _, shape := range slices.Sorted(maps.Keys(shapes)) {
		b.Run(shape, func(b *testing.B) { budget.Scale(b, examining(b, shape, 3200)) })
	}
}
