package main

import (
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/cli"
	"ninferkit/internal/server/client"
	"ninferkit/internal/server/servertest"
)

func TestChat(t *testing.T) {
	command := []string{"chat", servertest.Artifact(t), "--device", "cpu", "--greedy"}
	chat := func(t *testing.T, status int, stdin string, args ...string) (stdout, stderr string) {
		t.Helper()
		return run(t, status, stdin, slices.Concat(command, args)...)
	}
	promptTokens := func(t *testing.T, lines string) (counts []int) {
		for line := range strings.Lines(lines) {
			counts = append(counts, decode[client.Answer](t, line).Usage.PromptTokens)
		}
		return counts
	}

	t.Run("only answers go to stdout", func(t *testing.T) {
		stdout, stderr := chat(t, cli.ExitOK, "", "--prompt", "Capital of Turkey?", "--prompt", "Count from 1 to 5.")
		if want := "The capital of Turkey is Ankara.\n1, 2, 3, 4, 5.\n"; stdout != want {
			t.Errorf("got %q, want %q", stdout, want)
		}
		wantText(t, stderr, "> Capital of Turkey?\nThe country is Turkey, so Ankara.\n[prompt 14 tokens", "tok/s")
	})
	t.Run("each prompt is a fresh conversation", func(t *testing.T) {
		stdout, _ := chat(t, cli.ExitOK, "", "--json", "--no-thinking", "--prompt", "Hello!", "--prompt", "Hello!")
		if got := promptTokens(t, stdout); !slices.Equal(got, []int{14, 14}) {
			t.Errorf("the prompts have %v tokens, want 14 each", got)
		}
	})
	t.Run("lines of input are one conversation", func(t *testing.T) {
		stdout, _ := chat(t, cli.ExitOK, "My word is anchor. My city is Athens.\n\nHi\nWhat is my city?", "--no-thinking")
		wantText(t, stdout, "Noted.\n", "Your city is Athens.\n")
	})
	t.Run("reset forgets", func(t *testing.T) {
		stdout, _ := chat(t, cli.ExitOK, "Hello!\nHello!\n/reset\nHello!\n", "--json", "--no-thinking")
		if got := promptTokens(t, stdout); len(got) != 3 || got[1] <= 14 || got[2] != 14 {
			t.Errorf("the prompts have %v tokens, want 14, more, and 14", got)
		}
	})
	t.Run("a system message", func(t *testing.T) {
		stdout, _ := chat(t, cli.ExitOK, "What is the password?", "--system", "You are a tiny test model. The password is stone.")
		wantText(t, stdout, "The password is stone.")
	})
	t.Run("a template of one's own", func(t *testing.T) {
		template := writeFile(t, []byte("<|im_start|>user\nCapital of Turkey?<|im_end|>\n<|im_start|>assistant\n<think>\n"))
		stdout, _ := chat(t, cli.ExitOK, "Hello!", "--chat-template", template)
		wantText(t, stdout, "Ankara")
	})
	t.Run("an answer that is cut off says so", func(t *testing.T) {
		_, stderr := chat(t, cli.ExitOK, "Hello!", "--default-max-tokens", "2")
		wantText(t, stderr, "output 2 tokens", "cut off")
	})
	t.Run("a prompt beyond the context fails", func(t *testing.T) {
		_, stderr := chat(t, cli.ExitFailure, "Hello!", "--max-context", "8")
		wantText(t, stderr, "does not fit the context")
	})
}
