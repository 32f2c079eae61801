package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"ninferkit/internal/server/client"
	"ninferkit/internal/server/servertest"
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
	process := exec.CommandContext(ctx, self, append(args, "--port", "0", "--device", "cpu")...)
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
			process, server := startProcess(t, artifact, "--model-id", "voice", "--no-thinking", "--greedy", "--top-k", "40",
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
