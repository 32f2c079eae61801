package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"ninferkit/format"
	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	"ninferkit/internal/artifact"
)

// The tables say how old names become parameters. Shapes and inputs come from the architecture.

const (
	resourcePrefix = "frontend/"
	divisorSuffix  = "/input_scale_divisor"
	eachExpert     = "experts/*/"
)

var renames = strings.NewReplacer(
	"text/draft_head_token_ids", arch.ProposalTokenIDs, "text/draft_head", arch.ProposalHead,
	"mtp/layer/", "mtp/layers/0/", "moe/shared_down", "moe/shared/down",
)

var visionRenames = strings.NewReplacer("/norm1/", "/norm1_", "/norm2/", "/norm2_", "/norm/", "/norm_")

// fused lists the parameters that an object stacks, by the last two segments of its name.
var fused = map[string][]string{
	"attention/query_key":            {"query", "key"},
	"attention/gate_value":           {"gate", "value"},
	"attention/query_key_gate_value": {"query", "key", "gate", "value"},
	"attention/query_key_value":      {"query", "key", "value"},
	"attention/qkv":                  {"query", "key", "value"},
	"attention/qkv_bias":             {"query_bias", "key_bias", "value_bias"},
	"gdn/query_key":                  {"query", "key"},
	"gdn/value_z":                    {"value", "z"},
	"gdn/query_key_value_z":          {"query", "key", "value", "z"},
	"gdn/a_b_projection":             {"a_projection", "b_projection"},
	"mlp/gate_up":                    {"gate", "up"},
	"moe/router_shared_gate":         {"router", "shared_score"},
	"moe/routed_gate_up":             {eachExpert + "gate", eachExpert + "up"},
	"moe/routed_down":                {eachExpert + "down"},
	"moe/shared_gate_up":             {"shared/gate", "shared/up"},
}

// twins lists further parameters of a fused object, each with the one whose rows it shares.
var twins = map[string][][2]string{
	"attention/query_key_value": {{"context_key", "key"}, {"context_value", "value"}},
}

// divided lists the parameters that an activation divisor serves, by the two segments before its suffix.
var divided = map[string][]string{
	"attention/input_projection":  {"query", "key", "gate", "value"},
	"attention/output_projection": {"output"},
	"gdn/input_projection":        {"query", "key", "value", "z"},
	"gdn/output_projection":       {"output"},
	"mlp/gate_up_projection":      {"gate", "up"},
	"mlp/down_projection":         {"down"},
}

var policies = map[quant.Format]format.Policy{quant.NVFP4: format.AllowA4, quant.FP8: format.AllowA8}

// A binder works out the bindings and uses that an old file implies.
type binder struct {
	format.Directory
	model      *arch.Model
	parameters map[string]arch.Parameter
	formats    map[string]quant.Format // of the parameters bound so far
	divisors   map[string]string       // object by parameter
}

// bind returns the version 3 directory of these objects.
func bind(m model, objects []format.Object) (format.Directory, error) {
	b := &binder{parameters: map[string]arch.Parameter{}, formats: map[string]quant.Format{}, divisors: map[string]string{}}
	b.Components, b.Objects = m.components(objects), objects
	var err error
	if b.model, err = arch.FromArtifact(b.Components); err != nil {
		return b.Directory, err
	}
	parameters := b.model.Parameters()
	for _, p := range parameters {
		b.parameters[p.Name] = p
	}
	faults := b.addResources()
	for _, o := range objects {
		if err := b.add(o); err != nil {
			faults = append(faults, fmt.Errorf("object %q %w", o.ID, err))
		}
	}
	for _, p := range parameters {
		if b.formats[p.Name] == "" {
			faults = append(faults, fmt.Errorf("no object holds %s", p.Name))
		}
	}
	if shown := 10; len(faults) > shown {
		faults = append(faults[:shown], fmt.Errorf("and %d more", len(faults)-shown))
	}
	if faults != nil {
		return b.Directory, fmt.Errorf("its objects are not those of %s:\n%w", m.id, errors.Join(faults...))
	}
	b.addUses()
	return b.Directory, nil
}

func (b *binder) addResources() (faults []error) {
	for i, c := range b.model.Components() {
		for _, role := range c.Resources {
			id := resourcePrefix + role
			if !slices.ContainsFunc(b.Objects, func(o format.Object) bool { return o.ID == id && o.Kind == format.KindResource }) {
				faults = append(faults, fmt.Errorf("resource %q is missing", id))
			}
			b.Components[i].Resources = append(b.Components[i].Resources, format.Resource{Role: role, Object: id})
		}
	}
	return faults
}

func (b *binder) add(o format.Object) error {
	if o.Kind == format.KindResource {
		for _, c := range b.Components {
			if slices.ContainsFunc(c.Resources, func(r format.Resource) bool { return r.Object == o.ID }) {
				return nil
			}
		}
		return errors.New("is not a resource of this model")
	}
	name := renames.Replace(o.ID)
	if strings.HasPrefix(name, arch.ComponentVision+"/") {
		name = visionRenames.Replace(name)
	}
	if operation, ok := strings.CutSuffix(name, divisorSuffix); ok {
		return b.addDivisor(o, operation)
	}
	if group, key := splitName(name); fused[key] != nil {
		return b.addFused(o, group, key)
	}
	if p, ok := b.parameters[name]; ok && !slices.Equal(o.Shape, p.Shape) {
		return fmt.Errorf("has shape %v, not %v", o.Shape, p.Shape)
	}
	return b.addBinding(o, format.Binding{Name: name, Object: o.ID})
}

// splitName returns a name without its last segment, and its last two segments.
func splitName(name string) (group, key string) {
	group, last := path.Split(name)
	return group, path.Base(group) + "/" + last
}

func (b *binder) addBinding(o format.Object, binding format.Binding) error {
	if _, ok := b.parameters[binding.Name]; !ok {
		return fmt.Errorf("would hold %s, which the model does not have", binding.Name)
	}
	if b.formats[binding.Name] != "" {
		return fmt.Errorf("holds %s, and so does an earlier one", binding.Name)
	}
	b.Bindings, b.formats[binding.Name] = append(b.Bindings, binding), o.Format
	return nil
}

func (b *binder) addFused(o format.Object, group, key string) error {
	members := fused[key]
	if strings.HasPrefix(members[0], eachExpert) && b.model.Text.IsMoE() {
		members = nil
		for expert := range b.model.Text.MoE.Experts {
			for _, member := range fused[key] {
				members = append(members, strings.Replace(member, "*", fmt.Sprint(expert), 1))
			}
		}
	}
	parts := map[string][]format.Part{}
	var shape []int64
	var next int64
	for _, member := range members {
		p := b.parameters[group+member]
		end := next + format.Object{Shape: p.Shape}.Elements()
		parts[member], next = []format.Part{{Object: o.ID, Begin: next, End: end}}, end
		if err := b.addBinding(o, format.Binding{Name: group + member, Parts: parts[member]}); err != nil {
			return err
		}
		if shape == nil {
			shape = append([]int64{0}, p.Shape[1:]...)
		}
		shape[0] += p.Shape[0]
	}
	for _, twin := range twins[key] {
		if err := b.addBinding(o, format.Binding{Name: group + twin[0], Parts: parts[twin[1]]}); err != nil {
			return err
		}
	}
	if !slices.Equal(o.Shape, shape) {
		return fmt.Errorf("has shape %v, not %v", o.Shape, shape)
	}
	return nil
}

func (b *binder) addDivisor(o format.Object, operation string) error {
	group, key := splitName(operation)
	if o.Format != quant.FP32 || len(o.Shape) > 0 {
		return fmt.Errorf("is %s of shape %v, not one fp32 number", o.Format, o.Shape)
	}
	if divided[key] == nil || b.parameters[group+divided[key][0]].Name == "" {
		return errors.New("is the divisor of no projection of this model")
	}
	for _, member := range divided[key] {
		b.divisors[group+member] = o.ID
	}
	return nil
}

func (b *binder) addUses() {
	for _, binding := range b.Bindings {
		for _, input := range b.parameters[binding.Name].Inputs {
			use := format.Use{Parameter: binding.Name, Input: input, Policy: cmp.Or(policies[b.formats[binding.Name]], format.A16Only)}
			if object := b.divisors[binding.Name]; object != "" {
				use.Auxiliaries = []format.Binding{{Name: artifact.InputDivisor, Object: object}}
			}
			b.Uses = append(b.Uses, use)
		}
	}
}
