package recipes

import (
	"errors"
	"math"
	"strconv"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// A yamlReader turns one file's syntax tree into nodes, expanding aliases.
type yamlReader struct {
	file    string
	faults  *faults
	anchors map[string]*node
	*tally
	failed bool
}

// parseYAML returns the file's one document, or nil after recording why not.
func parseYAML(src source, used *tally, faults *faults) (root *node) {
	r := &yamlReader{file: src.path, faults: faults, tally: used, anchors: map[string]*node{}}
	defer func() {
		// The YAML parser is not hardened against every malformed input.
		if recover() != nil {
			r.fail(nil, "the file is not valid YAML")
		}
		if r.failed {
			root = nil
		}
	}()
	if body := r.document(src.data); body != nil {
		return r.convert(body)
	}
	return nil
}

func (r *yamlReader) position(t *token.Token) position {
	if t == nil {
		return position{r.file, 1, 1}
	}
	return position{r.file, t.Position.Line, t.Position.Column}
}

func (r *yamlReader) fail(t *token.Token, message string, args ...any) {
	r.failed = true
	r.faults.add(r.position(t), message, args...)
}

func (r *yamlReader) document(data []byte) ast.Node {
	tokens := r.tokenize(data)
	if r.failed {
		return nil
	}
	file, err := parser.Parse(tokens, 0)
	if err != nil {
		var syntax yaml.Error
		if errors.As(err, &syntax) {
			r.fail(syntax.GetToken(), "invalid YAML: %s%s", syntax.GetMessage(), syntaxHint(tokens, syntax.GetToken()))
		} else {
			r.fail(nil, "invalid YAML: %v", err)
		}
		return nil
	}
	var body ast.Node
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if body != nil {
			r.fail(doc.Start, "a second YAML document begins here; a recipe file holds one")
		}
		body = doc.Body
	}
	if body == nil {
		r.fail(nil, `the recipe is empty; begin it with "version: 1"`)
	}
	return body
}

func (r *yamlReader) convert(tree ast.Node) *node {
	n := &node{at: r.position(tree.GetToken())}
	switch tree := tree.(type) {
	case *ast.MappingNode:
		if !tree.IsFlowStyle && len(tree.Values) > 0 {
			n.at = r.position(tree.Values[0].Key.GetToken())
		}
		n.value = r.mapping(tree.Values)
	case *ast.SequenceNode:
		items := make([]*node, len(tree.Values))
		for i, item := range tree.Values {
			items[i] = r.convert(item)
		}
		n.value = items
	case *ast.AnchorNode:
		n = r.convert(tree.Value)
		r.anchors[tree.Name.GetToken().Value] = n
	case *ast.AliasNode:
		name := tree.Value.GetToken().Value
		if anchor, ok := r.anchors[name]; ok {
			return r.expand(anchor, tree.GetToken())
		}
		r.fail(tree.GetToken(), "YAML reads *%s as an alias, and no anchor has that name; if it is a pattern, put it in quotes", name)
	case *ast.LiteralNode:
		n.value = tree.Value.Value
	case *ast.BoolNode:
		n.value = tree.Value
	case *ast.NullNode:
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.InfinityNode, *ast.NanNode:
		n.value = scalar(tree.GetToken())
		if _, isNumber := n.value.(float64); isNumber {
			n.digits = tree.GetToken().Value
		}
	default:
		r.fail(tree.GetToken(), "a recipe has no use for a YAML %s; write a plain value", tree.Type().YAMLName())
	}
	return n
}

// scalar reads numbers itself, so that 010 is ten and 1e-3 is no string.
func scalar(t *token.Token) any {
	quoted := t.Type == token.SingleQuoteType || t.Type == token.DoubleQuoteType
	if x, err := strconv.ParseFloat(t.Value, 64); err == nil && !quoted && !math.IsInf(x, 0) && !math.IsNaN(x) {
		return x
	}
	return t.Value
}

func (r *yamlReader) mapping(pairs []*ast.MappingValueNode) map[string]*node {
	fields := map[string]*node{}
	for _, pair := range pairs {
		key, value := pair.Key.GetToken(), r.convert(pair.Value)
		if !pair.Key.IsMergeKey() {
			value.keyAt = r.position(key)
			fields[key.Value] = value
			continue
		}
		for _, merged := range value.each() {
			if merged.fields() == nil {
				r.fail(key, "<< needs a mapping to merge")
			}
			for name, field := range merged.fields() {
				if fields[name] == nil {
					fields[name] = field
				}
			}
		}
	}
	return fields
}

// expand copies an anchored value, within a budget: aliases of aliases can
// otherwise turn a few lines into gigabytes.
func (r *yamlReader) expand(n *node, alias *token.Token) *node {
	clone := *n
	r.values++
	r.text += len(n.text())
	if r.values > maxValues || r.text > maxText {
		if !r.failed {
			r.fail(alias, "aliases expand to more than a recipe may hold (%d values, %d MiB)", maxValues, maxText>>20)
		}
		clone.value = nil
	}
	switch value := clone.value.(type) {
	case []*node:
		items := make([]*node, len(value))
		for i, item := range value {
			items[i] = r.expand(item, alias)
		}
		clone.value = items
	case map[string]*node:
		fields := make(map[string]*node, len(value))
		for key, field := range value {
			r.text += len(key)
			fields[key] = r.expand(field, alias)
		}
		clone.value = fields
	}
	return &clone
}
