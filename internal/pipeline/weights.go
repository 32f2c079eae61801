package pipeline

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"

	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	"ninferkit/internal/pipeline/encode"
	"ninferkit/recipes"
)

// Weights gives the values that a conversion would quantize, by parameter. It
// is safe for concurrent use.
type Weights struct {
	Model *arch.Model

	conversion *conversion
	members    map[string][]encode.Member // by parameter, in the order of its rows
}

// OpenWeights finds the tensors of the model that options describe, and
// downloads them if they are on the Hub. It reads no resources. Options.Recipe
// may be empty, and matters only for its source rules. With proposalIDs the model
// has a proposal head of those tokens.
func OpenWeights(ctx context.Context, options Options, proposalIDs []int32) (*Weights, error) {
	options.Proposal, options.ProposalRows, options.Ranking = len(proposalIDs) > 0, len(proposalIDs), ""
	if len(options.Components) == 0 {
		options.Components = []string{arch.ComponentText}
	}
	c := newConversion(options)
	c.proposalIDs = proposalIDs
	if err := c.prepareWeights(ctx); err != nil {
		c.close()
		return nil, err
	}
	jobs := map[string]encode.Job{}
	for _, job := range c.jobs {
		jobs[job.Object] = job
	}
	w := &Weights{Model: c.model, conversion: c, members: map[string][]encode.Member{}}
	for _, weight := range c.plan.Weights {
		for i, m := range weight.Members {
			w.members[m.Parameter.Name] = append(w.members[m.Parameter.Name], jobs[weight.ID].Members[i])
		}
	}
	for _, alias := range c.choices.Aliases {
		w.members[alias.Name] = w.members[alias.Target]
	}
	return w, nil
}

func (c *conversion) prepareWeights(ctx context.Context) (err error) {
	if c.Recipe == "" {
		c.recipe, err = recipes.Parse("no recipe", []byte("{version: 1, rules: []}"))
	} else {
		err = c.loadRecipes()
	}
	if err != nil {
		return err
	}
	if err := c.loadModel(ctx); err != nil {
		return err
	}
	for _, id := range c.proposalIDs {
		if id < 0 || int(id) >= c.model.Text.Vocab {
			return fmt.Errorf("the proposal head has token %d, but %s has %d tokens", id, c.Model, c.model.Text.Vocab)
		}
	}
	if c.choices, err = c.resolve(); err != nil {
		return err
	}
	tensors, err := c.findTensors(ctx)
	if err != nil {
		return err
	}
	for _, role := range c.roles() {
		c.resources[role] = resource{data: []byte{0}} // a plan gives each a place
	}
	if c.plan, err = c.makePlan(); err != nil {
		return err
	}
	c.jobs, err = c.makeJobs(tensors)
	return err
}

// Close closes the checkpoints.
func (w *Weights) Close() { w.conversion.close() }

// ReadValues fills dst with a parameter's elements in C order, from first on.
func (w *Weights) ReadValues(parameter string, first int64, dst []float32) error {
	members, ok := w.members[parameter]
	if !ok {
		return fmt.Errorf("%s has no parameter %s", w.conversion.Model, parameter)
	}
	for _, m := range members {
		if n := min(m.Elements-first, int64(len(dst))); n > 0 {
			if err := readMember(m, first, dst[:n]); err != nil {
				return fmt.Errorf("reading %s: %w", m.Name, err)
			}
			dst = dst[n:]
		}
		first = max(first-m.Elements, 0)
	}
	if len(dst) > 0 {
		return fmt.Errorf("%s is %d values shorter in %s", parameter, len(dst), w.conversion.Model)
	}
	return nil
}

func readMember(m encode.Member, first int64, dst []float32) error {
	stored, wide := make([]byte, len(dst)*m.DType.Size()), make([]byte, len(dst)*quant.DTypeF32.Size())
	if n, err := m.Data.ReadAt(stored, first*int64(m.DType.Size())); n < len(stored) {
		return err
	}
	row, err := quant.View(quant.FP32, 1, len(dst), wide)
	if err != nil {
		return err
	}
	if _, err := row.Encode(stored, m.DType); err != nil {
		return err
	}
	for i := range dst {
		dst[i] = math.Float32frombits(binary.LittleEndian.Uint32(wide[4*i:]))
	}
	return nil
}
