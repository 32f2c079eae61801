// Package repair holds the resources of a Qwen3.5 model to what NInfer's engine
// demands when it starts.
//
// [Qwen35] mends what has one right answer, such as the members that a tokenizer
// loses when a library saves it again. What would change how the model behaves
// it refuses, naming the field. A file that needs nothing keeps its bytes.
package repair

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"ninferkit/internal/arch"
	"ninferkit/internal/ordered"
	"ninferkit/internal/tokenizer"
)

// The roles of resources, which are also their file names in a checkpoint.
const (
	Tokenizer       = "tokenizer.json"
	TokenizerConfig = "tokenizer_config.json"
	Template        = "chat_template.jinja"
	Generation      = "generation_config.json"
	Images          = "preprocessor_config.json"
	Videos          = "video_preprocessor_config.json"
)

// Qwen's two stop tokens.
const (
	endOfTurn = "<|im_end|>"
	endOfText = "<|endoftext|>"
)

const (
	maxFaults      = 20      // told of one file
	maxMemberBytes = 8 << 20 // of a member of tokenizer.json other than its vocabulary and merges
	maxMembers     = 1 << 10 // of tokenizer.json and its model
)

// A File is one resource.
type File struct {
	Data   []byte
	Origin string // where it came from, for messages
}

// A Change is one thing that was done to a resource.
type Change struct{ Role, Action string }

// A Result says what [Qwen35] did and found.
type Result struct {
	Changes    []Change
	Warnings   []string
	Domain     *tokenizer.Domain // nil if the tokenizer's files are absent or unfit
	SampleChat string            // a short conversation as the template renders it
}

// A checker gathers the findings of one call to Qwen35.
type checker struct {
	Result
	files  map[string]File
	faults []error
	said   map[string]int // faults by role
}

// Qwen35 checks files, which are keyed by role, and replaces those that it
// mends. Absent roles are passed over, so that one call finds all the faults of
// the rest. Vision is nil for a model without that component.
func Qwen35(files map[string]File, vision *arch.Vision) (Result, error) {
	c := &checker{files: files, said: map[string]int{}}
	for _, role := range []string{Tokenizer, TokenizerConfig, Template, Generation, Images, Videos} {
		// Git on Windows does this to text files. No JSON string can hold the pair,
		// and Jinja reads it, like a carriage return alone, as one line feed.
		if data := files[role].Data; bytes.Contains(data, []byte("\r\n")) {
			c.store(role, []byte(lineFeeds.Replace(string(data))))
			c.changef(role, "changed the line endings from CRLF to LF")
		}
	}
	c.checkTokenizer()
	c.checkGeneration()
	c.checkTemplate()
	if vision != nil {
		c.checkPreprocessor(Images, vision)
		c.checkPreprocessor(Videos, vision)
	}
	return c.Result, errors.Join(c.faults...)
}

var lineFeeds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func (c *checker) store(role string, data []byte) {
	c.files[role] = File{data, c.files[role].Origin}
}

func (c *checker) changef(role, format string, args ...any) {
	c.Changes = append(c.Changes, Change{role, fmt.Sprintf(format, args...)})
}

func (c *checker) warnf(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
}

func (c *checker) faultf(role, format string, args ...any) {
	if c.said[role]++; c.said[role] <= maxFaults {
		c.faults = append(c.faults, fmt.Errorf("%s: %s; fix it, or replace it with --resource %s=PATH",
			c.files[role].Origin, fmt.Sprintf(format, args...), role))
	}
}

// refuse records that a field has a value that the engine does not take.
func (c *checker) refuse(role, field string, got any, want string) {
	if c.said[role] < maxFaults {
		c.faultf(role, "%s must be %s, not %s", field, want, spell(got))
	}
}

var indented = ordered.Style{Indent: "  ", KeySeparator: ": "}

// edit hands a small JSON file to check, and writes it anew if check recorded a
// change to it.
func (c *checker) edit(role string, check func(*ordered.Object)) {
	file, present := c.files[role]
	if !present {
		return
	}
	var object ordered.Object
	if err := object.UnmarshalJSON(file.Data); err != nil {
		c.faultf(role, "%v", err)
		return
	}
	before := c.countChanges(role)
	if check(&object); c.countChanges(role) == before {
		return
	}
	data, err := indented.Marshal(object)
	if err != nil {
		c.faultf(role, "%v", err)
	}
	c.store(role, append(data, '\n'))
}

func (c *checker) countChanges(role string) (n int) {
	for _, change := range c.Changes {
		if change.Role == role {
			n++
		}
	}
	return n
}

// member follows a path of keys into a parsed value, and gives nil where it ends early.
func member(value any, keys ...string) any {
	for _, key := range keys {
		object, _ := value.(ordered.Object)
		value, _ = object.Get(key)
	}
	return value
}

// spell writes a parsed value for a message.
func spell(value any) string {
	if value == nil {
		return "absent or null"
	}
	text, _ := ordered.Marshal(value) // whatever was parsed can be written
	return fmt.Sprintf("%.160s", text)
}
