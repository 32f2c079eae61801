package arch

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"ninferkit/format/quant"
)

// The parameters of the proposal head.
const (
	ProposalHead     = "proposal/head"
	ProposalTokenIDs = "proposal/token_ids"
)

// Parameter is a logical weight: what the forward pass multiplies or adds,
// however a checkpoint or an artifact happens to store it. Its slices are
// shared between layers and must not be changed.
type Parameter struct {
	Name   string // such as "text/layers/3/attention/query"
	Shape  []int64
	Direct quant.Format // its format when it is not quantized
	Inputs []string     // the activations it is applied to; only projections have any
	Source Source
}

// Component returns the first segment of the parameter's name.
func (p Parameter) Component() string {
	component, _, _ := strings.Cut(p.Name, "/")
	return component
}

// A Feed is the kind of activation that a parameter multiplies.
type Feed int

// The kinds of activation.
const (
	FeedOther  Feed = iota // none, or the final one that a head reads
	FeedStream             // the residual stream after a block's norm
	FeedInner              // values from inside a block
)

// Feed returns the kind of the parameter's first input.
func (p Parameter) Feed() Feed {
	switch {
	case len(p.Inputs) == 0 || strings.HasSuffix(p.Inputs[0], "final_hidden"):
		return FeedOther
	case strings.HasSuffix(p.Inputs[0], "input"):
		return FeedStream
	}
	return FeedInner
}

// steering are the projections whose results steer a block, each with the one
// beside it whose result passes through.
var steering = map[string]string{
	"query": "value", "key": "value", "z": "value", "a_projection": "value", "b_projection": "value",
	"context_key": "context_value", "gate": "up",
}

// Carrier names the projection that carries the parameter's input through its block:
// the value of a mixer, or the up of a gated MLP. Any other parameter names itself.
func (p Parameter) Carrier() string {
	block, own := path.Split(p.Name)
	if own == "gate" && strings.HasSuffix(block, "/attention/") {
		return block + "value"
	}
	return block + cmp.Or(steering[own], own)
}

// Source says where a checkpoint keeps a parameter's values. With no take set,
// they are all of the tensor's elements in order. ProposalTokenIDs, which comes
// from a ranking, has the zero Source.
type Source struct {
	Tensor

	Spans      []Span // take these runs of the tensor's [Source.Rows]
	Transposed bool   // take [C,1,W] as [W,C]
	Shortlist  bool   // take the rows that ProposalTokenIDs lists

	// Unstacked is set for an expert, whose Tensor is the stack of all experts.
	// It names the tensor that holds it alone in checkpoints that have no stack.
	Unstacked string
}

// Rows returns the length of the tensor's leading axis. The rows of a stack of
// experts are counted through all its matrices.
func (s Source) Rows() int64 {
	if s.Unstacked != "" {
		return s.Shape[0] * s.Shape[1]
	}
	return s.Shape[0]
}

// Tensor is the name and shape of a tensor in a checkpoint.
type Tensor struct {
	Name  string
	Shape []int64
}

// Span is a half-open range of rows.
type Span struct{ Begin, End int64 }

// Parameters returns the logical parameters in the order that fixes an
// artifact's objects and bindings.
func (m *Model) Parameters() []Parameter { return m.list(new(listing)).parameters }

// Groups returns the packing groups in order of preference: the names of
// parameters that one kernel reads, and that share an object when they can.
func (m *Model) Groups() [][]string { return m.list(&listing{groupsOnly: true}).groups }

// A listing is the tables of a whole model, laid out under their prefixes.
type listing struct {
	parameters []Parameter
	groups     [][]string
	groupsOnly bool
}

func (m *Model) list(l *listing) *listing {
	t := &m.Text
	ffn := mlpTable(t)
	if t.IsMoE() {
		ffn = moeTable(t)
	}
	blocks := map[LayerKind]table{
		FullAttention:   blockTable(t, attentionTable(t), ffn),
		LinearAttention: blockTable(t, gdnTable(t), ffn),
	}
	if !l.groupsOnly { // a mixture has tens of thousands, and growing into them is slow
		l.parameters = make([]Parameter, 0, (len(t.Layers)+2)*len(blocks[LinearAttention].rows))
	}
	l.add("text/", "", textTable(m))
	for i, kind := range t.Layers {
		l.addLayer("text/", m.textPrefix+"layers.", i, blocks[kind])
	}
	if m.MTP {
		l.add("mtp/", "mtp.", mtpTable(t))
		l.addLayer("mtp/", "mtp.layers.", 0, blocks[FullAttention])
	}
	if v := m.Vision; v != nil {
		l.add("vision/", "model.visual.", visionTable(v))
		for i := range v.Depth {
			l.addLayer("vision/", "model.visual.blocks.", i, visionLayerTable(v))
		}
		l.add("vision/merger/", "model.visual.merger.", mergerTable(v, t))
	}
	for _, d := range m.Drafters() {
		l.addDrafter(d, t)
	}
	if m.Proposal != nil {
		l.add("proposal/", "", proposalTable(m))
	}
	return l
}

func (l *listing) addLayer(prefix, sourcePrefix string, i int, t table) {
	l.add(fmt.Sprintf("%slayers/%d/", prefix, i), fmt.Sprintf("%s%d.", sourcePrefix, i), t)
}

func (l *listing) add(prefix, sourcePrefix string, t table) {
	if l.groupsOnly {
		t.rows = nil
	}
	for _, r := range t.rows {
		p := Parameter{Name: prefix + r.name, Shape: r.shape, Direct: r.source.direct, Source: r.source.Source}
		p.Source.Name = sourcePrefix + p.Source.Name
		if p.Source.Unstacked != "" {
			p.Source.Unstacked = sourcePrefix + p.Source.Unstacked
		}
		if p.Source.Shape == nil && p.Source.Name != "" {
			p.Source.Shape = r.shape
		}
		for input := range strings.FieldsSeq(r.inputs) {
			p.Inputs = append(p.Inputs, strings.Replace(input, "~", prefix, 1))
		}
		l.parameters = append(l.parameters, p)
	}
	for _, group := range t.groups {
		names := slices.Clone(group)
		for i := range names {
			names[i] = prefix + names[i]
		}
		l.groups = append(l.groups, names)
	}
}

// A table lists the parameters of one part of a model, relative to a prefix.
type table struct {
	rows   []row
	groups [][]string
}

type row struct {
	name   string
	shape  []int64
	source origin
	inputs string // separated by spaces; "~" stands for the prefix
}

// An origin is a Source being written down, with the direct format it gets.
type origin struct {
	Source
	direct quant.Format
}

func dims(sizes ...int) []int64 {
	shape := make([]int64, len(sizes))
	for i, size := range sizes {
		shape[i] = int64(size)
	}
	return shape
}

// from names a tensor. Its shape is needed only if it is not the parameter's.
func from(tensor string, shape ...int) origin {
	o := origin{Source{Tensor: Tensor{Name: tensor}}, quant.BF16}
	if len(shape) > 0 {
		o.Shape = dims(shape...)
	}
	return o
}

func (o origin) as(direct quant.Format) origin {
	o.direct = direct
	return o
}

func (o origin) rows(begin, end int) origin { return o.every(0, 1, begin, end) }

// every takes rows begin..end from each of n blocks of stride rows.
func (o origin) every(stride, n, begin, end int) origin {
	o.Spans = make([]Span, n)
	for i := range n {
		o.Spans[i] = Span{int64(i*stride + begin), int64(i*stride + end)}
	}
	return o
}

func (o origin) or(unstacked string) origin {
	o.Unstacked = unstacked
	return o
}

func (o origin) transposed() origin {
	o.Transposed = true
	return o
}
