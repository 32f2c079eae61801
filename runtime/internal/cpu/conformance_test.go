package cpu

import (
	"flag"
	"testing"

	"ninferkit/runtime/internal/backend"
	"ninferkit/runtime/internal/backend/conformance"
)

var large = flag.Bool("large", false, "also test the full shapes of the real models, which takes minutes")

func TestConformance(t *testing.T) {
	for _, k := range kernelSets() {
		for name, precision := range map[string]conformance.Precision{"exact": conformance.FP32, "default": conformance.BF16} {
			t.Run(k.name+"/"+name, func(t *testing.T) {
				open := func(limits backend.Limits) (backend.Backend, error) {
					return newBackend(limits, Options{Exact: precision == conformance.FP32, Threads: 2}, k)
				}
				// Only the path that users take gets every case by default.
				conformance.Run(t, open, conformance.Options{
					Precision: precision, AnyWidth: true, Large: *large,
					Brief: precision == conformance.FP32 && !*large, Minimal: k == &portableKernels && !*large,
				})
			})
		}
	}
}
