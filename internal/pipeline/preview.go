package pipeline

import (
	"cmp"
	"context"
	"path/filepath"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/artifact/compat"
)

// A Preview is what a conversion would write.
type Preview struct {
	Layout  *format.Layout
	Model   *arch.Model
	Verdict compat.Verdict
	Repairs []Repair
	Notes   []string
}

// Plan prepares as [Convert] does, and finds the same faults, from text files
// and tensor headers alone. It downloads no weights, writes no output, and does
// without Options.Out.
func Plan(ctx context.Context, options Options) (*Preview, error) {
	c := newConversion(options)
	defer c.close()
	c.dry = true
	if err := c.prepare(ctx); err != nil {
		return nil, err
	}
	layout, err := format.Arrange(c.plan.Directory, filepath.Base(cmp.Or(c.Out, "model.ninfer")), c.MaxFileBytes)
	if err != nil {
		return nil, err
	}
	return &Preview{layout, c.model, c.verdict, c.repairs, c.notes}, nil
}
