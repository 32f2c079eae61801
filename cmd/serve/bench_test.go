package main

import (
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/bench"
	"ninferkit/internal/cli"
	"ninferkit/internal/server/servertest"
)

func TestBench(t *testing.T) {
	command := []string{"bench", servertest.Artifact(t), "--device", "cpu", "--repeats", "1"}

	t.Run("json", func(t *testing.T) {
		stdout, _ := run(t, cli.ExitOK, "", slices.Concat(command, []string{"--json", "--prompt-tokens", "8,70", "--decode-tokens", "64", "--concurrency", "2"})...)
		report := decode[bench.Report](t, stdout)
		if len(report.Cases) != 2 || report.Cases[1].PromptTokens != 70 || report.Concurrency != 2 || report.Backend != "cpu" {
			t.Fatalf("the report is not of what was asked: %s", stdout)
		}
		for _, c := range report.Cases {
			if min(c.Prefill.Median, c.Prefill.Share, c.Decode.Median, c.Decode.Share) <= 0 {
				t.Errorf("a figure is missing from %+v", c)
			}
		}
	})
	t.Run("speculation is timed by the round", func(t *testing.T) {
		flags := []string{"--spec", "mtp", "--lm-head-draft", "--kv-dtype", "int8", "--prompt-tokens", "8"}
		stdout, _ := run(t, cli.ExitOK, "", slices.Concat(command, flags, []string{"--json"})...)
		report := decode[bench.Report](t, stdout)
		if report.Cases[0].Round.Median <= 0 || strings.Contains(stdout, `"decode"`) || report.ReadySeconds < report.LoadSeconds {
			t.Errorf("want a round's time and no decoding speed: %s", stdout)
		}
		stdout, _ = run(t, cli.ExitOK, "", slices.Concat(command, flags)...)
		wantText(t, stdout, "int8 KV", "3 mtp drafts in a round", "ready in", "\nround  8")
	})
	t.Run("a table with the CPU's defaults", func(t *testing.T) {
		stdout, _ := run(t, cli.ExitOK, "", command...)
		wantText(t, stdout, servertest.ArtifactName, "GB/s", "32 decoded tokens", "prefill  128", "decode   128", "roofline")
	})
}
