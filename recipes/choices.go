package recipes

import (
	"slices"

	"ninferkit/format"
	"ninferkit/format/quant"
)

// Model is all that a recipe can see of a model.
type Model struct {
	MoE        bool        // a mixture of experts, as opposed to a dense model
	Parameters []Parameter // in the order in which patterns match them
	Sources    []string    // the names of the checkpoints on offer besides [BaseSource]
}

// Parameter describes one logical weight. The first segment of its name is its
// component, and a segment after "layers" is its layer.
type Parameter struct {
	Name   string
	Shape  []int64      // at least one axis; rows are the first
	Format quant.Format // what it is stored as if no rule says otherwise
	Inputs []string     // the activations it multiplies; any makes it a projection
	Source string       // where it comes from if no rule says otherwise; "" for [BaseSource]
	Method Method       // likewise; "" for the format's usual one
}

// BaseSource names the checkpoint that is being converted.
const BaseSource = "base"

// Method says how values become the words of a format.
type Method string

// The methods.
const (
	CastDirect    Method = "cast_direct"    // round each value to a direct format
	GroupedAbsmax Method = "grouped_absmax" // scale each group by its largest magnitude
	GroupedSearch Method = "grouped_search" // give each group the scale of least error
	GroupedGPTQ   Method = "grouped_gptq"   // also feed rounding errors forward, by the statistics of the input
	FP8RowMaxabs  Method = "fp8_row_maxabs" // scale each row by its largest magnitude
	ImportEncoded Method = "import_encoded" // copy the words of a source that has the format already
)

// GroupedMethods returns the methods that round values to the formats q4 to q8.
func GroupedMethods() []Method { return []Method{GroupedAbsmax, GroupedSearch, GroupedGPTQ} }

func (m Method) writes(f quant.Format) bool {
	if slices.Contains(GroupedMethods(), m) {
		return usualMethod(f) == GroupedAbsmax
	}
	return m == usualMethod(f) || m == ImportEncoded && f.GroupSize() > 0
}

func usualMethod(f quant.Format) Method {
	switch {
	case f == quant.FP8:
		return FP8RowMaxabs
	case f == quant.NVFP4:
		return ImportEncoded
	case f.GroupSize() > 0:
		return GroupedAbsmax
	}
	return CastDirect
}

// Choices is what recipes decide for a model.
type Choices struct {
	Parameters []Choice // one for each of the model's, in its order
	Groups     []Group  // in the order declared
	Aliases    []Alias  // in the order shared
}

// Choice is what recipes decide for one parameter.
type Choice struct {
	Name       string
	Selections []Selection // cover its rows in order; empty for an alias
	Uses       []Use       // one for each input
	Separate   bool        // it is not to be fused with others by default
}

// Selection says how the rows from Begin up to End of a parameter are stored.
type Selection struct {
	Begin, End int64
	Format     quant.Format
	Method     Method
	Source     string
	Layout     string // "" unless a rule spelled it out
}

// Compatible reports whether two selections can be stored in one object. As in
// NInfer, a layout that is spelled out differs from the same one left unset.
func (s Selection) Compatible(other Selection) bool {
	return s.Format == other.Format && s.Method == other.Method && s.Layout == other.Layout
}

// Use is one application of a projection to an activation.
type Use struct {
	Input        string
	Policy       format.Policy
	InputDivisor float32 // 0 if there is none
}

// Group is an object that a rule asked for. Its members belong to one component
// and to no other group, and have one selection each, all compatible.
type Group struct {
	Members []string
	Shape   []int64 // nil unless the rule gave one
	Origin  string  // the rule's file:line:column
}

// Alias is a parameter that stores nothing and uses the bytes of Target, which
// has the same shape and is not an alias.
type Alias struct {
	Name, Target string
}
