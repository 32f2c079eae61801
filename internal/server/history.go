package server

import (
	"slices"

	"ninferkit/internal/chat"
)

// OrderResults sorts the results that follow each turn with tool calls into the
// order of the calls, which is all that ties them together in a prompt. Each call
// must have one result. A history may begin with results whose calls were cut away.
func OrderResults(messages []chat.Message, param string) error {
	for i, m := range messages {
		if i > 0 && m.Role == chat.ToolResult && messages[i-1].Role != chat.ToolResult && messages[i-1].ToolCalls == nil {
			return badToolHistory(param, "the result for %.200q follows no call", m.ToolCallID)
		}
		if m.ToolCalls == nil {
			continue
		}
		results := messages[i+1:]
		if end := slices.IndexFunc(results, func(m chat.Message) bool { return m.Role != chat.ToolResult }); end >= 0 {
			results = results[:end]
		}
		if err := orderResults(m.ToolCalls, results, param); err != nil {
			return err
		}
	}
	return nil
}

func orderResults(calls []chat.ToolCall, results []chat.Message, param string) error {
	byID := make(map[string]chat.Message, len(results))
	for _, result := range results {
		byID[result.ToolCallID] = result
	}
	for i, call := range calls {
		result, ok := byID[call.ID]
		if !ok {
			return badToolHistory(param, "the call %.200q is not followed by its result", call.ID)
		}
		delete(byID, call.ID)
		results[i] = result
	}
	if len(results) > len(calls) {
		return badToolHistory(param, "%d calls are followed by %d results", len(calls), len(results))
	}
	return nil
}

func badToolHistory(param, format string, args ...any) error {
	return Refused(param, "invalid_tool_history", format+"; give one result for each call, right after the calls", args...)
}
