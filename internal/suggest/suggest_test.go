package suggest

import (
	"strings"
	"testing"
)

func TestHint(t *testing.T) {
	known := []string{"q4_g64_fp16", "q5_g64_fp16", "AllowA8", "AllowA4", "match", "mtp"}
	tests := []struct{ name, word, want string }{
		{"swapped digits", "q4_g46_fp16", "q4_g64_fp16"},
		{"other case", "allowa4", "AllowA4"},
		{"missing letter", "mach", "match"},
		{"swap in a short word", "mpt", "mtp"},
		{"abbreviation", "Q5", "q5_g64_fp16"},
		{"tie goes to the earlier name", "AllowA2", "AllowA8"},
		{"nothing close", "banana", ""},
		{"empty", "", ""},
		{"very long", strings.Repeat("match", 1000), ""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			want := ""
			if tt.want != "" {
				want = `; did you mean "` + tt.want + `"?`
			}
			if got := Hint(tt.word, known); got != want {
				t.Errorf("Hint(%q) = %q, want %q", tt.word, got, want)
			}
		})
	}
}
