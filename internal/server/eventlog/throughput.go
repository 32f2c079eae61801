package eventlog

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"ninferkit/runtime/engine"
)

// ReportThroughput tells the logger and the log of each interval in which the
// engine had work, until ctx ends. Rates are over the whole interval.
func ReportThroughput(ctx context.Context, interval time.Duration, stats func() engine.Stats, logger *slog.Logger, log *Log) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var before engine.Stats
	for since := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now, at := stats(), time.Now()
		read, generated := now.PromptTokens-before.PromptTokens, now.GeneratedTokens-before.GeneratedTokens
		if seconds := at.Sub(since).Seconds(); seconds > 0 && (read+generated > 0 || now.Running+now.Waiting > 0) {
			prefill, decode := float64(read)/seconds, float64(generated)/seconds
			logger.Info("throughput", "prefill_tok/s", int(prefill), "decode_tok/s", fmt.Sprintf("%.1f", decode),
				"running", now.Running, "waiting", now.Waiting, "kv_pages", fmt.Sprintf("%d/%d", now.KVPagesUsed, now.KVPages))
			log.write("throughput", fields{
				"interval_seconds": seconds, "prefill_tokens_per_second": prefill, "decode_tokens_per_second": decode,
				"drafted": now.Drafted - before.Drafted, "accepted": now.Accepted - before.Accepted,
				"running": now.Running, "waiting": now.Waiting, "kv_pages": now.KVPages, "kv_pages_used": now.KVPagesUsed,
			})
		}
		before, since = now, at
	}
}
