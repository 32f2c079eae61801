package format

import (
	"encoding/json"
	"fmt"
	"slices"

	"ninferkit/format/quant"
	"ninferkit/internal/ordered"
)

// A Directory describes everything in an artifact. All its lists keep the
// order they have in the file.
type Directory struct {
	Components []Component
	Objects    []Object
	Bindings   []Binding
	Uses       []Use
	Metadata   json.RawMessage // a JSON object; nil is written as {}
	Provenance json.RawMessage // likewise
	Files      []Segment       // the entry file, then the parts
}

// A Component is a part of the model that an engine can switch on by itself.
type Component struct {
	Name      string
	Config    json.RawMessage // a JSON object that the architecture interprets
	Target    string          // the component that this one serves, if any
	Resources []Resource
	Proposal  *Proposal // on "text" only
}

// A Resource gives a role, such as "tokenizer.json", to a resource object.
type Resource struct {
	Role, Object string
}

// A Proposal announces a second output head, for drafting.
type Proposal struct {
	Rows int64 // tokens in the head's shortlist; 0 if it covers the whole vocabulary
}

// A Kind tells tensors from resources.
type Kind string

// The kinds of object.
const (
	KindTensor   Kind = "tensor"
	KindResource Kind = "resource"
)

const rawEncoding = "raw_bytes_v1"

// An Object is a stored range of the payload.
type Object struct {
	ID            string
	Kind          Kind
	Shape         []int64      // of a tensor; empty for a scalar
	Format        quant.Format // of a tensor
	Layout        string       // of a tensor
	Encoding      string       // of a resource
	Offset, Bytes int64
}

// NewTensor returns the record of a tensor. [Arrange] gives it an offset.
func NewTensor(id string, f quant.Format, shape []int64) (Object, error) {
	size, err := f.Size(shape)
	if err != nil {
		return Object{}, fmt.Errorf("object %q: %w", id, err)
	}
	return Object{ID: id, Kind: KindTensor, Shape: shape, Format: f, Layout: f.Layout(), Bytes: size}, nil
}

// NewResource returns the record of a resource. [Arrange] gives it an offset.
func NewResource(id string, size int64) Object {
	return Object{ID: id, Kind: KindResource, Encoding: rawEncoding, Bytes: size}
}

// Elements returns the number of values in a tensor.
func (o Object) Elements() int64 {
	count := int64(1)
	for _, n := range o.Shape {
		count *= n
	}
	return count
}

// A Binding says where a logical parameter is stored: in the whole of Object,
// or in Parts, one after another.
type Binding struct {
	Name   string // the parameter, or the role of an auxiliary
	Object string
	Parts  []Part
}

// A Part is the elements from Begin up to End of a tensor, counted in C order.
type Part struct {
	Object     string
	Begin, End int64
}

// A Policy says how far an engine may quantize activations.
type Policy string

// The policies, from the most precise.
const (
	A16Only Policy = "A16Only"
	AllowA8 Policy = "AllowA8"
	AllowA4 Policy = "AllowA4"
)

// A Use is the application of a parameter to one of the model's activations.
type Use struct {
	Parameter, Input string
	Policy           Policy // "" if none is recorded
	Auxiliaries      []Binding
}

// A Segment is the share of the payload that one file holds.
type Segment struct {
	Path         string // a name beside the entry file; "" for the entry itself
	PayloadBytes int64
}

// Component returns the component of that name and whether there is one.
func (d *Directory) Component(name string) (Component, bool) {
	i := slices.IndexFunc(d.Components, func(c Component) bool { return c.Name == name })
	if i < 0 {
		return Component{}, false
	}
	return d.Components[i], true
}

// Name returns the model's public name from the metadata, or "" if it has none.
func (d *Directory) Name() string {
	var metadata ordered.Object
	if metadata.UnmarshalJSON(d.Metadata) != nil {
		return ""
	}
	value, _ := metadata.Get("name")
	name, _ := value.(string)
	return name
}
