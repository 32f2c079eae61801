package format

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"ninferkit/format/quant"
	"ninferkit/internal/ordered"
)

const maxRank = 16

// UnmarshalJSON reads a directory's text, and checks its members, their types,
// the placement of objects and every reference.
func (d *Directory) UnmarshalJSON(text []byte) error {
	value, err := ordered.Parse(text)
	if err != nil {
		return fmt.Errorf("directory: %w", err)
	}
	var fault error
	root := &node{value: value, fault: &fault}
	root.closed("components", "objects", "bindings", "uses", "metadata", "provenance", "files")
	*d = Directory{
		Components: entries(root.member("components"), decodeComponent),
		Objects:    elements(root.member("objects"), decodeObject),
		Bindings:   entries(root.member("bindings"), decodeBinding),
		Uses:       elements(root.member("uses"), decodeUse),
		Metadata:   root.optional("metadata").open(),
		Provenance: root.optional("provenance").open(),
		Files:      elements(root.member("files"), decodeSegment),
	}
	if metadata := root.optional("metadata"); metadata != nil {
		metadata.optional("name").id()
	}
	if fault != nil {
		return fault
	}
	return d.check()
}

func decodeComponent(n *node) Component {
	n.closed("config", "target", "resources", "proposal")
	c := Component{
		Name:      n.key,
		Config:    n.member("config").open(),
		Target:    n.optional("target").id(),
		Resources: entries(n.optional("resources"), func(r *node) Resource { return Resource{r.key, r.id()} }),
	}
	if proposal := n.optional("proposal"); proposal != nil {
		proposal.require(c.Name == "text", `is allowed on "text" only`)
		c.Proposal = decodeProposal(proposal)
	}
	return c
}

func decodeProposal(n *node) *Proposal {
	domain := n.member("domain")
	if domain.id() == "full" {
		n.closed("domain")
		return &Proposal{}
	}
	domain.require(domain.id() == "indexed", `must be "full" or "indexed"`)
	n.closed("domain", "rows")
	return &Proposal{Rows: n.member("rows").positive()}
}

func decodeObject(n *node) Object {
	kind := n.member("kind")
	o := Object{
		ID:     n.member("id").id(),
		Kind:   Kind(kind.id()),
		Offset: n.member("offset").unsigned(),
		Bytes:  n.member("bytes").positive(),
	}
	if o.Kind == KindResource {
		n.closed("id", "kind", "offset", "bytes", "encoding")
		o.Encoding = n.member("encoding").id()
		return o
	}
	kind.require(o.Kind == KindTensor, `must be "tensor" or "resource"`)
	n.closed("id", "kind", "offset", "bytes", "shape", "format", "layout")
	o.Shape = decodeShape(n.member("shape"))
	o.Format = quant.Format(n.member("format").id())
	o.Layout = n.member("layout").id()
	return o
}

func decodeShape(n *node) []int64 {
	shape := elements(n, (*node).positive)
	n.require(len(shape) <= maxRank, "has more than 16 dimensions")
	room := int64(math.MaxInt64)
	for _, size := range shape {
		room /= max(size, 1)
	}
	n.require(room > 0, "has more than 2^63-1 elements")
	return shape
}

func decodeBinding(n *node) Binding {
	n.closed("object", "parts")
	n.require(len(n.object()) == 1, `must have either "object" or "parts"`)
	b := Binding{Name: n.key, Object: n.optional("object").id()}
	if parts := n.optional("parts"); parts != nil {
		b.Parts = elements(parts, decodePart)
		parts.require(len(b.Parts) > 0, "must not be empty")
	}
	return b
}

func decodePart(n *node) Part {
	n.closed("object", "range")
	p := Part{Object: n.member("object").id()}
	span := n.member("range")
	if ends := elements(span, (*node).unsigned); len(ends) == 2 {
		p.Begin, p.End = ends[0], ends[1]
	}
	span.require(p.Begin < p.End, "must be [begin, end] with begin below end")
	return p
}

func decodeUse(n *node) Use {
	n.closed("parameter", "input", "activation_policy", "auxiliaries")
	u := Use{
		Parameter:   n.member("parameter").id(),
		Input:       n.member("input").id(),
		Auxiliaries: entries(n.optional("auxiliaries"), decodeBinding),
	}
	if policy := n.optional("activation_policy"); policy != nil {
		u.Policy = Policy(policy.id())
		policy.require(slices.Contains([]Policy{A16Only, AllowA8, AllowA4}, u.Policy), "must be A16Only, AllowA8 or AllowA4")
	}
	return u
}

func decodeSegment(n *node) Segment {
	n.closed("path", "payload_bytes")
	s := Segment{PayloadBytes: n.member("payload_bytes").positive()}
	path := n.member("path")
	if n.key == "0" {
		path.require(path.value == nil, "must be null")
		return s
	}
	s.Path = path.id()
	// IsLocal also refuses "..", and on Windows drive letters and device names.
	path.require(filepath.IsLocal(s.Path) && s.Path != "." && !strings.ContainsAny(s.Path, `/\`),
		"must name a file beside the entry")
	return s
}
