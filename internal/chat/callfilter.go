package chat

import "strings"

// A callFilter takes the tool calls out of a reply's text. Whether markup is a
// call is known only at the end, so it holds back all that may be one.
// A nil filter lets everything through.
type callFilter struct {
	tools       toolset
	inReasoning bool // whether a call may end reasoning that never closes

	marker   *finder
	space    []byte          // white space that is dropped if a call follows
	region   strings.Builder // the text from a <tool_call> on
	skipped  int             // the white space after that tag, as far as it has been seen
	answered bool            // whether any of the answer has been let through

	calls []ToolCall
	fault CallFault
}

// reasoning returns what is certain to be reasoning.
func (f *callFilter) reasoning(text string) string {
	if f == nil || !f.inReasoning {
		return text
	}
	var certain strings.Builder
	for text != "" {
		certain.WriteString(f.split(text))
		if text = ""; f.region.Len() > 0 && !f.mayBeCall() {
			certain.WriteString(callOpen)
			text = f.release()[len(callOpen):]
		}
	}
	return certain.String()
}

// mayBeCall reports whether the region can still become a call.
func (f *callFilter) mayBeCall() bool {
	unseen := f.region.String()[len(callOpen)+f.skipped:]
	rest := strings.TrimLeft(unseen, markupSpace)
	f.skipped += len(unseen) - len(rest)
	return mayOpenFunction(rest)
}

// answer returns what is certain to be part of the answer's text.
func (f *callFilter) answer(text string) string {
	if f == nil {
		return text
	}
	text = f.split(text)
	certain := strings.TrimRight(text, markupSpace)
	space := text[len(certain):]
	if certain != "" {
		certain, f.space, f.answered = string(f.space)+certain, f.space[:0], true
	}
	f.space = append(f.space, space...)
	return certain
}

// split returns the text before the region, and adds the rest to it.
func (f *callFilter) split(text string) (before string) {
	if f.region.Len() == 0 {
		var marker string
		before, marker, text = f.marker.feed(text)
		f.region.WriteString(marker)
	}
	f.region.WriteString(text)
	return before
}

// release returns all that was held back, as text.
func (f *callFilter) release() string {
	if f == nil {
		return ""
	}
	held := string(f.space) + f.marker.release() + f.region.String()
	f.space, f.skipped = nil, 0
	f.region.Reset()
	return held
}

// endInReasoning ends a reply whose think block never closed.
func (f *callFilter) endInReasoning() (text string) {
	if f != nil {
		text, f.calls = f.tools.finalCalls(f.release())
	}
	return text
}

// endInAnswer ends a reply and returns the rest of its text.
func (f *callFilter) endInAnswer() string {
	if f == nil || f.region.Len() == 0 {
		return f.release()
	}
	var prose []string
	if f.calls, prose, f.fault = f.tools.parseCalls(f.region.String()); f.fault != "" {
		return f.release()
	}
	if f.answered && prose != nil {
		prose = append([]string{""}, prose...)
	}
	return strings.Join(prose, "\n\n")
}
