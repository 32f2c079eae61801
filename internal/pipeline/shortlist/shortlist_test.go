package shortlist

import (
	"bufio"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"ninferkit/internal/fixture/budget"
)

func TestChoose(t *testing.T) {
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
			if got := Choose(tt.counts, tt.special, len(tt.want)); !slices.Equal(got, tt.want) {
				t.Errorf("got %v, want %v", got, tt.want)
			}
		})
	}
}

func TestCutsACorpusBetweenCharacters(t *testing.T) {
	for _, unit := range []string{"a line\n", "word ", "字"} {
		corpus := strings.Repeat(unit, 5*corpusPiece/2/len(unit))
		pieces := bufio.NewScanner(strings.NewReader(corpus))
		pieces.Buffer(nil, 2*corpusPiece)
		pieces.Split(splitCorpus)
		var got []string
		for pieces.Scan() {
			got = append(got, pieces.Text())
		}
		if len(got) != 3 || strings.Join(got, "") != corpus || !utf8.ValidString(got[0]) || strings.Count(got[0], "w") != strings.Count(got[0], "d") {
			t.Errorf("%q: %d pieces, error %v", unit, len(got), pieces.Err())
		}
	}
}

func bytesAsTokens(text string) (ids []int32) {
	for _, b := range []byte(text) {
		ids = append(ids, int32(b%8))
	}
	return ids
}

// FuzzRanking reads a file for 8 tokens, of which 7 is special, in a vocabulary of 9.
func FuzzRanking(f *testing.F) {
	f.Add("\ufeffsome text\r\n", uint8(3))
	f.Add(strings.Repeat("\x01\x00\x00\x00\x00\x00\x00\x80\x05", 8), uint8(7))
	f.Fuzz(func(t *testing.T, content string, rows uint8) {
		file, n, counts := io.NewSectionReader(strings.NewReader(content), 0, int64(len(content))), 1+int(rows%8), make([]int64, 8)
		kind, err := KindOf(file, "r")
		if err == nil && kind == Counts {
			counts, err = ReadCounts(file, 9, 8)
		} else if err == nil && kind == Text {
			_, err = CountText(t.Context(), counts, file, bytesAsTokens, func(int64) {})
		}
		if err != nil {
			return
		}
		ids := Choose(counts, []int32{7}, n)
		if distinct := slices.Compact(slices.Sorted(slices.Values(ids))); len(distinct) != n || distinct[n-1] != 7 {
			t.Fatalf("%v are not %d tokens with the special one", ids, n)
		}
		for id := range int32(7) {
			if !slices.Contains(ids, id) && slices.ContainsFunc(ids, func(taken int32) bool { return taken != 7 && counts[taken] < counts[id] }) {
				t.Errorf("of the counts %v, %v pass over %d", counts, ids, id)
			}
		}
		if again, err := Copy(ids, 8, []int32{7}, n); err != nil || !slices.Equal(again, ids) {
			t.Errorf("%v were copied as %v, %v", ids, again, err)
		}
	})
}

func TestAHugeVocabularySizesNothing(t *testing.T) {
	file := io.NewSectionReader(strings.NewReader(strings.Repeat("\x00", 64)), 0, countBytes<<24)
	var err error
	if allocated := budget.Allocated(func() { _, err = ReadCounts(file, 1<<24, 8) }); err != nil || allocated > 1<<20 {
		t.Errorf("%d bytes, %v", allocated, err)
	}
}
