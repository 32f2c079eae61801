package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"ninferkit/format/quant"
	"ninferkit/internal/calibration"
	"ninferkit/internal/checkpoint"
	"ninferkit/internal/gptq"
	"ninferkit/internal/pipeline/encode"
	"ninferkit/internal/pipeline/locate"
	"ninferkit/internal/pipeline/plan"
	"ninferkit/recipes"
)

// CalibrationSource names the source that is a file of activation statistics.
const CalibrationSource = "calibration"

// statistics is that file, open.
type statistics struct {
	*calibration.File
	found    locate.File
	data     checkpoint.File
	location string
}

// A Fallback is a parameter for which grouped_search stood in for grouped_gptq.
type Fallback struct {
	Parameter string `json:"parameter"`
	Reason    string `json:"reason"`
}

// Why grouped_gptq cannot be used, in the order in which the user is told.
const (
	noStatistics = "no statistics of the input"
	fewTokens    = "too few tokens of the input"
	reshaped     = "stored in another shape"
)

// applyMethod makes the option Method that of all rows that are rounded in groups.
func (c *conversion) applyMethod(choices *recipes.Choices) {
	for _, choice := range choices.Parameters {
		for i, s := range choice.Selections {
			if c.Method != "" && slices.Contains(recipes.GroupedMethods(), s.Method) {
				choice.Selections[i].Method = c.Method
			}
		}
	}
}

// ownMethods lists the methods in use that NInfer's converter lacks.
func (c *conversion) ownMethods() []recipes.Method {
	return slices.DeleteFunc(recipes.GroupedMethods(), func(m recipes.Method) bool {
		return m == recipes.GroupedAbsmax || !slices.ContainsFunc(c.choices.Parameters, func(choice recipes.Choice) bool {
			return slices.ContainsFunc(choice.Selections, func(s recipes.Selection) bool { return s.Method == m })
		})
	})
}

// prepareMethods opens the statistics if a method needs them, and says where
// they fall short.
func (c *conversion) prepareMethods(ctx context.Context) error {
	if !slices.Contains(c.ownMethods(), recipes.GroupedGPTQ) {
		if c.Sources[CalibrationSource] != "" && c.opened(CalibrationSource) == nil && !c.fitting {
			c.notef("--source %s has no effect without the method %s; add --method %[2]s", CalibrationSource, recipes.GroupedGPTQ)
		}
		return nil
	}
	if err := c.openStatistics(ctx); err != nil {
		return err
	}
	missed, used := map[string][]string{}, false
	for _, weight := range c.plan.Weights {
		for _, m := range weight.Members {
			if weight.Method != recipes.GroupedGPTQ {
				continue
			} else if _, reason := c.statistics.inputOf(weight, m); reason != "" {
				missed[reason] = append(missed[reason], m.Parameter.Name)
			} else {
				used = true
			}
		}
	}
	if !used && len(missed[fewTokens]) > 0 {
		return fmt.Errorf("%s has too few tokens for any parameter; run serve calibrate on a longer text", c.statistics.location)
	}
	for _, reason := range []string{noStatistics, fewTokens, reshaped} {
		if names := missed[reason]; len(names) > 0 {
			c.notef("%s stands in for %s in %d of the parameters, such as %s: %s", recipes.GroupedSearch, recipes.GroupedGPTQ, len(names), names[0], reason)
		}
	}
	return nil
}

func (c *conversion) openStatistics(ctx context.Context) (err error) {
	s := &statistics{location: c.Sources[CalibrationSource]}
	if s.location == "" {
		return fmt.Errorf("%s needs --source %s=STATS; make that file with serve calibrate, or use %s, which needs no data",
			recipes.GroupedGPTQ, CalibrationSource, recipes.GroupedSearch)
	}
	if s.data, err = s.fetch(ctx, c); err != nil {
		return fmt.Errorf("--source %s: %w", CalibrationSource, err)
	}
	c.statistics = s
	if s.File, err = calibration.Open(s.data, s.data.Size()); err != nil {
		return fmt.Errorf("%s: %w", s.location, err)
	}
	for _, p := range c.model.Parameters() {
		for _, input := range p.Inputs {
			if a, ok := s.Activation(input); ok && int64(a.Width) != p.Shape[len(p.Shape)-1] {
				return fmt.Errorf("%s is of another model: its %s has %d columns, and %s has %d; run serve calibrate on this one",
					s.location, input, a.Width, p.Name, p.Shape[len(p.Shape)-1])
			}
		}
	}
	return nil
}

// fetch opens the file, and downloads it first if all of it will be read.
func (s *statistics) fetch(ctx context.Context, c *conversion) (checkpoint.File, error) {
	found, file, err := c.finder.Open(ctx, s.location)
	if s.found = found; err != nil || found.Hub == nil || c.dry {
		return file, err
	}
	if err := errors.Join(file.Close(), found.Hub.Fetch(ctx, found.Name)); err != nil {
		return nil, err
	}
	return found.Open(ctx, found.Name)
}

// inputOf returns the statistics for a member of an object, or why there are
// none to use. Of several inputs, the first that has any counts.
func (s *statistics) inputOf(weight plan.Weight, m plan.Member) (_ calibration.Activation, reason string) {
	for _, input := range m.Parameter.Inputs {
		switch a, ok := s.Activation(input); {
		case !ok:
		case slices.ContainsFunc(weight.Members, func(m plan.Member) bool {
			return m.Parameter.Shape[len(m.Parameter.Shape)-1] != weight.Shape[1]
		}):
			return a, reshaped
		case !gptq.Enough(a):
			return a, fewTokens
		default:
			return a, ""
		}
	}
	return calibration.Activation{}, noStatistics
}

// setEncoders gives an object's job its method, if that is not the format's usual one.
func (c *conversion) setEncoders(job *encode.Job, weight plan.Weight) {
	if weight.Method != recipes.GroupedSearch && weight.Method != recipes.GroupedGPTQ {
		return
	}
	job.Encode = func(dst quant.Matrix, src []byte, t quant.DType) (quant.Loss, error) { return dst.Search(src, t, nil) }
	if weight.Method != recipes.GroupedGPTQ || c.statistics == nil { // as when only the source's values are wanted
		return
	}
	byInput := map[string]*feedback{}
	for i, m := range weight.Members {
		a, reason := c.statistics.inputOf(weight, m)
		if reason != "" {
			c.fallbacks[weight.ID] = append(c.fallbacks[weight.ID], Fallback{m.Parameter.Name, reason})
			continue
		}
		if byInput[a.Name] == nil {
			byInput[a.Name] = c.statistics.newFeedback(a)
		}
		byInput[a.Name].left.Add(job.Members[i].Elements)
		job.Members[i].Encode = byInput[a.Name].encode
	}
}

// A feedback holds an activation's factors only from the first row that needs
// them to the last, so memory grows with the workers and not with the model.
type feedback struct {
	factors func() (*gptq.Factors, error)
	left    atomic.Int64 // elements
}

func (s *statistics) newFeedback(a calibration.Activation) *feedback {
	return &feedback{factors: sync.OnceValues(func() (*gptq.Factors, error) {
		factors, err := gptq.Prepare(s.File, a)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.location, err)
		}
		return factors, nil
	})}
}

func (f *feedback) encode(dst quant.Matrix, src []byte, t quant.DType) (quant.Loss, error) {
	factors, err := f.factors()
	if err != nil {
		return quant.Loss{}, err
	}
	if f.left.Add(-int64(dst.Rows*dst.Cols)) == 0 {
		f.factors = nil
	}
	return factors.Encode(dst, src, t)
}
