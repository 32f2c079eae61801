package pipeline

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"ninferkit/internal/calibration"
	"ninferkit/internal/pipeline/encode"
	"ninferkit/internal/pipeline/fit"
	"ninferkit/internal/pipeline/plan"
)

// So much of each object is enough to know its error within a few percent.
const sampleRows, sampleValues = 256, 1 << 19

// measure makes a unit of each object whose format is free.
func (f *fitter) measure(ctx context.Context) error {
	free := slices.DeleteFunc(slices.Clone(f.plan.Weights), func(w plan.Weight) bool { return !f.isFree(w) })
	if len(free) == 0 {
		return fmt.Errorf("the recipe %s stores no text weights as q4 to q8, so there is nothing to choose; start from one that does", f.Recipe)
	}
	readers := map[string][]encode.Member{}
	for _, job := range f.jobs {
		readers[job.Object] = job.Members
	}
	var done, total atomic.Int64
	for _, weight := range free {
		total.Add(weight.Bytes)
	}
	f.units = make([]fit.Unit, len(free))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(f.Threads)
	for i, weight := range free {
		group.Go(func() (err error) {
			if err = ctx.Err(); err == nil {
				f.units[i], err = f.measureObject(weight, readers[weight.ID])
				f.Progress("sampling", done.Add(weight.Bytes), total.Load())
			}
			return err
		})
	}
	return group.Wait()
}

func (f *fitter) measureObject(weight plan.Weight, readers []encode.Member) (fit.Unit, error) {
	unit := fit.Unit{Method: weight.Method}
	for _, candidate := range fit.Formats {
		size, err := candidate.Size(weight.Shape)
		if err != nil {
			return unit, err
		}
		unit.Options = append(unit.Options, fit.Option{Format: candidate, Bytes: size})
	}
	energies := map[string][]float32{}
	for i, m := range weight.Members {
		reader := readers[i]
		unit.Parameters = append(unit.Parameters, m.Parameter.Name)
		values, err := sample(reader, max(min(sampleRows, sampleValues/reader.Cols)/len(readers), 1))
		if err != nil {
			return unit, fmt.Errorf("reading %s: %w", reader.Name, err)
		}
		energy, err := f.statistics.energy(weight, m, energies)
		if err != nil {
			return unit, err
		}
		for j, o := range unit.Options {
			relative, err := fit.RelativeError(o.Format, values, reader.Cols, energy)
			if err != nil {
				return unit, fmt.Errorf("a sample of %s: %w", reader.Name, err)
			}
			unit.Options[j].Harm += float64(relative * fit.Sensitivity(&f.model.Text, m.Parameter))
		}
	}
	return unit, nil
}

// sample returns at most so many rows, evenly spread.
func sample(m encode.Member, most int) ([]float32, error) {
	cols := int64(m.Cols)
	rows := m.Elements / cols
	n := min(rows, int64(most))
	values := make([]float32, n*cols)
	for i := range n {
		if err := readMember(m, i*rows/n*cols, values[i*cols:][:cols]); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// energy returns the summed square of each column of a member's input, or nil
// if that is not known. Known holds those that were read before.
func (s *statistics) energy(weight plan.Weight, m plan.Member, known map[string][]float32) ([]float32, error) {
	if s == nil {
		return nil, nil
	}
	a, reason := s.inputOf(weight, m)
	if reason != "" {
		return nil, nil
	}
	for block := 0; len(known[a.Name]) < a.Width; block++ {
		sums, err := s.Block(a.Name, block)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.location, err)
		}
		_, n := a.Columns(block)
		for i := range n {
			known[a.Name] = append(known[a.Name], sums[calibration.Triangle(i)+i])
		}
	}
	return known[a.Name], nil
}
