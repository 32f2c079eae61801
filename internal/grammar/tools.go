package grammar

import "sync"

// The markup of a call, which is written
//
//	<tool_call>
//	<function=NAME>
//	<parameter=KEY>
//	VALUE
//	</parameter>
//	</function>
//	</tool_call>
const (
	callOpen       = "<tool_call>"
	callClose      = "</function>\n</tool_call>"
	parameterOpen  = "<parameter="
	parameterClose = "</parameter>"
)

// What strings may hold without being taken for markup. A bare one has no
// carriage return either, which at its end would be read as part of the line break.
var (
	answerText   = lazily(`^(?![^]*` + callOpen + `)`)
	argumentText = lazily(`^(?![^]*(?:` + parameterOpen + `|` + parameterClose + `))`)
	bareText     = lazily(`^(?![^]*(?:` + parameterOpen + `|` + parameterClose + `|\r))`)

	anyBareText = sync.OnceValue(func() *textRule { return newTextRule(new(budget), bareText(), 0, unbounded, false) })
)

// answerTerm returns everything that may follow the think block.
func answerTerm(ts *terms, spec Spec) *term {
	w, work := callWriter{jsonWriter{ts}}, new(budget)
	var document *term
	if spec.Schema != nil {
		text := anyText
		if len(spec.Tools) > 0 {
			text = answerText()
		}
		document = w.value(newBuilder(work, text).build(spec.Schema))
	}
	text := ts.leaf(prose{marker: callOpen, without: true})
	switch calls := w.calls(signatures(work, spec), spec.OneCall); {
	case calls != nil && spec.MustCall:
		return ts.seq(ts.literal(callOpen), calls)
	case document != nil:
		return ts.either(document, ts.seq(ts.literal(callOpen), calls))
	default:
		return ts.either(text, ts.seq(ts.leaf(prose{marker: callOpen}), calls))
	}
}

// callWriter makes the terms that spell tool calls.
type callWriter struct{ jsonWriter }

// calls matches one call or several, from just after the first opening tag.
func (w callWriter) calls(tools []*signature, single bool) *term {
	if len(tools) == 0 {
		return nil
	}
	return w.deferred(&tools[0], func() *term {
		var options []*term
		for _, tool := range tools {
			options = append(options, w.seq(w.literal(tool.name+">\n"), w.arguments(callPlace{tool: tool})))
		}
		call := w.seq(w.literal("\n<function="), w.choice(options))
		if single {
			return call
		}
		return w.seq(call, w.either(w.end, w.seq(w.literal("\n"+callOpen), w.calls(tools, false))))
	})
}

type callPlace struct {
	tool  *signature
	given marks
}

// arguments matches parameters in any order, each once, and the end of the call.
func (w callWriter) arguments(at callPlace) *term {
	return w.deferred(at, func() *term {
		var next []*term
		closer := w.literal(callClose)
		for i, p := range at.tool.parameters {
			if at.given.has(i) {
				continue
			}
			if p.required {
				closer = nil
			}
			next = append(next, w.argument(w.literal(p.name), p, callPlace{at.tool, at.given.with(i)}))
		}
		if other := at.tool.other; other != nil {
			next = append(next, w.argument(w.leaf(at.tool.otherNames.start()), other, at))
		}
		return w.either(closer, w.seq(w.literal(parameterOpen), w.choice(next)))
	})
}

func (w callWriter) argument(name *term, p *parameter, after callPlace) *term {
	value := w.deferred(p, func() *term {
		options := []*term{w.value(&p.json)}
		for _, word := range p.words {
			options = append(options, w.literal(word))
		}
		for _, rule := range p.bare {
			options = append(options, w.leaf(rule.start()))
		}
		return w.seq(w.choice(options), w.literal("\n"+parameterClose+"\n"))
	})
	return w.seq(name, w.literal(">\n"), value, w.arguments(after))
}
