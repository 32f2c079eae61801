package server

import (
	"testing"

	"ninferkit/runtime/engine"
)

func TestSampling(t *testing.T) {
	type want = engine.Sampling
	flags := Sampling{Temperature: new(0.5), TopK: new(40), MinP: new(0.25), Seed: new(uint64(7))}
	tests := []struct {
		name     string
		defaults Defaults
		request  Sampling
		thinking bool
		want     want
	}{
		{"thinking preset", Defaults{}, Sampling{}, true, want{Temperature: 1, TopK: 20, TopP: 0.95}},
		{"thinking preset of a mixture of experts", Defaults{MoE: true}, Sampling{}, true, want{Temperature: 1, TopK: 20, TopP: 0.95, PresencePenalty: 1.5}},
		{"direct preset", Defaults{}, Sampling{}, false, want{Temperature: 0.7, TopK: 20, TopP: 0.8, PresencePenalty: 1.5}},
		{"flags beat the preset", Defaults{Sampling: flags}, Sampling{}, true, want{Temperature: 0.5, TopK: 40, TopP: 0.95, MinP: 0.25, Seed: 7}},
		{
			"the request beats flags, with zeros too", Defaults{Sampling: flags},
			Sampling{Temperature: new(2.0), TopK: new(0), MinP: new(0.0), PresencePenalty: new(0.0), Seed: new(uint64(9))},
			false, want{Temperature: 2, TopK: 20, TopP: 0.8, Seed: 9},
		},
		{"a top_p of 0 keeps one token", Defaults{}, Sampling{TopP: new(0.0)}, true, want{Temperature: 1, TopK: 1}},
		{"a large top_k stands", Defaults{}, Sampling{TopK: new(5000)}, true, want{Temperature: 1, TopK: 5000, TopP: 0.95}},
		{"temperature 0 drops the preset's penalty", Defaults{}, Sampling{Temperature: new(0.0)}, false, want{TopK: 20, TopP: 0.8}},
		{
			"temperature 0 keeps penalties that were asked for", Defaults{Sampling: Sampling{PresencePenalty: new(1.0)}},
			Sampling{Temperature: new(0.0), FrequencyPenalty: new(-1.0)},
			false, want{TopK: 20, TopP: 0.8, PresencePenalty: 1, FrequencyPenalty: -1},
		},
		{"greedy beats the request", Defaults{Greedy: true}, Sampling{Temperature: new(1.0)}, false, want{TopK: 20, TopP: 0.8}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			got := tt.defaults.sampling(tt.request, tt.defaults.preset(tt.thinking))
			if tt.want.Seed == 0 {
				got.Seed = 0 // it was random
			}
			if got != tt.want {
				t.Errorf("got %+v, want %+v", got, tt.want)
			}
		})
	}
}

func TestUnseededRequestsGetDifferentSeeds(t *testing.T) {
	var d Defaults
	if a, b := d.sampling(Sampling{}, rawPreset), d.sampling(Sampling{}, rawPreset); a.Seed == b.Seed {
		t.Errorf("both have the seed %d", a.Seed)
	}
}
