package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ninferkit/internal/calibration"
	"ninferkit/internal/checkpoint"
	"ninferkit/internal/gptq"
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
		case !keepsColumns(weight):
			return a, reshaped
		case !gptq.Enough(a):
			return a, fewTokens
		default:
			return a, ""
		}
	}
	return calibration.Activation{}, noStatistics
}
