package format

import (
	"encoding/json"

	"ninferkit/internal/ordered"
)

// MarshalJSON returns the directory's text, without padding. Members come in
// the order and spelling of NInfer's converter.
func (d Directory) MarshalJSON() ([]byte, error) {
	return ordered.Marshal(members(
		"components", named(d.Components, Component.member),
		"objects", listed(d.Objects, Object.record),
		"bindings", named(d.Bindings, Binding.member),
		"uses", listed(d.Uses, Use.record),
		"metadata", openObject(d.Metadata),
		"provenance", openObject(d.Provenance),
		"files", listed(d.Files, Segment.record),
	))
}

// members builds an object from alternating keys and values.
func members(pairs ...any) ordered.Object {
	object := make(ordered.Object, len(pairs)/2)
	for i := range object {
		object[i] = ordered.Member{Key: pairs[2*i].(string), Value: pairs[2*i+1]}
	}
	return object
}

func named[T any](items []T, member func(T) (string, any)) ordered.Object {
	object := make(ordered.Object, len(items))
	for i, item := range items {
		object[i].Key, object[i].Value = member(item)
	}
	return object
}

func listed[T any](items []T, record func(T) ordered.Object) []ordered.Object {
	list := make([]ordered.Object, len(items))
	for i, item := range items {
		list[i] = record(item)
	}
	return list
}

func openObject(text json.RawMessage) any {
	if len(text) == 0 {
		return ordered.Object{}
	}
	return text
}

func (c Component) member() (string, any) {
	record := members("config", openObject(c.Config))
	if c.Target != "" {
		record.Set("target", c.Target)
	}
	if len(c.Resources) > 0 {
		record.Set("resources", named(c.Resources, func(r Resource) (string, any) { return r.Role, r.Object }))
	}
	if p := c.Proposal; p != nil && p.Rows == 0 {
		record.Set("proposal", members("domain", "full"))
	} else if p != nil {
		record.Set("proposal", members("domain", "indexed", "rows", p.Rows))
	}
	return c.Name, record
}

func (o Object) record() ordered.Object {
	if o.Kind == KindResource {
		return members("id", o.ID, "encoding", o.Encoding, "offset", o.Offset, "bytes", o.Bytes, "kind", o.Kind)
	}
	return members("id", o.ID, "shape", o.Shape, "format", o.Format, "layout", o.Layout,
		"offset", o.Offset, "bytes", o.Bytes, "kind", o.Kind)
}

func (b Binding) member() (string, any) {
	var record ordered.Object
	if b.Object != "" {
		record.Set("object", b.Object)
	}
	if len(b.Parts) > 0 {
		record.Set("parts", listed(b.Parts, func(p Part) ordered.Object {
			return members("object", p.Object, "range", []int64{p.Begin, p.End})
		}))
	}
	return b.Name, record
}

func (u Use) record() ordered.Object {
	record := members("parameter", u.Parameter, "input", u.Input)
	if u.Policy != "" {
		record.Set("activation_policy", u.Policy)
	}
	if len(u.Auxiliaries) > 0 {
		record.Set("auxiliaries", named(u.Auxiliaries, Binding.member))
	}
	return record
}

func (s Segment) record() ordered.Object {
	var path any
	if s.Path != "" {
		path = s.Path
	}
	return members("path", path, "payload_bytes", s.PayloadBytes)
}
