package bench

import (
	"errors"
	"math"
	"testing"
	"time"

	"ninferkit/runtime/engine"
)

func near(got, want float64) bool { return math.Abs(got-want) <= 1e-9*want }

func TestRates(t *testing.T) {
	const prompt = 100
	tests := []struct {
		name            string
		milliseconds    [][]int // when each request got each token
		prefill, decode float64
		err             error
	}{
		{"the first token belongs to the prefill", [][]int{{50, 60, 70}}, 2000, 100, nil},
		{"requests in one batch add up", [][]int{{50, 100, 110, 120}, {100, 110, 120, 121}}, 2000, 200, nil},
		{"requests that never overlap", [][]int{{10, 20}, {30, 40}}, 0, 0, errTooShort},
		{"a clock that did not move", [][]int{{10, 10}}, 0, 0, errTooShort},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			times := timeline{began: time.Now(), tokens: make([][]time.Time, len(tt.milliseconds))}
			for i, request := range tt.milliseconds {
				for _, ms := range request {
					times.tokens[i] = append(times.tokens[i], times.began.Add(time.Duration(ms)*time.Millisecond))
				}
			}
			prefill, decode, err := times.rates(prompt)
			if !errors.Is(err, tt.err) || !near(prefill, tt.prefill) || !near(decode, tt.decode) {
				t.Errorf("rates = %v, %v, %v; want %v, %v, %v", prefill, decode, err, tt.prefill, tt.decode, tt.err)
			}
		})
	}
}

// roundModel has 1000 bytes of weights, and needs a byte of KV and 100 operations for each token.
type roundModel struct{}

func (roundModel) DecodeBytes(context int) float64 { return 1000 + float64(context) }
func (roundModel) PrefillFLOPs(tokens int) float64 { return 100 * float64(tokens) }

func TestRooflines(t *testing.T) {
	device := engine.Roofline{BytesPerSecond: 1e4, FLOPsPerSecond: 1e4}
	tests := []struct {
		name            string
		round           round
		prefill, decode float64
	}{
		{"arithmetic bounds prefill and memory decode", round{prompt: 900, decode: 200, requests: 1}, 100, 5},
		{"memory bounds a short prompt", round{prompt: 2, decode: 496, requests: 1}, 20, 8},
		{"a batch shares the weights but not the KV", round{prompt: 900, decode: 200, requests: 4}, 100, 8},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if prefill, decode := rooflines(roundModel{}, device, tt.round); !near(prefill, tt.prefill) || !near(decode, tt.decode) {
				t.Errorf("rooflines = %v, %v; want %v, %v", prefill, decode, tt.prefill, tt.decode)
			}
		})
	}
}

func TestSummarize(t *testing.T) {
	if got, want := summarize([]float64{90, 10, 20}, 40), (Speed{20, 10, 90, 40, 0.5}); got != want {
		t.Errorf("odd count: got %+v, want %+v", got, want)
	}
	if got := summarize([]float64{90, 10, 20, 30}, 40).Median; got != 25 {
		t.Errorf("even count: the median is %v, want 25", got)
	}
}
