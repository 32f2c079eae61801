package main

import (
	"bufio"
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"ninferkit/internal/fixture"
	"ninferkit/internal/media/mediatest"
	"ninferkit/internal/server/client"
	"ninferkit/internal/server/servertest"
	"ninferkit/runtime/engine"
)

// startProcess runs the server on a free port and returns once it is ready.
func startProcess(t *testing.T, args ...string) (*exec.Cmd, *client.Client) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, kill := context.WithTimeout(t.Context(), servertest.Patience)
	t.Cleanup(kill)
	process := exec.CommandContext(ctx, self, append(args, "--port", "0")...)
	process.Env = append(os.Environ(), asCommand+"=1")
	stderr, err := process.StderrPipe()
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		t.Log(lines.Text())
		if _, url, ready := strings.Cut(lines.Text(), "msg=ready url="); ready {
			return process, client.New(url)
		}
		if strings.Contains(lines.Text(), engine.ErrNoGPU.Error()) && !strings.Contains(lines.Text(), "level=") {
			_ = process.Wait() // it has failed, for that reason
			fixture.NoGPU(t, errors.New(lines.Text()))
		}
	}
	t.Fatalf("the server never got ready: %v", process.Wait())
	return nil, nil
}

func TestServesUntilSignalled(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send these signals to a process")
	}
	artifact := servertest.Artifact(t)
	for _, signal := range []os.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			process, server := startProcess(t, artifact, "--device", "cpu", "--model-id", "voice", "--no-thinking", "--greedy", "--top-k", "40",
				"--max-context", "512", "--kv-capacity", "1024", "--kv-dtype", "bf16", "--max-concurrency", "2", "--no-cuda-graph")
			request := client.Request{Model: "voice", Messages: []client.Message{{Role: "user", Content: "Hello!"}}}
			signalled := false
			answer, err := server.Stream(t.Context(), request, func(client.Message) {
				if !signalled {
					signalled = process.Process.Signal(signal) == nil
				}
			})
			if want := (client.Message{Role: "assistant", Content: "Hello! How can I help?"}); err != nil || answer.Message != want {
				t.Errorf("the answer in flight is %+v, %v; want %+v", answer.Message, err, want)
			}
			if err := process.Wait(); err != nil {
				t.Errorf("the server ended with %v, want status 0", err)
			}
		})
	}
}

// These are command lines of NInfer's users. Only the path and the port are ours.
func TestNInferCommandLinesStart(t *testing.T) {
	dense, moe := servertest.Artifact(t), mediatest.Artifact(t, "tiny-moe", true)
	const voice = "--host 127.0.0.1 --port 8081 --model-id qwen3.6-35b-a3b --device 0 --max-context 262144 --kv-capacity 262144 " +
		"--max-concurrency 1 --max-pending-requests 4 --prefill-chunk 1024 --kv-dtype int8 --spec mtp --draft-tokens 3 " +
		"--lm-head-draft --vision --preserve-thinking --no-cuda-graph --temperature 0.7 --top-p 0.95 --top-k 40 --min-p 0.0 " +
		"--presence-penalty 1.5 --frequency-penalty 0"
	tests := []struct{ name, artifact, model, flags string }{
		{"an RTX 4090", dense, servertest.ArtifactName, "--host 127.0.0.1 --port 8080 --max-context 100000 --kv-capacity 100000 --kv-dtype rk4v4-e8 " +
			"--max-concurrency 3 --prefill-chunk 1408 --spec mtp --draft-tokens 3 --lm-head-draft --ngram chain --preserve-thinking"},
		{"a fine-tune", moe, "default", "--model-id default --host 127.0.0.1 --port 6107 --max-context 262144 --max-concurrency 4 " +
			"--kv-capacity auto --kv-dtype int8 --spec mtp --draft-tokens 3 --lm-head-draft --vision"},
		{"a voice assistant", moe, "qwen3.6-35b-a3b", voice},
		{"a voice assistant without its GPU", moe, "qwen3.6-35b-a3b", voice + " --device cpu"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			process, server := startProcess(t, append([]string{tt.artifact}, strings.Fields(tt.flags)...)...)
			request := client.Request{Model: tt.model, Messages: []client.Message{{Role: "user", Content: "Count from 1 to 5."}}, Seed: new(uint64(1))}
			answer, err := server.Complete(t.Context(), request)
			if err != nil || answer.Message.Content != "1, 2, 3, 4, 5." || answer.Timings.Accepted == 0 {
				t.Errorf("got %+v and %v, want a count with accepted drafts", answer, err)
			}
			if err := process.Process.Kill(); err == nil {
				_ = process.Wait() // it reports the kill
			}
		})
	}
}
