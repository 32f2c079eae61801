package recipes

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Build is a recipe's build section, with all that it inherits: the inputs and
// the output of a whole conversion. A field that no recipe gives is zero.
type Build struct {
	Model      Input
	Sources    map[string]Input // by the names that rules use
	Components []string
	Resources  map[string]Input // by role
	Proposal   *Proposal        // nil for no proposal head
	Name       string
	Out        string
}

// Proposal asks for a proposal head.
type Proposal struct {
	Rows    int // 0 for the default
	Ranking Input
}

// Input says where a checkpoint or a file comes from. Exactly one of Location,
// Builtin and Required is set, unless the Input is zero.
type Input struct {
	// Location is spelled as for a flag: a path, already joined to its recipe's
	// folder; ORG/NAME[@REVISION] for a checkpoint on the Hub, or
	// ORG/NAME/FILE[@REVISION] for a file there; or synth:CONFIG.
	Location string
	OnHub    bool   // Location is not to be taken for a path
	Builtin  string // the name of a built-in chat template
	Required string // describes an input that a flag has to supply

	// The pins are in lower-case hex. With Required they hold for what the flag supplies.
	SHA256 string            // of a file
	Files  map[string]string // the SHA-256 of files of a checkpoint, by name

	Origin string // the recipe's file:line:column
}

// Build returns the build section, or nil if neither the recipe nor any that it
// extends has one. The caller may change the result.
func (r *Recipe) Build() *Build {
	if r.build.fields() == nil {
		return nil
	}
	n := r.build
	b := &Build{
		Model:     readInput(n.field("model"), hubCheckpoint),
		Sources:   readInputs(n.field("sources"), hubCheckpoint),
		Resources: readInputs(n.field("resources"), hubFile),
		Name:      n.field("name").text(),
	}
	for _, item := range n.field("components").items() {
		b.Components = append(b.Components, item.text())
	}
	if p := n.field("proposal"); valueAs[bool](p) || p.fields() != nil {
		b.Proposal = &Proposal{int(valueAs[float64](p.field("rows"))), readInput(p.field("ranking"), hubFile)}
	}
	if out := n.field("out"); out.text() != "" {
		b.Out = resolvePath(out, out.text())
	}
	return b
}

const synthPrefix = "synth:"

var (
	hubCheckpoint = regexp.MustCompile(`^\w[\w.-]*/\w[^\\:]*$`) // or an artifact in a repository
	hubFile       = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*/[^\\:]+$`)
	absolutePath  = regexp.MustCompile(`^([/\\]|[A-Za-z]:[/\\])`)
	revisionName  = regexp.MustCompile(`^\w[\w./+-]*$`)
)

func readInputs(n *node, onHub *regexp.Regexp) map[string]Input {
	inputs := map[string]Input{}
	for name, item := range n.fields() {
		if item.value != nil {
			inputs[name] = readInput(item, onHub)
		}
	}
	return inputs
}

func readInput(n *node, onHub *regexp.Regexp) Input {
	if n == nil || n.value == nil {
		return Input{}
	}
	in := Input{
		Builtin: n.field("builtin").text(), Required: n.field("required").text(),
		SHA256: strings.ToLower(n.field("sha256").text()), Origin: n.at.String(),
	}
	for name, hash := range n.field("sha256").fields() {
		if in.Files == nil {
			in.Files = map[string]string{}
		}
		in.Files[name] = strings.ToLower(hash.text())
	}
	from := n
	if n.fields() != nil {
		from = n.field("from")
	}
	if revision := n.field("revision").text(); revision != "" {
		in.Location, in.OnHub = from.text()+"@"+revision, true
	} else if from != nil {
		in.Location, in.OnHub = locateInput(from, onHub)
	}
	return in
}

// locateInput lets a path that exists beside the recipe win over a Hub id of the same spelling.
func locateInput(n *node, onHub *regexp.Regexp) (_ string, isOnHub bool) {
	if config, ok := strings.CutPrefix(n.text(), synthPrefix); ok {
		return synthPrefix + resolvePath(n, config), false
	}
	path := resolvePath(n, n.text())
	if _, err := os.Stat(path); err != nil && onHub.MatchString(n.text()) && !strings.Contains(n.text(), "..") {
		return n.text(), true
	}
	if onHub.MatchString(path) { // a missing file is not to be sought on the Hub
		return "./" + path, false
	}
	return path, false
}

// resolvePath joins a path to the folder of the file that gives it. Either
// separator works on every system, so that recipes can be passed around.
func resolvePath(n *node, text string) string {
	if absolutePath.MatchString(text) {
		return nativePath(text)
	}
	return filepath.Join(filepath.Dir(n.at.file), nativePath(text))
}

func nativePath(text string) string { return filepath.FromSlash(strings.ReplaceAll(text, `\`, "/")) }

// staysInside reports whether a path keeps to the folder it starts from, on every system.
func staysInside(text string) bool {
	return filepath.IsLocal(nativePath(text)) && !strings.Contains(text, ":")
}

// inheritBuild lays a build section over its parent's. Sources, resources and
// the proposal merge member by member. An input is replaced whole, as its pins
// say nothing of another location.
func inheritBuild(parent, own *node) *node {
	merged := overlay(parent, own)
	for _, key := range []string{"sources", "resources", "proposal"} {
		if own.field(key) != nil {
			merged.fields()[key] = overlay(parent.field(key), own.field(key))
		}
	}
	return merged
}

func overlay(parent, own *node) *node {
	switch {
	case own == nil, valueAs[bool](own) && parent.fields() != nil:
		return parent
	case parent.fields() == nil || own.fields() == nil:
		return own
	}
	fields := maps.Clone(parent.fields())
	maps.Copy(fields, own.fields())
	return &node{at: own.at, value: fields}
}

// checkBuild makes the checks that a schema cannot express.
func checkBuild(n *node, faults *faults) {
	if base := n.field("sources").field(BaseSource); base != nil {
		faults.add(base.keyAt, "a source cannot be named %s, which is the name of the model", BaseSource)
	}
	checkInput(n.field("model"), faults)
	checkInput(n.field("proposal").field("ranking"), faults)
	for _, in := range n.field("sources").fields() {
		checkInput(in, faults)
	}
	for _, in := range n.field("resources").fields() {
		checkInput(in, faults)
	}
}

func checkInput(in *node, faults *faults) {
	if in.fields() == nil || in.faulty {
		return
	}
	from, revision := in.field("from").text(), in.field("revision")
	given := slices.DeleteFunc([]string{"from", "builtin", "required"}, func(key string) bool { return in.field(key) == nil })
	switch {
	case len(given) != 1:
		faults.add(in.at, "an input needs exactly one of from, required and, for a template, builtin")
	case revision != nil && (!hubCheckpoint.MatchString(from) || strings.Contains(from, "@")):
		faults.add(revision.at, "revision needs a from that is on the Hub and has no @REVISION of its own")
	case revision != nil && !revisionName.MatchString(revision.text()), strings.Contains(revision.text(), ".."):
		faults.add(revision.at, "%.80q is not a commit, tag or branch", revision.text())
	}
	for name, hash := range in.field("sha256").fields() {
		if !staysInside(name) {
			faults.add(hash.keyAt, "%q is not the name of a file inside the checkpoint", name)
		}
	}
}
