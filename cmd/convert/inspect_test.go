package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/cli"
	"ninferkit/internal/fixture"
)

func mustRun(t *testing.T, dir, line string) string {
	t.Helper()
	status, stdout, stderr := run(t, dir, line)
	if status != 0 {
		t.Fatalf("%s: status %d\n%s%s", line, status, stdout, stderr)
	}
	return stdout
}

func TestLookingAtArtifacts(t *testing.T) {
	dir := t.TempDir()
	mustRun(t, dir, "--model MODEL --recipe qwen3_6_27b --components text,mtp --proposal --proposal-rows 1024 --out DIR/A")
	mustRun(t, dir, "--model MODEL --recipe qwen3_8_27b --out DIR/B")
	mustRun(t, dir, "--model MODEL --recipe qwen3_8_27b --out DIR/damaged")
	artifacttest.Patch(t, filepath.Join(dir, "damaged"), "text/final_norm", 0, 0, 0x42)
	artifacttest.Check(t, os.WriteFile(filepath.Join(dir, "old"), []byte("NINFER\x00\x02\x02\x00\x00\x00\x00\x00\x00\x00{}"), 0o600))

	const plan = "plan --model MODEL --recipe qwen3_6_27b "
	tests := []struct {
		name, line string
		status     int
		want       string // on either stream
	}{
		{"plan", plan + "--max-context 1000 --kv-dtype int8", 0, "1024 tokens x 1 layers x 2 heads x 528 bytes"},
		{"plan onto a file that exists", plan + "--out DIR/A", 0, "serve, GPU"},
		{"plan is shown though the engine refuses", plan + "--require-engine ninfer", 1, "COMPONENT"},
		{"plan finds a conversion's faults", "plan --model MODEL --recipe qwen3_6_35b_a3b", 1, "moe"},
		{"plan beyond the model's context", plan + "--max-context 9999999", 0, "No engine will start"},
		{"mistyped cache", plan + "--kv-dtype in8", 2, `did you mean "int8"?`},
		{"no context", plan + "--max-context 0", 2, "--max-context must be from 1"},
		{"a pool below the context", plan + "--max-context 100 --kv-capacity 99", 2, "at least --max-context"},

		{"inspect", "inspect DIR/A", 0, "hidden_size is 128, not 5120"},
		{"inspect parameters", "inspect DIR/A --parameters", 0, "mtp/layers/0/mlp/down"},
		{"inspect for an engine that runs it", "inspect DIR/A --require-engine ninferkit", 0, "PROPOSAL"},
		{"inspect for one that does not", "inspect DIR/A --require-engine ninfer-4090", 1, "will not run"},
		{"inspect for an unknown engine", "inspect DIR/A --require-engine vllm", 2, "unknown engine"},
		{"inspect nothing", "inspect", 2, "inspect takes FILE"},
		{"inspect a folder", "inspect DIR", 1, "not a regular file"},
		{"inspect an old file", "inspect DIR/old", 1, "convert upgrade OLD --out NEW"},

		{"verify", "verify DIR/A", 0, "have their SHA-256"},
		{"verify values", "verify DIR/A --model MODEL --threads 3", 0, "within their formats' rounding"},
		{"verify damage", "verify DIR/damaged --model MODEL", 1, "text/final_norm: row 0, column 0 is 32"},
		{"verify as JSON", "verify DIR/old --json", 1, `"ok": false`},
		{"verify against another report", "verify DIR/A --report DIR/B.conversion.json", 1, "different conversions"},
		{"verify against what is no report", "verify DIR/A --report MODEL/config.json", 1, "not a conversion report"},
		{"verify against an absent report", "verify DIR/A --report DIR/absent", 1, "absent"},
		{"verify with a recipe alone", "verify DIR/A --recipe bf16", 2, "--recipe needs --model"},

		{"diff of equals", "diff DIR/A DIR/A", 0, "0 different"},
		{"diff", "diff DIR/A DIR/B", 1, "text/output_head"},
		{"diff as JSON", "diff DIR/B DIR/damaged --json", 1, `"changed": 1,`},
		{"diff of one", "diff DIR/A", 2, "takes A and B"},

		{"upgrade without a destination", "upgrade DIR/old", 2, "missing --out"},
		{"upgrade a cut file", "upgrade DIR/old --out DIR/new", 1, "cut short"},
		{"upgrade what needs none", "upgrade DIR/A --out DIR/new", 1, "version 3 already"},
		{"upgrade another kind of file", "upgrade MODEL/config.json --out DIR/new", 1, "1 or 2: this is not a .ninfer artifact"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if status, stdout, stderr := run(t, dir, tt.line); status != tt.status || !strings.Contains(stdout+stderr, tt.want) {
				t.Errorf("status %d, want %d and %q\nstdout: %s\nstderr: %s", status, tt.status, tt.want, stdout, stderr)
			}
		})
	}
}

// A countingResponse adds up the bytes of bodies.
type countingResponse struct {
	http.ResponseWriter
	sent *atomic.Int64
}

func (w countingResponse) Write(p []byte) (int, error) {
	w.sent.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

// serveFolder makes dir the repository org/repo of a mock Hub, and returns a count of the bytes sent.
func serveFolder(t *testing.T, dir string) *atomic.Int64 {
	sent := new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/api/") {
			var siblings []map[string]string
			for _, entry := range artifacttest.Must(os.ReadDir(dir)) {
				siblings = append(siblings, map[string]string{"rfilename": entry.Name()})
			}
			_ = json.NewEncoder(w).Encode(map[string]any{"sha": strings.Repeat("ab", 20), "siblings": siblings})
			return
		}
		data := artifacttest.Must(os.ReadFile(filepath.Join(dir, path.Base(r.URL.Path))))
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
		http.ServeContent(countingResponse{w, sent}, r, "", time.Time{}, bytes.NewReader(data))
	}))
	t.Cleanup(server.Close)
	for name, value := range map[string]string{"HF_ENDPOINT": server.URL, "HF_HUB_CACHE": t.TempDir(), "HF_TOKEN": "test", "HF_HUB_OFFLINE": ""} {
		t.Setenv(name, value)
	}
	return sent
}

func TestPlanAndInspectAgreeOnTheHubWithoutWeights(t *testing.T) {
	dir := t.TempDir()
	// The divisor lies at the end of the last part.
	const rules = "{version: 1, rules: [{match: text/output_head, auxiliaries: {activation_input_divisor: 2}}]}"
	artifacttest.Check(t, os.WriteFile(filepath.Join(dir, "o.yaml"), []byte(rules), 0o600))
	const flags = " --recipe bf16 --override DIR/o.yaml --components text,vision,mtp --max-file-bytes 4MB --out DIR/m.ninfer --json"
	mustRun(t, dir, "--model MODEL"+flags)

	type description struct {
		Bytes          int64
		Sizes, Engines json.RawMessage
		Memory         json.RawMessage `json:"gpu_memory"`
	}
	describe := func(folder, line string) (d description) {
		sent := serveFolder(t, folder)
		artifacttest.Check(t, json.Unmarshal([]byte(mustRun(t, dir, line)), &d))
		if sent.Load() > d.Bytes/10 {
			t.Errorf("%s fetched %d bytes for an artifact of %d", line, sent.Load(), d.Bytes)
		}
		return d
	}
	planned := describe(fixture.Path(t, "models", "tiny-dense"), "plan --model org/repo"+flags)
	inspected := describe(dir, "inspect org/repo/m.ninfer@main --json")
	if a, b := fmt.Sprintf("%v", planned), fmt.Sprintf("%v", inspected); a != b || len(planned.Engines) == 0 {
		t.Errorf("planned %d bytes %s\ninspected %d bytes %s", planned.Bytes, planned.Sizes, inspected.Bytes, inspected.Sizes)
	}
}

func BenchmarkPlanLargestModel(b *testing.B) {
	config := func(name string) string { return "synth:" + fixture.Path(b, "configs", name, "config.json") }
	args := []string{
		"convert", "plan", "--model", config("qwen3.6-35b-a3b"), "--source", "dflash=" + config("qwen3.6-35b-a3b-dflash"),
		"--recipe", "qwen3_6_35b_a3b", "--components", "text,vision,mtp,dflash", "--proposal",
	}
	for b.Loop() {
		if status := cli.Run(b.Context(), newApp(io.Discard, io.Discard), args); status != 0 {
			b.Fatalf("status %d", status)
		}
	}
}
