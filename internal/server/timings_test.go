package server

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestTimings(t *testing.T) {
	tests := []struct {
		name  string
		usage Usage
		want  Timings
	}{
		{
			"five tokens span four intervals", Usage{PromptTokens: 10, OutputTokens: 5, Prefill: 500 * time.Millisecond, Decode: time.Second},
			Timings{0, 10, 500, 50, 20, 5, 1000, 250, 4, 500, nil, nil},
		},
		{
			"cached tokens and the queue are not prefill", Usage{PromptTokens: 10, CachedTokens: 6, OutputTokens: 1, Queued: time.Second, Prefill: time.Second},
			Timings{6, 4, 1000, 250, 4, 1, 0, 0, 0, 2000, nil, nil},
		},
		{"both draft counts come, even a zero", Usage{Drafted: 3}, Timings{DraftN: new(3), DraftNAccepted: new(0)}},
		{"no time gives zeros, not NaN", Usage{PromptTokens: 10, OutputTokens: 2}, Timings{PromptN: 10, PredictedN: 2}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if diff := cmp.Diff(tt.want, tt.usage.Timings()); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
