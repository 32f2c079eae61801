package main

import (
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/cli"
	"ninferkit/internal/fixture"
	"ninferkit/internal/media/mediatest"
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
	t.Run("an image", func(t *testing.T) {
		image := fixture.Path(t, "reference", "tiny-dense", "images", "image_resized.png")
		stdout, stderr := chat(t, cli.ExitOK, "Describe the image.\n/reset\nWhat color is the shape?", "--image", image, "--no-thinking", "--spec", "mtp")
		wantText(t, stdout, "One green square at the top left.\n", "is green.")
		wantText(t, stderr, "drafts accepted")
	})
	t.Run("a video", func(t *testing.T) {
		cases := mediatest.Cases(t, "tiny-dense")
		c := cases[slices.IndexFunc(cases, func(c mediatest.Case) bool { return c.Name == "video_motion_1" })]
		stdout, _ := chat(t, cli.ExitOK, "Which way does it move?", "--video", writeFile(t, c.Item(t).Data), "--no-thinking")
		wantText(t, stdout, "It moves up.")
	})
	t.Run("what the engine refuses is told by its flag", func(t *testing.T) {
		for flag, value := range map[string]string{"--max-context": "300000", "--prefill-chunk": "100000", "--kv-capacity": "100", "--spec": "dflash"} {
			_, stderr := chat(t, cli.ExitFailure, "", flag, value)
			wantText(t, stderr, flag)
		}
	})
	t.Run("a hint is logged", func(t *testing.T) {
		_, stderr := chat(t, cli.ExitOK, "", "--host-kv-mib", "0", "--device-state-slots", "2")
		if strings.Count(stderr, "no effect") != 1 || !strings.Contains(stderr, "--host-kv-mib") {
			t.Errorf("want one notice, of --host-kv-mib: %s", stderr)
		}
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
