package format

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestArrangeText(t *testing.T) {
	d := sample()
	layout := must(Arrange(d, "m.ninfer", 0))
	if want := sampleText + strings.Repeat(" ", 4064-len(sampleText)); string(layout.Text) != want {
		t.Errorf("got  %s\nwant %s", strings.TrimSpace(string(layout.Text)), sampleText)
	}
	if d.Objects[1].Offset != 0 {
		t.Error("Arrange changed its argument")
	}
}

func TestArrangeSplit(t *testing.T) {
	// This much padding leaves 10 bytes spare while there is one file.
	nearlyFull := 4064 - 10 - len(sampleText) - len(`"p":""`)
	tests := []struct {
		name    string
		padding int
		limit   int64
		want    []int64 // file lengths; nil for an error
	}{
		{"exact fit", 0, 17632, []int64{17632}},
		{"one byte short", 0, 17631, []int64{16384, 5344}},
		{"smallest limit", 0, 8192, []int64{8192, 8192, 8192, 5344}},
		{"no room for payload", 0, 8191, nil},
		{"negative limit", 0, -1, nil},
		{"the directory just fits", nearlyFull, 17632, []int64{17632}},
		{"the file table outgrows the reserve", nearlyFull, 16384, []int64{16384, 9440}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			d := sample()
			d.Provenance = fmt.Appendf(nil, `{"p":"%s"}`, strings.Repeat("x", tt.padding))
			layout, err := Arrange(d, "m.ninfer", tt.limit)
			if tt.want == nil {
				wantError(t, err, "raise the limit")
				return
			}
			check(t, err)
			if got := layout.FileBytes(); !slices.Equal(got, tt.want) {
				t.Errorf("got files of %v bytes, want %v", got, tt.want)
			}
		})
	}
}

func TestArrangeRefuses(t *testing.T) {
	tests := []struct {
		name string
		edit func(*Directory)
		want string
	}{
		{"empty resource", func(d *Directory) { d.Objects[0].Bytes = 0 }, `"r" cannot have 0 bytes`},
		{"wrong size", func(d *Directory) { d.Objects[1].Bytes++ }, "takes 1088"},
		{"dangling binding", func(d *Directory) { d.Bindings[0].Object = "z" }, `no tensor object "z"`},
		{"repeated parameter", func(d *Directory) { d.Bindings[1].Name = "whole" }, "repeated"},
		{"too many parts", func(d *Directory) { d.Objects[0].Bytes = 1 << 40 }, "more than 9999 parts"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			d := sample()
			tt.edit(&d)
			_, err := Arrange(d, "m.ninfer", splitLimit)
			wantError(t, err, tt.want)
		})
	}
}

func TestDirectoryRules(t *testing.T) {
	const end = `13536}]`
	part := func(path string) string { return `13536},{"path":` + path + `,"payload_bytes":1}]` }
	tests := []struct{ name, from, to, want string }{
		{"optional members may be absent", `"metadata":{"name":"é<>"},"provenance":{},`, ``, ""},
		{"full proposal", `"indexed","rows":2`, `"full"`, ""},
		{"unknown format", `"q8_g32_fp16"`, `"t5_g128_fp16"`, ""},
		{"a part of any name", end, part(`"other"`), ""},

		{"repeated key in an open object", `"eps":1e-06`, `"eps":1,"eps":1`, "repeated"},
		{"unknown member", `"uses":`, `"Uses":1,"uses":`, `unknown member "Uses"`},
		{"missing member", `"offset":256,`, ``, "directory.objects[1].offset is missing"},
		{"null for an absent member", `"target":"text"`, `"target":null`, "components.mtp.target must be"},
		{"real for an integer", `"bytes":5`, `"bytes":5.0`, "must be an integer"},
		{"negative offset", `"offset":0`, `"offset":-1`, "must be an integer"},
		{"empty object", `"bytes":5`, `"bytes":0`, "must not be 0"},
		{"NUL in an id", `"id":"r"`, `"id":"r\u0000"`, "U+0000"},
		{"empty parameter name", `"floats":`, `"":`, "key that is empty"},
		{"empty model name", `"é<>"`, `""`, "metadata.name"},
		{"unknown kind", `"resource"}`, `"blob"}`, `"tensor" or "resource"`},
		{"shape on a resource", `"id":"r",`, `"id":"r","shape":[],`, `unknown member "shape"`},
		{"rank 17", `[30,100]`, `[` + strings.Repeat("1,", 16) + `1]`, "more than 16"},
		{"shape overflows", `[30,100]`, `[4294967296,4294967296]`, "elements"},
		{"repeated id", `"id":"f"`, `"id":"q"`, "listed twice"},
		{"overlap", `"offset":1536`, `"offset":1280`, "before the previous"},
		{"beyond the payload", `"offset":1536`, `"offset":9223372036854775807`, "beyond the payload"},
		{"no text component", `{"text":{"config":{"eps":1e-06},"resources":{"tokenizer.json":"r"},"proposal":{"domain":"indexed","rows":2}},`, `{`, `no component "text"`},
		{"absent target", `"target":"text"`, `"target":"vision"`, "absent"},
		{"tensor as a resource", `"tokenizer.json":"r"`, `"tokenizer.json":"q"`, "no resource object"},
		{"proposal off text", `"target":"text"`, `"proposal":{"domain":"full"}`, `"text" only`},
		{"full proposal with rows", `"indexed"`, `"full"`, `unknown member "rows"`},
		{"resource as a tensor", `"whole":{"object":"q"}`, `"whole":{"object":"r"}`, "no tensor object"},
		{"both forms of binding", `"whole":{"object":"q"}`, `"whole":{"object":"q","parts":[]}`, "either"},
		{"no parts", `[{"object":"q","range":[128,258]}]`, `[]`, "must not be empty"},
		{"empty range", `[128,258]`, `[128,128]`, "begin below end"},
		{"range beyond the parent", `[260,520]`, `[260,521]`, "exceeds the 520"},
		{"use without a binding", `"whole","input":"y"`, `"z","input":"y"`, "no binding"},
		{"repeated use", `"input":"y"`, `"input":"x"`, "listed twice"},
		{"unknown policy", `AllowA8`, `allowa8`, "must be A16Only"},
		{"dangling auxiliary", `"divisor":{"object":"f"}`, `"divisor":{"object":"z"}`, `auxiliary "divisor"`},
		{"named entry", `"path":null`, `"path":"m"`, "must be null"},
		{"no files", `{"path":null,"payload_bytes":13536}`, ``, "no files"},
		{"payload overflows", `13536`, `9223372036854775807`, "impossibly large"},
		{"part in a folder", end, part(`"a/b"`), "beside the entry"},
		{"part in a Windows folder", end, part(`"..\\b"`), "beside the entry"},
		{"parent as a part", end, part(`".."`), "beside the entry"},
		{"the folder itself as a part", end, part(`"."`), "beside the entry"},
		{"part at an absolute path", end, part(`"/a"`), "beside the entry"},
		{"the longest name", `"floats":`, `"` + strings.Repeat("x", 1024) + `":`, ""},
		{"too long a name", `"floats":`, `"` + strings.Repeat("x", 1025) + `":`, "limit of 1024 bytes"},
		{"too long an id", `"input":"y"`, `"input":"` + strings.Repeat("x", 1025) + `"`, "limit of 1024 bytes"},
		{"repeated part", end, part(`"a","payload_bytes":1},{"path":"a"`), "listed twice"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if strings.Count(sampleText, tt.from) != 1 {
				t.Fatalf("the sample must hold %s once", tt.from)
			}
			err := new(Directory).UnmarshalJSON([]byte(strings.Replace(sampleText, tt.from, tt.to, 1)))
			if tt.want == "" {
				check(t, err)
			} else {
				wantError(t, err, tt.want)
			}
		})
	}
}
