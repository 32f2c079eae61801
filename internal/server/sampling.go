package server

import (
	"cmp"
	"math"
	"math/rand/v2"

	"ninferkit/runtime/engine"
)

// Sampling holds the settings that a request or the command line gave. The
// others are nil.
type Sampling struct {
	Temperature, TopP, MinP           *float64
	PresencePenalty, FrequencyPenalty *float64
	TopK                              *int
	Seed                              *uint64
}

// Check returns an [Error] for the first setting outside its range, or nil.
func (s Sampling) Check() error {
	ranges := []struct {
		name      string
		value     *float64
		low, high float64
	}{
		{"temperature", s.Temperature, 0, 2},
		{"top_p", s.TopP, 0, 1},
		{"min_p", s.MinP, 0, 1},
		{"presence_penalty", s.PresencePenalty, -2, 2},
		{"frequency_penalty", s.FrequencyPenalty, -2, 2},
	}
	for _, r := range ranges {
		if r.value != nil && (math.IsNaN(*r.value) || *r.value < r.low || *r.value > r.high) {
			return Invalid(r.name, "must be from %v to %v, not %v", r.low, r.high, *r.value)
		}
	}
	if s.TopK != nil && *s.TopK < 0 {
		return Invalid("top_k", "must be 0 or more, not %d", *s.TopK)
	}
	return nil
}

// preset is what the model's makers recommend for a mode.
type preset struct {
	temperature, topP, presencePenalty float64
}

const presetTopK = 20

// rawPreset is for text that is no conversation.
var rawPreset = preset{temperature: 1, topP: 1}

func (d Defaults) preset(thinking bool) preset {
	switch {
	case !thinking:
		return preset{temperature: 0.7, topP: 0.8, presencePenalty: 1.5}
	case d.MoE:
		return preset{temperature: 1, topP: 0.95, presencePenalty: 1.5}
	}
	return preset{temperature: 1, topP: 0.95}
}

// sampling settles each setting: the request beats the server's, which beats the preset.
func (d Defaults) sampling(request Sampling, base preset) engine.Sampling {
	temperature := firstOr(base.temperature, request.Temperature, d.Sampling.Temperature)
	if d.Greedy {
		temperature = 0
	}
	if temperature == 0 {
		base.presencePenalty = 0 // greedy means the model's own choice, unless a penalty is asked for
	}
	topK, topP := cmp.Or(firstOr(0, request.TopK, d.Sampling.TopK), presetTopK), float32(firstOr(base.topP, request.TopP, d.Sampling.TopP))
	if topP == 0 {
		topK = 1 // a share of 0 keeps one token in the protocols, and all in the engine
	}
	return engine.Sampling{
		Temperature:      float32(temperature),
		TopK:             topK,
		TopP:             topP,
		MinP:             float32(firstOr(0, request.MinP, d.Sampling.MinP)),
		PresencePenalty:  float32(firstOr(base.presencePenalty, request.PresencePenalty, d.Sampling.PresencePenalty)),
		FrequencyPenalty: float32(firstOr(0, request.FrequencyPenalty, d.Sampling.FrequencyPenalty)),
		Seed:             firstOr(rand.Uint64(), request.Seed, d.Sampling.Seed),
	}
}

// firstOr returns the first value that is set, or else the fallback.
func firstOr[T any](fallback T, values ...*T) T {
	if value := cmp.Or(values...); value != nil {
		return *value
	}
	return fallback
}
