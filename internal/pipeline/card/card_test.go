package card

import (
	"slices"
	"strings"
	"testing"
)

func TestReadLicence(t *testing.T) {
	tests := []struct {
		name, readme string
		want         Licence
	}{
		{"plain", "---\ntags: [a]\nlicense: mit\n---\n", Licence{ID: "mit"}},
		{"quoted, with a comment", "---\nlicense: \"cc-by-4.0\" # ours\n---", Licence{ID: "cc-by-4.0"}},
		{"a list, saved on Windows", "\ufeff---\r\nlicense:\r\n- apache-2.0\r\n---\r\n", Licence{ID: "apache-2.0"}},
		{"a licence of its own", "---\nlicense: other\nlicense_name: qwen\nlicense_link: https://example.org/a#b\n---", Licence{"other", "qwen", "https://example.org/a#b"}},
		{"an empty key does not take the next", "---\nlicense:\nlanguage: en\n---", Licence{}},
		{"the body does not count", "# Title\n---\nlicense: mit\n---", Licence{}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := readLicence([]byte(tt.readme)); got != tt.want {
				t.Errorf("got %+v, want %+v", got, tt.want)
			}
		})
	}
}

func TestCommandQuotesForAShell(t *testing.T) {
	got := command([][]string{{"convert", "--name", "Bob's $HOME"}, {"--out", "a.ninfer"}})
	if want := "```sh\nconvert --name 'Bob'\\''s $HOME' \\\n  --out a.ninfer\n```"; got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

// FuzzLicence wants a stranger's README to give the card's front matter nothing but its three scalars.
func FuzzLicence(f *testing.F) {
	f.Add("---\nlicense: other\nlicense_name: 'a b'\nlicense_link: https://example.org/a#b\n---")
	f.Fuzz(func(t *testing.T, readme string) {
		c := Card{Sources: []Source{{Licence: readLicence([]byte(readme))}}}
		text, err := c.metadata()
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(text)) {
			if key, _, _ := strings.Cut(line, ":"); !slices.Contains([]string{"license", "license_name", "license_link", "pipeline_tag", "tags", "- ninfer\n"}, key) {
				t.Errorf("the front matter is\n%s", text)
			}
		}
	})
}
