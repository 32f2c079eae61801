package main

import (
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"

	"ninferkit/internal/arch"
	"ninferkit/internal/atomicfile"
	"ninferkit/internal/calibration"
)

// writeStatistics stores the statistics of just enough random tokens for every
// input of a checkpoint. The time that grouped_gptq takes does not depend on them.
func writeStatistics(model, path string) error {
	config, err := os.ReadFile(filepath.Join(model, "config.json"))
	if err != nil {
		return err
	}
	m, err := arch.FromCheckpoint(config, []string{arch.ComponentText})
	if err != nil {
		return err
	}
	return atomicfile.Write(path, func(out io.Writer) error {
		w, written := calibration.NewWriter(out), map[string]bool{}
		for _, p := range m.Parameters() {
			if len(p.Inputs) == 0 || written[p.Inputs[0]] {
				continue
			}
			written[p.Inputs[0]] = true
			sums := calibration.NewSums(p.Inputs[0], int(p.Shape[1]))
			tokens := make([]float32, sums.Block*sums.Width)
			for i := range tokens {
				tokens[i] = rand.Float32() - 0.5
			}
			sums.Add(tokens)
			if err := w.Write(sums); err != nil {
				return err
			}
		}
		return w.Close()
	})
}
