package card

import "testing"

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
			if got := ReadLicence([]byte(tt.readme)); got != tt.want {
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
