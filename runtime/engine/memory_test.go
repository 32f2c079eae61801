package engine

import (
	"strings"
	"testing"

	"ninferkit/runtime/internal/backend"
)

func TestPoolIsSizedFromWhatIsFree(t *testing.T) {
	const tenPages = 10 * backend.PageTokens
	for _, tt := range []struct {
		name      string
		opts      Options
		freePages int64
		want      int
		refusal   string
	}{
		{"by default a context for each request", Options{}, 1000, 40, ""},
		{"or what fits, less a sixteenth", Options{}, 32, 30, ""},
		{"but at least one context", Options{}, 10, 10, ""},
		{"filled, also one for each prefix", Options{FillKVCapacity: true}, 1000, 60, ""},
		{"a given capacity", Options{KVCapacity: 1000}, 1000, 16, ""},
		{"room for a block past the end", Options{KVCapacity: tenPages, Drafter: "dflash", DraftTokens: 7}, 1000, 11, ""},
		{"too large a capacity", Options{KVCapacity: 6400}, 32, 0,
			"cache of 6400 tokens takes 100 MiB, and the model's 500 MiB leave 32 MiB; --max-context 640 --kv-capacity 1920 would fit"},
		{"too long a context", Options{}, 8, 0, "--max-context 448 --kv-capacity 448 would fit, and a smaller --kv-dtype"},
		{"no room at all", Options{}, 0, 0, "convert with a smaller recipe"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			set := settings{Options: tt.opts}
			set.MaxContext, set.MaxConcurrency, set.SavedPrefixes = tenPages, 4, 2
			got, err := set.poolPages(500*mebibyte, tt.freePages*mebibyte, mebibyte)
			if got != tt.want || (err != nil) != (tt.refusal != "") || err != nil && !strings.Contains(err.Error(), tt.refusal) {
				t.Errorf("got %d pages and error %v, want %d and %q", got, err, tt.want, tt.refusal)
			}
		})
	}
}
