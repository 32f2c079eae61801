package chat

import (
	"regexp"
	"strings"
)

// The markup of a tool call.
const (
	callOpen       = "<tool_call>"
	callClose      = "</tool_call>"
	functionOpen   = "<function="
	functionClose  = "</function>"
	parameterOpen  = "<parameter="
	parameterClose = "</parameter>"

	markupSpace = " \t\r\n"
)

// A CallFault says why text that opened like a tool call is not one.
type CallFault string

const (
	faultName      CallFault = "invalid_tool_name"
	faultTool      CallFault = "undeclared_tool"
	faultRepeat    CallFault = "duplicate_parameter"
	faultStructure CallFault = "malformed_structure"
)

var toolName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// IsToolName reports whether name is made of letters, digits, "_" and "-".
func IsToolName(name string) bool { return toolName.MatchString(name) }

// parseCalls reads text that starts with <tool_call>. It returns the calls and
// the pieces of prose between and after them. One faulty call voids them all,
// since a client that ran the others would do half of what the model meant.
func (tools toolset) parseCalls(text string) (calls []ToolCall, prose []string, fault CallFault) {
	for text != "" {
		call, between, rest, fault := tools.nextCall(text)
		if fault != "" {
			return nil, nil, fault
		}
		if calls, text = append(calls, call), rest; between != "" {
			prose = append(prose, between)
		}
	}
	return calls, prose, ""
}

// nextCall reads the call that starts text, and the prose up to the next one.
func (tools toolset) nextCall(text string) (call ToolCall, prose, rest string, fault CallFault) {
	s := scanner{text[len(callOpen):]}
	if call, fault = tools.parseCall(&s); fault != "" {
		return ToolCall{}, "", "", fault
	}
	if !s.take(callClose) && strings.HasPrefix(callClose, s.rest) {
		return call, "", "", "" // the output ended in or before the closing tag
	}
	prose, _, _ = strings.Cut(s.rest, callOpen)
	return call, strings.Trim(prose, markupSpace), s.rest[len(prose):], ""
}

func (tools toolset) parseCall(s *scanner) (ToolCall, CallFault) {
	name, ok := s.tag(functionOpen)
	schema, declared := tools[name]
	switch {
	case !ok:
		return ToolCall{}, faultStructure
	case !IsToolName(name):
		return ToolCall{}, faultName
	case !declared:
		return ToolCall{}, faultTool
	}
	var members []string
	for seen := map[string]bool{}; !s.take(functionClose); {
		key, opened := s.tag(parameterOpen)
		text, closed := s.value()
		if !opened || !closed || key == "" {
			return ToolCall{}, faultStructure
		}
		if seen[key] {
			return ToolCall{}, faultRepeat
		}
		seen[key] = true
		if value, given := schema.argument(key, text); given {
			members = append(members, quote(key)+":"+value)
		}
	}
	return ToolCall{Name: name, Arguments: "{" + strings.Join(members, ",") + "}"}, ""
}

// maxFaultyCalls bounds the calls in reasoning that are tried and found faulty,
// since each may be read to the end of the text.
const maxFaultyCalls = 64

// finalCalls splits reasoning that never closed before the calls that end it, if any do.
func (tools toolset) finalCalls(text string) (reasoning string, calls []ToolCall) {
	for rest, faults := text, 0; faults <= maxFaultyCalls; {
		at := strings.Index(rest, callOpen)
		if at < 0 {
			break
		}
		if rest = rest[at:]; calls == nil {
			reasoning = text[:len(text)-len(rest)]
		}
		call, prose, after, fault := tools.nextCall(rest)
		switch {
		case fault != "":
			if calls, rest = nil, rest[len(callOpen):]; mayOpenFunction(strings.TrimLeft(rest, markupSpace)) {
				faults++
			}
		case prose != "":
			calls, rest = nil, after
		case after == "":
			return reasoning, append(calls, call)
		default:
			calls, rest = append(calls, call), after
		}
	}
	return text, nil
}

// mayOpenFunction reports whether text starts with <function=, or can still come to.
func mayOpenFunction(text string) bool {
	return strings.HasPrefix(text, functionOpen) || strings.HasPrefix(functionOpen, text)
}

// A scanner reads markup from the front of a text.
type scanner struct{ rest string }

// take skips white space, and then literal if it is there.
func (s *scanner) take(literal string) (found bool) {
	s.rest, found = strings.CutPrefix(strings.TrimLeft(s.rest, markupSpace), literal)
	return found
}

// tag reads an opening tag such as <function=NAME> and returns its name.
func (s *scanner) tag(open string) (name string, ok bool) {
	if s.take(open) {
		name, s.rest, ok = strings.Cut(s.rest, ">")
	}
	return name, ok
}

// value reads up to the </parameter> that balances the one just opened, and
// removes the line break at each end.
func (s *scanner) value() (text string, ok bool) {
	for at, depth := 0, 1; ; at += len(parameterClose) {
		next := strings.Index(s.rest[at:], parameterClose)
		if next < 0 {
			return "", false
		}
		depth += strings.Count(s.rest[at:at+next], parameterOpen) - 1
		if at += next; depth == 0 {
			text, s.rest = s.rest[:at], s.rest[at+len(parameterClose):]
			return trimLineBreaks(text), true
		}
	}
}

func trimLineBreaks(text string) string {
	text, cut := strings.CutPrefix(text, "\r\n")
	if !cut {
		text = strings.TrimPrefix(text, "\n")
	}
	if text, cut = strings.CutSuffix(text, "\r\n"); !cut {
		text = strings.TrimSuffix(text, "\n")
	}
	return text
}
