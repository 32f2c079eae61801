package recipes

// A node is a YAML value that remembers where it was written. Its methods treat
// nil as an absent value.
type node struct {
	at, keyAt position
	value     any    // nil, bool, float64, string, []*node or map[string]*node
	digits    string // a number as it was written
	faulty    bool
}

func (n *node) field(key string) *node { return n.fields()[key] }

func (n *node) fields() map[string]*node { return valueAs[map[string]*node](n) }

func (n *node) items() []*node { return valueAs[[]*node](n) }

func (n *node) text() string { return valueAs[string](n) }

// each returns the items of a list, or else the value alone.
func (n *node) each() []*node {
	if n == nil || n.items() != nil {
		return n.items()
	}
	return []*node{n}
}

func valueAs[T any](n *node) (value T) {
	if n != nil {
		value, _ = n.value.(T)
	}
	return value
}

// plain returns the value as encoding/json would have decoded it.
func (n *node) plain() any {
	switch value := n.value.(type) {
	case []*node:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = item.plain()
		}
		return items
	case map[string]*node:
		fields := make(map[string]any, len(value))
		for key, field := range value {
			fields[key] = field.plain()
		}
		return fields
	}
	return n.value
}
