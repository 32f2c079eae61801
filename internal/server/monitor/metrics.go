package monitor

import (
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"ninferkit/internal/server"
	"ninferkit/runtime/engine"
)

type metrics struct {
	handler     http.Handler
	requests    prometheus.Counter
	errors      *prometheus.CounterVec
	queue, ttft prometheus.Histogram
}

func newMetrics(stats func() engine.Stats) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(engineCollector(stats), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	latency := func(name, help string) prometheus.Histogram {
		return add.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.01, 2, 15)})
	}
	return &metrics{
		handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests: add.NewCounter(prometheus.CounterOpts{Name: "ninfer:requests_total", Help: "Generations that have ended, in any way."}),
		errors:   add.NewCounterVec(prometheus.CounterOpts{Name: "ninfer:request_errors_total", Help: "Requests refused or failed."}, []string{"status"}),
		queue:    latency("ninfer:queue_seconds", "Wait for admission, of generations that succeeded."),
		ttft:     latency("ninfer:time_to_first_token_seconds", "Wait for admission plus prefill, of generations that succeeded."),
	}
}

func (m *metrics) countError(status int) { m.errors.WithLabelValues(strconv.Itoa(status)).Inc() }

func (m *metrics) countGeneration(s server.Summary) {
	m.requests.Inc()
	if s.Status != 0 {
		m.countError(s.Status)
		return
	}
	m.queue.Observe(s.QueueSeconds)
	m.ttft.Observe(s.TTFTSeconds)
}

// engineCollector takes one snapshot for each scrape, so that its figures agree.
// The names that start with llamacpp are those that existing dashboards read.
type engineCollector func() engine.Stats

func (c engineCollector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

func (c engineCollector) Collect(out chan<- prometheus.Metric) {
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	s := c()
	for _, m := range []struct {
		name  string
		kind  prometheus.ValueType
		value float64
		help  string
	}{
		{"llamacpp:prompt_tokens_total", counter, float64(s.PromptTokens), "Prompt tokens read, without those from the prefix cache."},
		{"llamacpp:prompt_seconds_total", counter, s.PrefillTime.Seconds(), "Time in prefill steps."},
		{"llamacpp:tokens_predicted_total", counter, float64(s.GeneratedTokens), "Tokens generated."},
		{"llamacpp:tokens_predicted_seconds_total", counter, s.DecodeTime.Seconds(), "Time in decoding steps."},
		{"llamacpp:requests_processing", gauge, float64(s.Running), "Requests that are running."},
		{"llamacpp:requests_deferred", gauge, float64(s.Waiting), "Requests that are waiting."},
		{"ninfer:prefix_cache_hit_tokens_total", counter, float64(s.CachedTokens), "Prompt tokens taken from the prefix cache."},
		{"ninfer:draft_tokens_total", counter, float64(s.Drafted), "Tokens drafted."},
		{"ninfer:draft_accepted_tokens_total", counter, float64(s.Accepted), "Drafted tokens that were kept."},
		{"ninfer:kv_pages", gauge, float64(s.KVPages), "Pages in the KV pool."},
		{"ninfer:kv_pages_used", gauge, float64(s.KVPagesUsed), "Pages held by running requests."},
		{"ninfer:kv_pages_saved", gauge, float64(s.KVPagesSaved), "Pages held only by saved prefixes."},
	} {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(m.name, m.help, nil, nil), m.kind, m.value)
	}
}
