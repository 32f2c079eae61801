package format

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"ninferkit/format/quant"
)

func TestReadBack(t *testing.T) {
	q, floats := sampleQ(), sampleF()
	want := map[string][]float32{
		"whole": q, "floats": floats, "stacked": slices.Concat(q[260:], floats[7:137]), "ragged": q[128:258],
	}
	for _, limit := range []int64{0, splitLimit} {
		f := open(t, writeSample(t, limit))
		if got := must(f.Resource("text", "tokenizer.json")); string(got) != "hello" || f.Directory().Name() != "é<>" {
			t.Errorf("limit %d: resource %q, name %q", limit, got, f.Directory().Name())
		}
		for parameter, values := range want {
			if got := must(f.Values(parameter)); !slices.Equal(got, values) {
				t.Errorf("limit %d: %s holds other values", limit, parameter)
			}
		}
		var stacked []float32
		for _, m := range must(f.Rows("stacked", 3, 130)) {
			for row := range m.Rows {
				values := make([]float32, m.Cols)
				m.DecodeRow(values, row)
				stacked = append(stacked, values...)
			}
		}
		if !slices.Equal(stacked, want["stacked"]) {
			t.Errorf("limit %d: the stacked rows hold other values", limit)
		}
	}
}

func TestRowsChecksShape(t *testing.T) {
	f := open(t, writeSample(t, 0))
	tests := []struct {
		name, parameter string
		rows, cols      int
		want            string
	}{
		{"a whole object is not reshaped", "floats", 100, 30, "has shape [30 100]"},
		{"element count", "stacked", 4, 130, "has 390 elements"},
		{"no columns", "stacked", 0, 0, "has 390 elements"},
		{"grouped rows keep their length", "stacked", 6, 65, "not whole rows"},
		{"grouped rows keep their start", "ragged", 1, 130, "not whole rows"},
		{"absent parameter", "z", 1, 1, `parameter "z" is not in the artifact`},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			_, err := f.Rows(tt.parameter, tt.rows, tt.cols)
			wantError(t, err, tt.want)
		})
	}
}

func editFile(t *testing.T, path string, edit func([]byte) []byte) {
	t.Helper()
	check(t, os.WriteFile(path, edit(must(os.ReadFile(path))), 0o666))
}

func replace(from, to string) func([]byte) []byte {
	return func(b []byte) []byte { return bytes.Replace(b, []byte(from), []byte(to), 1) }
}

func cut(length int) func([]byte) []byte { return func(b []byte) []byte { return b[:length] } }

func TestOpenExplainsBadFiles(t *testing.T) {
	tests := []struct {
		name string
		edit func([]byte) []byte
		is   error
		want string
	}{
		{"empty", cut(0), ErrTruncated, "copy it again"},
		{"cut in the magic", cut(7), ErrTruncated, "copy it again"},
		{"cut in the header", cut(20), ErrTruncated, "has 20 bytes"},
		{"cut in the directory", cut(100), ErrTruncated, "at least 4096"},
		{"cut in the payload", cut(17631), ErrTruncated, "at least 17632"},
		{"too long", func(b []byte) []byte { return append(b, 0) }, nil, "1 bytes more"},
		{"version 1", replace("\x00\x03", "\x00\x01"), ErrVersion, "convert upgrade"},
		{"version 2", replace("\x00\x03", "\x00\x02"), ErrVersion, "convert upgrade"},
		{"version 4", replace("\x00\x03", "\x00\x04"), ErrVersion, "newer"},
		{"a part", replace("NINFER", "NINPRT"), nil, "name its entry file"},
		{"LFS pointer", replace("NINFER", "version https://git-lfs"), nil, "git lfs pull"},
		{"GGUF", replace("NINF", "GGUF"), nil, "GGUF"},
		{"something else", replace("NINFER", "<html>"), nil, "not a .ninfer"},
		{"huge directory", func(b []byte) []byte { b[15] = 0xFF; return b }, nil, "header is damaged"},
		{"bad JSON", replace(`"objects":`, `"objects";`), nil, "line 1, column"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			path := writeSample(t, 0)
			editFile(t, path, tt.edit)
			_, err := Open(path)
			wantError(t, err, tt.want)
			wantError(t, err, path)
			if tt.is != nil && !errors.Is(err, tt.is) {
				t.Errorf("the error is not %v", tt.is)
			}
		})
	}
	_, err := Open(t.TempDir())
	wantError(t, err, "not a regular file")
}

func TestFaultsWaitForFirstUse(t *testing.T) {
	tests := []struct {
		name, suffix string
		edit         func([]byte) []byte // nil removes the file
		want         string
	}{
		{"unknown format", "", replace(`"fp32"`, `"fp99"`), quant.ErrUnknownFormat.Error()},
		{"wrong layout", "", replace(`contiguous_le_v1`, `contiguous_le_v2`), "has layout"},
		{"wrong size", "", replace(`"bytes":12000`, `"bytes":11996`), "takes 12000"},
		{"misaligned", "", replace(`"offset":1536`, `"offset":1532`), "multiple of 256"},
		{"missing part", ".part-0002", nil, "needs all its parts"},
		{"cut part", ".part-0002", cut(5000), "cut short"},
		{"empty part", ".part-0002", cut(0), "cut short"},
		{"part out of order", ".part-0002", replace("\x03\x02", "\x03\x01"), "not part 2"},
		{"part of another artifact", ".part-0002", func(b []byte) []byte { b[16]++; return b }, "same conversion"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			path := writeSample(t, splitLimit)
			if tt.edit == nil {
				check(t, os.Remove(path+tt.suffix))
			} else {
				editFile(t, path+tt.suffix, tt.edit)
			}
			f := open(t, path)
			_, err := f.Values("whole")
			check(t, err)
			_, err = f.Values("floats")
			wantError(t, err, tt.want)
		})
	}
}

func TestEntryMayBeRenamed(t *testing.T) {
	path := writeSample(t, splitLimit)
	renamed := filepath.Join(filepath.Dir(path), "other")
	check(t, os.Rename(path, renamed))
	if got := must(open(t, renamed).Values("floats")); !slices.Equal(got, sampleF()) {
		t.Error("the parts were not followed")
	}
}

func TestUseAfterCloseIsAnError(t *testing.T) {
	f := open(t, writeSample(t, 0))
	check(t, f.Close())
	if _, err := f.Values("whole"); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("got error %v", err)
	}
}
