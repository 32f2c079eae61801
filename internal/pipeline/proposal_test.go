package pipeline

import (
	"slices"
	"strings"
	"testing"
)

func TestShortlist(t *testing.T) {
	tests := []struct {
		name          string
		counts        []int64
		special, want []int32
	}{
		{"most frequent first, ties by lower id", []int64{1, 9, 5, 9}, nil, []int32{1, 3, 2}},
		{"a rare special id displaces a frequent ordinary one", []int64{7, 8, 9, 0}, []int32{3}, []int32{2, 1, 3}},
		{"among equals, ordinary ids come first", []int64{5, 5, 5, 5}, []int32{0}, []int32{1, 2, 0}},
		{"with too many special ids, the most frequent of them", []int64{9, 1, 3, 3}, []int32{1, 2, 3}, []int32{2, 3}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := shortlist(tt.counts, tt.special, len(tt.want)); !slices.Equal(got, tt.want) {
				t.Errorf("got %v, want %v", got, tt.want)
			}
		})
	}
}

func TestProposalWithoutARanking(t *testing.T) {
	const rows, hidden = 512, 128
	options := tiny(t, "bf16")
	options.Proposal, options.ProposalRows = true, rows
	options.Override = writeTemp(t, "o.yaml", "{version: 1, rules: [{match: proposal/head, format: bf16}]}")
	report, file := convert(t, options)
	if len(report.Notes) != 1 || !strings.Contains(report.Notes[0], "merge order") {
		t.Errorf("notes: %q", report.Notes)
	}
	ids, head, full := must(file.Values("proposal/token_ids")), must(file.Values("proposal/head")), must(file.Values("text/output_head"))
	// Token 256 is the first merge, 1999 the last, and 2002 ends a turn.
	if len(ids) != rows || !slices.Contains(ids, 256) || slices.Contains(ids, 1999) || !slices.Contains(ids, 2002) {
		t.Errorf("ids: %v", ids)
	}
	for row, id := range ids {
		if !slices.Equal(head[row*hidden:][:hidden], full[int(id)*hidden:][:hidden]) {
			t.Fatalf("row %d is not that of token %v", row, id)
		}
	}
}
