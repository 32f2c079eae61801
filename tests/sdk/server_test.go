// Package sdk checks the built programs with the official OpenAI and Anthropic
// SDKs. It is a module of its own so that ninferkit does not depend on them.
package sdk

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

const (
	root = "../.."
	key  = "test-key"
)

// A model is a tiny checkpoint behind a running server.
type model struct {
	name, recipe, url string
}

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = root
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
}

// serve converts the model and runs its server until the test ends.
func (m *model) serve(t *testing.T, bin string) {
	artifact := filepath.Join(t.TempDir(), "model.ninfer")
	run(t, filepath.Join(bin, "convert"), "--model", "testdata/models/"+m.name, "--recipe", m.recipe, "--components", "text,vision,mtp",
		"--resource", "chat_template.jinja=chat_templates/qwen3_6.jinja", "--name", m.name, "--out", artifact)
	server := exec.CommandContext(t.Context(), filepath.Join(bin, "serve"), artifact,
		"--port", "0", "--device", "cpu", "--vision", "--spec", "mtp", "--draft-tokens", "3", "--greedy", "--api-key", key)
	log, err := server.StderrPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() }) // the context has killed it
	ready := regexp.MustCompile(`msg=ready url=(\S+)`)
	for lines := bufio.NewScanner(log); lines.Scan(); t.Log(lines.Text()) {
		if match := ready.FindStringSubmatch(lines.Text()); match != nil {
			m.url = match[1]
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return
		}
	}
	t.Fatal("the server ended before it was ready")
}

// A reference is a question with the answer that transformers gets from the checkpoint.
type reference struct {
	Name, Kind, Task string
	Messages         []turn
	Tools            []struct{ Function tool }
	Options          struct {
		Thinking bool `json:"enable_thinking"`
	}
	Expected struct {
		Reasoning, Content string
		Calls              []function `json:"tool_calls"`
	}

	picture string // the PNG file of an image part, in base64
}

type turn struct {
	Role    string
	Content content
	Calls   []struct{ Function function } `json:"tool_calls"`
}

type content []struct{ Text, Image string }

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = fmt.Appendf(nil, `[{"text":%s}]`, data)
	}
	return json.Unmarshal(data, (*[]struct{ Text, Image string })(c))
}

type tool struct {
	Name, Description string
	Parameters        json.RawMessage
}

type function struct {
	Name      string
	Arguments json.RawMessage
}

func (m model) references(t *testing.T) []reference {
	folder := filepath.Join(root, "testdata", "reference", m.name)
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(folder, name))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	var file struct{ Cases []reference }
	if err := json.Unmarshal(read("cases.json"), &file); err != nil {
		t.Fatal(err)
	}
	for i, c := range file.Cases {
		for _, message := range c.Messages {
			for _, part := range message.Content {
				if part.Image != "" {
					file.Cases[i].picture = base64.StdEncoding.EncodeToString(read(part.Image))
				}
			}
		}
	}
	return file.Cases
}
