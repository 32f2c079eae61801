package pipeline

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/checkpoint/hub/hubtest"
	"ninferkit/internal/fixture"
	"ninferkit/internal/tokenizer"
)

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

func rankedIDs(t *testing.T, ranking string, rows int) ([]float32, Options) {
	t.Helper()
	options := tiny(t, "qwen3_6_27b")
	options.Proposal, options.ProposalRows, options.Ranking, options.MaxFileBytes = true, rows, ranking, 1<<20
	_, file := convert(t, options)
	return must(file.Values("proposal/token_ids")), options
}

func TestRanksByAText(t *testing.T) {
	files := folderContents(fixture.Path(t, "models", "tiny-dense"))
	words := must(tokenizer.Load([]byte(files[roleTokenizer]), []byte(files[roleTokenizerConfig])))
	id := func(text string) float32 { return float32(words.Encode(text)[0]) }
	// Each digit is a token of its own.
	ids, _ := rankedIDs(t, writeTemp(t, "corpus.txt", "\ufeff9777733\r\n7337\r\n"), 512)
	if want := []float32{id("7"), id("3"), id("\n"), id("9")}; !slices.Equal(ids[:4], want) {
		t.Errorf("the list starts with %v, want %v", ids[:4], want)
	}
	// Token 256 is the first merge, 1999 the last, and 2002 ends a turn.
	if !slices.Contains(ids, 256) || slices.Contains(ids, 1999) || !slices.Contains(ids, 2002) {
		t.Errorf("unseen tokens are not in merge order: %v", ids)
	}
}

func TestCopiesTheIDsOfAnArtifact(t *testing.T) {
	want, made := rankedIDs(t, writeTemp(t, "corpus.txt", "An unusual order: zebra 987."), 512)
	hub := hubtest.Start(t)
	hub.Publish("org/published", "ab", filepath.Dir(made.Out))
	for _, location := range []string{made.Out, "org/published/m.ninfer@ab"} {
		if got, _ := rankedIDs(t, location, 0); !slices.Equal(got, want) {
			t.Errorf("%s: got %v", location, got)
		}
	}
	if read := hub.Requested("org/published", "m.ninfer"); read > headerBytes {
		t.Errorf("%d bytes were read from the Hub", read)
	}
	if fewer, _ := rankedIDs(t, made.Out, 128); len(fewer) != 128 || !slices.Equal(fewer[:64], want[:64]) || !slices.Contains(fewer, 2002) {
		t.Errorf("a shorter list is %v", fewer)
	}

	plain := tiny(t, "bf16")
	convert(t, plain)
	for ranking, want := range map[string]string{
		made.Out:                   "has only 512 tokens",
		plain.Out:                  "has no shortlist",
		"org/published/absent.i64": "does not exist",
		writeTemp(t, "latin1.txt", "caf\xe9 au lait"): "is not UTF-8 text",
		writeTemp(t, "cut.ninfer", "NINFER\x00\x03"):  "cut short",
	} {
		options := tiny(t, "bf16")
		options.Proposal, options.ProposalRows, options.Ranking = true, 1024, ranking
		_, err := Convert(t.Context(), options)
		wantError(t, err, want)
	}
}
