package format

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"ninferkit/format/quant"
	"ninferkit/internal/fixture/budget"
)

// A hollowFile has a front, and zeros after it.
type hollowFile []byte

func (f hollowFile) ReadAt(p []byte, offset int64) (int, error) {
	clear(p)
	copy(p, f[min(offset, int64(len(f))):])
	return len(p), nil
}

func openHollow(layout *Layout) (*File, error) {
	front := append(header{entryMagic, uint64(len(layout.Text)), ID{}}.bytes(), layout.Text...)
	return NewReader("m", io.NewSectionReader(hollowFile(front), 0, layout.FileBytes()[0]), nil)
}

func TestLimitsRefuseInLittleMemory(t *testing.T) {
	if !budget.Capped(t, 128<<20) {
		return
	}
	for _, length := range []uint64{64<<20 + 1, 1 << 40, math.MaxUint64} {
		_, err := NewReader("m", io.NewSectionReader(hollowFile(header{entryMagic, length, ID{}}.bytes()), 0, 1<<50), nil)
		wantError(t, err, "the limit is 67108864")
	}

	d := sample()
	for i := range 63 {
		d.Components = append(d.Components, Component{Name: fmt.Sprint(i)})
	}
	_, err := Arrange(d, "m", 0)
	wantError(t, err, "65 components, above the limit of 64")

	d = sample()
	d.Objects = append(d.Objects, must(NewTensor("wide", quant.FP8, []int64{1, 1 << 24})))
	d.Bindings = []Binding{
		{Name: "whole", Parts: slices.Repeat([]Part{{"wide", 0, 1 << 24}}, 1000)},
		{Name: "crumbs", Parts: slices.Repeat([]Part{{"wide", 0, 1}}, 1000)},
	}
	file := must(openHollow(must(Arrange(d, "m", 0))))
	for _, b := range d.Bindings {
		_, err := file.Values(b.Name)
		wantError(t, err, "too many times")
	}
}

func TestArrangeWritesNoDirectoryBeyondTheLimit(t *testing.T) {
	d := sample()
	d.Provenance = slices.Concat([]byte(`{"p":"`), bytes.Repeat([]byte("x"), 64<<20), []byte(`"}`))
	_, err := Arrange(d, "m", 0)
	wantError(t, err, "above the limit of 67108864")
}

// arrangeAndOpen takes a directory with as many records as that of Qwen3.6-27B at scale 1.
func arrangeAndOpen(scale int) func() {
	d := Directory{Components: []Component{{Name: "text"}}}
	for i := range 1400 * scale {
		name := fmt.Sprintf("text/layers/%d/%s", i, strings.Repeat("x", 16))
		d.Objects = append(d.Objects, must(NewTensor(name, quant.Q4, []int64{64, 5120})))
		d.Bindings = append(d.Bindings, Binding{Name: name, Parts: []Part{{name, 0, 5120}}})
		d.Uses = append(d.Uses, Use{Parameter: name, Input: name, Policy: A16Only})
	}
	return func() { must(openHollow(must(Arrange(d, "m", 0)))) }
}

func TestDirectoryCostIsProportional(t *testing.T) { budget.Proportional(t, arrangeAndOpen) }

func BenchmarkScaleDirectory(b *testing.B) { budget.Scale(b, arrangeAndOpen) }
