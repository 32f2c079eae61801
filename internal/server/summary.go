package server

// A Summary is what operators are shown of a request. It holds none of its text.
type Summary struct {
	ID               string  `json:"request_id"`
	Route            string  `json:"route"`
	PromptTokens     int     `json:"prompt_tokens"`
	CachedTokens     int     `json:"cached_tokens"`
	CompletionTokens int     `json:"completion_tokens"`
	ReasoningTokens  int     `json:"reasoning_tokens"`
	Drafted          int     `json:"drafted"`
	Accepted         int     `json:"accepted"`
	ToolCalls        int     `json:"tool_calls"`
	QueueSeconds     float64 `json:"queue_seconds"`
	TTFTSeconds      float64 `json:"ttft_seconds"`
	DecodeSeconds    float64 `json:"decode_seconds"`
	TotalSeconds     float64 `json:"total_seconds"`
	FinishReason     Finish  `json:"finish_reason"`
	Status           int     `json:"status,omitempty"` // of an error
	Code             string  `json:"code,omitempty"`
}

// Summary describes a request that has ended.
func (r Record) Summary() Summary {
	u := r.Usage
	s := Summary{
		ID: r.ID, Route: r.Route, FinishReason: r.Finish, ToolCalls: r.ToolCalls,
		PromptTokens: u.PromptTokens, CachedTokens: u.CachedTokens, CompletionTokens: u.OutputTokens, ReasoningTokens: u.ReasoningTokens,
		Drafted: u.Drafted, Accepted: u.Accepted,
		QueueSeconds: u.Queued.Seconds(), TTFTSeconds: (u.Queued + u.Prefill).Seconds(),
		DecodeSeconds: u.Decode.Seconds(), TotalSeconds: (u.Queued + u.Prefill + u.Decode).Seconds(),
	}
	if r.Err != nil {
		s.FinishReason, s.Status, s.Code = "error", r.Err.Status, r.Err.Code
	}
	return s
}
