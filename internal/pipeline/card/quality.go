package card

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ninferkit/internal/evaluation"
)

// An artifact is evaluated after its card is written, so two comments mark the part of
// the README that may be rewritten later. The first says which artifact it is for.
const (
	qualityBegin = "<!-- quality of artifact %s: rewritten by convert report --model-card -->\n"
	qualityEnd   = "<!-- end of quality -->"
)

// Quality returns the marked section that quotes the card's evaluations.
func (c *Card) Quality() string { return quality(c.ArtifactID, c.Evaluations) }

func quality(id string, results []evaluation.Result) string {
	var text strings.Builder
	fmt.Fprintf(&text, qualityBegin, id)
	if len(results) > 0 {
		text.WriteString("\n## Quality\n\nMeasured with `serve eval`. KL divergence is in nats, and ± is one standard error.\n\n")
	}
	for _, r := range results {
		fmt.Fprintf(&text, "On %s (SHA-256 %s)", code(r.Text.File), code(fmt.Sprintf("%.12s", r.Text.SHA256)))
		if r.Comparison != nil {
			fmt.Fprintf(&text, " against %s", code(r.Reference.File))
		}
		fmt.Fprintf(&text, ": %s.\n\n| Measure | Value |\n|---|---|\n", unsafeText.ReplaceAllString(r.Method(), "?"))
		for _, figure := range r.Figures() {
			fmt.Fprintf(&text, "| %s | %s |\n", figure.Name, figure.Value)
		}
		text.WriteString("\n")
	}
	return text.String() + qualityEnd
}

// unsafeText matches what could end a code span, a line or the section, or start a link.
var unsafeText = regexp.MustCompile("[`<>\\[\\]\\pC]")

func code(text string) string { return "`" + unsafeText.ReplaceAllString(text, "?") + "`" }

// Requote returns a README with its section on quality replaced, and all else as it was.
func Requote(readme []byte, id string, results []evaluation.Result) ([]byte, error) {
	before, rest, begins := bytes.Cut(readme, bytes.TrimSpace(fmt.Appendf(nil, qualityBegin, id)))
	_, after, ends := bytes.Cut(rest, []byte(qualityEnd))
	if !begins || !ends {
		return nil, fmt.Errorf("it is not the model card of the artifact %s; convert with --model-card, or add these lines to it:\n%s", id, quality(id, nil))
	}
	return slices.Concat(before, []byte(quality(id, results)), after), nil
}
