package server

import (
	"testing"
	"time"
)

func TestTimings(t *testing.T) {
	tests := []struct {
		name  string
		usage Usage
		want  Timings
	}{
		{"five tokens span four intervals", Usage{PromptTokens: 10, OutputTokens: 5, Prefill: 500 * time.Millisecond, Decode: time.Second}, Timings{0, 10, 500, 50, 20, 5, 1000, 250, 4}},
		{"one token has no rate", Usage{PromptTokens: 10, OutputTokens: 1, Prefill: time.Second}, Timings{0, 10, 1000, 100, 10, 1, 0, 0, 0}},
		{"no time gives zeros, not NaN", Usage{PromptTokens: 10, OutputTokens: 2}, Timings{PromptN: 10, PredictedN: 2}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := tt.usage.Timings(); got != tt.want {
				t.Errorf("got %+v, want %+v", got, tt.want)
			}
		})
	}
}
