package cuda

import (
	"strings"
	"testing"

	"ninferkit/internal/fixture"
	"ninferkit/runtime/internal/backend"
	"ninferkit/runtime/internal/backend/conformance"
)

func needGPU(t testing.TB) {
	t.Helper()
	if _, err := openCard(0); err != nil {
		fixture.NoGPU(t, err)
	}
}

func TestConformance(t *testing.T) {
	needGPU(t)
	for _, tt := range []struct {
		name    string
		options Options
		large   bool
	}{
		{"this card", Options{}, true},
		// Most of the suite is too small to fill a real card, which then splits the keys
		// of attention and the rows of a product.
		{"two multiprocessors", Options{Multiprocessors: 2}, false},
		{"two multiprocessors of sm_80", Options{Multiprocessors: 2, SharedBytes: 99 << 10, Portable: true}, false},
		{"launches of a CMP 170HX", Options{Multiprocessors: 70, SharedBytes: 163 << 10, Portable: true, NoGraphs: true}, false},
		{"launches of an RTX 3090", Options{Multiprocessors: 82, SharedBytes: 99 << 10, Portable: true}, false},
		{"launches of an RTX 4090", Options{Multiprocessors: 128, SharedBytes: 99 << 10, Portable: true}, false},
		{"launches of an RTX 5090", Options{Multiprocessors: 170, SharedBytes: 99 << 10}, false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			open := func(limits backend.Limits) (backend.Backend, error) { return New(limits, tt.options) }
			conformance.Run(t, open, conformance.Options{Precision: conformance.BF16, Large: tt.large && !testing.Short(), Minimal: testing.Short()})
		})
	}
}

func TestRunningOutOfMemoryIsExplainedAndSurvived(t *testing.T) {
	needGPU(t)
	for _, tt := range []struct {
		name    string
		options Options
		width   int
		want    string
	}{
		{"the cap", Options{MemoryCap: 1 << 30}, 1 << 18, "cap of 1024 MiB"},
		{"the card", Options{}, 1 << 29, "out of memory"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			b, err := New(backend.Limits{Columns: 1024, Outputs: 1, Slots: 1, Context: 64, Pages: 1}, tt.options)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := b.NewBuffer(backend.PerColumn, tt.width); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("error = %v, want one about %q", err, tt.want)
			}
			if _, err := b.NewBuffer(backend.PerColumn, 16); err != nil {
				t.Errorf("a small buffer afterwards: %v", err)
			}
			if err := b.Close(); err != nil || b.Device().Allocated != 0 {
				t.Errorf("Close = %v, leaving %d bytes", err, b.Device().Allocated)
			}
		})
	}
}
