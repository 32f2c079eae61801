package pipeline

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"ninferkit/internal/arch"
	"ninferkit/internal/checkpoint"
	"ninferkit/recipes"
)

// account looks at the tensors that nothing was taken from. One that the model
// must have run with contradicts the config; the user is told of the others,
// once all that is needed has been found.
func (c *conversion) account(s *source, complete bool) (errs []error) {
	used := map[string]bool{} // by role
	expected := sync.OnceValue(c.expectedRoles)
	var unindexed []string
	for name := range s.used {
		used[checkpoint.Role(name)] = true
		if tensor, err := s.Tensor(name); err == nil && s.Unindexed(tensor) {
			unindexed = append(unindexed, tensor.File)
		}
	}
	slices.Sort(unindexed)
	for _, file := range slices.Compact(unindexed) {
		c.notef("using tensors of %s that the index does not list", s.Path(file))
	}
	var strays []string
	for _, name := range s.unused() {
		role := checkpoint.Role(name)
		module, isBias := strings.CutSuffix(role, ".bias")
		switch claim := c.contradiction(s, role); {
		case claim != "":
			return []error{fmt.Errorf("%s has the tensor %q, but its config says %s; supply the config that belongs to these weights", s.location, name, claim)}
		case strings.HasPrefix(role, "mtp.") && !c.model.MTP, strings.HasPrefix(role, "visual.") && c.model.Vision == nil, expected()[role]:
		case isBias && used[module+".weight"]:
			return []error{fmt.Errorf("%s has the bias %q, for which the architecture has no place; the model would not be the same without it", s.location, name)}
		case role == "lm_head.weight" && used["embed_tokens.weight"]:
			errs = append(errs, checkTied(s))
		default:
			strays = append(strays, name)
		}
	}
	if complete && len(strays) > 0 && c.isWhole(s) {
		c.notef("%d tensors of %s have no place in the model, such as %q; the report lists them", len(strays), s.location, strays[0])
	}
	if s.HasAdapter() {
		c.notef("%s also holds a LoRA adapter, which is not applied; merge it first if you want it", s.location)
	}
	return errs
}

// expectedRoles includes the tensors that a rule takes from another source.
func (c *conversion) expectedRoles() map[string]bool {
	roles := map[string]bool{}
	for _, p := range c.model.Parameters() {
		roles[checkpoint.Role(p.Source.Name)], roles[checkpoint.Role(p.Source.Unstacked)] = true, true
	}
	return roles
}

// isWhole reports whether a source is the one whose config describes its component.
func (c *conversion) isWhole(s *source) bool {
	return s.name == recipes.BaseSource || slices.Contains(arch.DrafterComponents, s.name)
}

// contradiction returns what the config says if a tensor is numbered beyond it.
func (c *conversion) contradiction(s *source, role string) string {
	m := c.model
	type limit struct {
		before, key string
		count       int
	}
	var limits []limit
	if s.name == recipes.BaseSource {
		limits = []limit{{"layers.", "num_hidden_layers", len(m.Text.Layers)}}
		if m.MTP {
			limits = append(limits, limit{"mtp.layers.", "mtp_num_hidden_layers", 1})
		}
		if m.Vision != nil {
			limits = append(limits, limit{"visual.blocks.", "depth", m.Vision.Depth})
		}
		if layer, _, ok := strings.Cut(role, ".mlp.experts."); ok {
			limits = append(limits, limit{layer + ".mlp.experts.", "num_experts", m.Text.MoE.Experts})
		}
	}
	for _, d := range m.Drafters() {
		if s.name == d.Component {
			limits = []limit{{"layers.", "num_hidden_layers", len(d.Layers)}}
		}
	}
	for _, l := range limits {
		rest, applies := strings.CutPrefix(role, l.before)
		number, _, _ := strings.Cut(rest, ".")
		if n, err := strconv.Atoi(number); applies && err == nil && n >= l.count {
			return fmt.Sprintf("that %s is %d", l.key, l.count)
		}
	}
	return ""
}

// checkTied refuses a head that was trained apart from the embedding which the
// config ties it to. Such a head differs everywhere, so a sample tells.
func checkTied(s *source) error {
	const sampleBytes = 64 << 10
	head, headErr := s.Tensor("lm_head.weight")
	embedding, embeddingErr := s.Tensor("embed_tokens.weight")
	if alike := headErr == nil && embeddingErr == nil && head.DType == embedding.DType; !alike {
		return nil
	}
	var samples [2][]byte
	for i, tensor := range []*checkpoint.Tensor{head, embedding} {
		var err error
		if samples[i], err = io.ReadAll(io.NewSectionReader(tensor.Data, 0, sampleBytes)); err != nil {
			return fmt.Errorf("reading %s: %w", s.Path(tensor.File), err)
		}
	}
	if bytes.Equal(samples[0], samples[1]) {
		return nil
	}
	return fmt.Errorf(`%s: the config ties the head to the embedding, but %q differs from it; set "tie_word_embeddings": false, or remove the tensor`,
		s.location, head.Name)
}
