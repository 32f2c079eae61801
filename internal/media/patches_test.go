package media

import (
	"slices"
	"testing"
)

func TestFit(t *testing.T) {
	image := settings{patch: 16, merge: 2, frames: 2, minPixels: 65536, maxPixels: 16777216, maxTokens: 16384}
	video := settings{patch: 16, merge: 2, frames: 2, minPixels: 4096, maxPixels: 25165824, maxTokens: 16384}
	capped := func(s settings, tokens int) settings { s.maxTokens = tokens; return s }
	tests := []struct {
		name                  string
		s                     settings
		width, height, frames int
		want                  [2]int
	}{
		{"ties round to even", image, 336, 368, 1, [2]int{320, 384}},
		{"a small image grows", image, 100, 50, 1, [2]int{384, 192}},
		{"a large image shrinks", image, 8000, 6000, 1, [2]int{4704, 3520}},
		{"the token limit shrinks it further", capped(image, 1024), 4000, 3000, 1, [2]int{1152, 864}},
		{"the token limit beats the least size", capped(image, 4), 10, 10, 1, [2]int{64, 64}},
		{"the token limit holds for a strip", capped(image, 16), 6400, 32, 1, [2]int{512, 32}},
		{"a video's frames share the pixels", video, 1920, 1080, 120, [2]int{608, 320}},
		{"and the tokens", capped(video, 8), 640, 640, 4, [2]int{64, 64}},
		{"an odd frame counts as a pair", capped(video, 12), 640, 640, 5, [2]int{64, 64}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if w, h := tt.s.fit(tt.width, tt.height, tt.frames); [2]int{w, h} != tt.want {
				t.Errorf("got %dx%d, want %v", w, h, tt.want)
			}
		})
	}
}

func TestSampleTimes(t *testing.T) {
	tests := []struct {
		name         string
		total, limit int
		rate         float64
		want         []float64
	}{
		{"two a second, with ties to even", 11, 100, 4, []float64{0, 0.5, 1.25, 2, 2.5}},
		{"at least four", 10, 100, 10, []float64{0, 0.3, 0.6, 0.9}},
		{"no more than there are", 1, 100, 24, []float64{0}},
		{"no more than the limit", 101, 2, 1, []float64{0, 100}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := sampleTimes(tt.total, tt.rate, tt.limit); !slices.Equal(got, tt.want) {
				t.Errorf("got %v, want %v", got, tt.want)
			}
		})
	}
	if got := len(sampleTimes(100000, 25, 8192)); got != 768 {
		t.Errorf("a long video gives %d frames, want 768", got)
	}
}
