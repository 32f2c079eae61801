// Package docs holds README.md and docs/ to the programs: links lead somewhere,
// flags exist, and every sh block runs. docs/extending.md describes the markers.
package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ninferkit/tests/internal/program"
)

type page struct {
	name   string // from the repository's root
	prose  string // all but the blocks
	blocks []block
}

// A block is fenced code, with the markers on the lines above it.
type block struct {
	line           int
	language, text string
	notRun         string // why it cannot run
	given          string // commands that run first
	file           string // the name to save it as
}

var marker = regexp.MustCompile(`^<!-- (not run|given|file): (.+) -->$`)

func readPages(t *testing.T) []page {
	names, err := filepath.Glob(filepath.Join(program.Root(t), "docs", "*.md"))
	program.Check(t, err)
	pages := []page{parsePage("README.md", program.Read(t, program.Root(t), "README.md"))}
	for _, name := range names {
		pages = append(pages, parsePage("docs/"+filepath.Base(name), program.Read(t, name)))
	}
	return pages
}

func parsePage(name, text string) page {
	p := page{name: name}
	var next block
	for i, line := range strings.Split(text, "\n") {
		language, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		marked := marker.FindStringSubmatch(line)
		switch inside := next.line > 0; {
		case inside && fence:
			p.blocks, next = append(p.blocks, next), block{}
		case inside:
			next.text += line + "\n"
		case fence:
			next.line, next.language = i+1, language
		case marked == nil:
			p.prose, next = p.prose+line+"\n", block{}
		case marked[1] == "not run":
			next.notRun = marked[2]
		case marked[1] == "given":
			next.given += marked[2] + "\n"
		default:
			next.file = marked[2]
		}
	}
	return p
}

var (
	link        = regexp.MustCompile(`\]\(([^):\s]+)\)`) // those with a scheme are left out
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

func (p page) anchors() []string {
	var anchors []string
	for _, match := range heading.FindAllStringSubmatch(p.prose, -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}

func TestLinks(t *testing.T) {
	pages := readPages(t)
	for _, p := range pages {
		if p.name != "README.md" && !strings.Contains(pages[0].prose, "]("+p.name+") |") {
			t.Errorf("the README's table lacks %s", p.name)
		}
		for _, match := range link.FindAllStringSubmatch(p.prose, -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := p.name
			if file != "" {
				target = filepath.ToSlash(filepath.Join(filepath.Dir(p.name), file))
			}
			if _, err := os.Stat(filepath.Join(program.Root(t), target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", p.name, target)
			} else if at := slices.IndexFunc(pages, func(p page) bool { return p.name == target }); anchor != "" && (at < 0 || !slices.Contains(pages[at].anchors(), anchor)) {
				t.Errorf("%s links to %s, which has no heading %q", p.name, target, anchor)
			}
		}
	}
}
