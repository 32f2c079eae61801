// Package host runs the server: it binds a port, loads an artifact behind it,
// and shuts both down in order.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"ninferkit/internal/chat"
	"ninferkit/internal/cli"
	"ninferkit/internal/media"
	"ninferkit/internal/server"
	"ninferkit/internal/server/anthropic"
	"ninferkit/internal/server/openai"
	"ninferkit/internal/server/responses"
	"ninferkit/runtime/engine"
)

const (
	defaultHeaderTimeout = 10 * time.Second
	maxHeaderBytes       = 64 << 10
	idleTimeout          = 2 * time.Minute

	// The two together stay under the 10 s that process supervisors commonly allow.
	defaultDrainTimeout = 7 * time.Second
	abortTimeout        = time.Second
)

// Config says what to serve and how.
type Config struct {
	Artifact  string
	Address   string // host:port; empty means a free port on loopback
	ModelID   string // empty means the artifact's name, or else its architecture
	Template  []byte // replaces the artifact's chat template
	Defaults  server.Defaults
	Engine    engine.Options // its Logger also hears of loading and shutdown
	Server    server.Config
	Responses responses.Limits

	Operations Operations

	HeaderTimeout time.Duration // how long a client may take to send its headers
	DrainTimeout  time.Duration // how long Close lets running requests finish
}

// Host is a listening server.
type Host struct {
	config   Config
	log      *slog.Logger
	core     *server.Server
	watchers *watchers
	listener net.Listener
	http     *http.Server
	stopped  chan error              // receives what ended the accept loop
	abort    context.CancelCauseFunc // cancels all requests
	engine   *engine.Engine          // nil until loaded
}

// Run serves until ctx is cancelled, which is not an error, even during the load.
func Run(ctx context.Context, config Config) error {
	h, err := Start(ctx, config)
	if err != nil {
		if cancelled := ctx.Err(); cancelled != nil && (errors.Is(err, cancelled) || errors.Is(err, context.Cause(ctx))) {
			err = nil
		}
		return err
	}
	h.log.Info("ready", "url", h.URL())
	select {
	case <-ctx.Done():
		h.log.Info("shutting down")
	case err = <-h.stopped:
		err = fmt.Errorf("accepting connections: %w", err)
	}
	return errors.Join(err, h.Close())
}

// Start returns a host that is ready for requests. The port is bound first, so
// that a clash shows at once and /health can answer during a long load.
func Start(ctx context.Context, config Config) (*Host, error) {
	h, err := listen(config)
	if err != nil {
		return nil, err
	}
	if err := h.load(ctx); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

func listen(config Config) (*Host, error) {
	listener, err := net.Listen("tcp", cmp.Or(config.Address, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another --host or --port", err)
	}
	log := cmp.Or(config.Engine.Logger, slog.New(slog.DiscardHandler))
	watchers, err := newWatchers(&config, log)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	requests, abort := context.WithCancelCause(context.Background())
	h := &Host{
		config: config, log: log, watchers: watchers,
		core: server.New(config.Server), listener: listener, stopped: make(chan error, 1), abort: abort,
	}
	registerProtocols(h.core, config.Responses)
	watchers.monitor.Register(h.core)
	h.http = &http.Server{
		Handler:           config.Operations.guard(h.core),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: cmp.Or(config.HeaderTimeout, defaultHeaderTimeout),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadTimeout:       server.BodyTimeout, // also for a body that no handler reads
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(h.log.Handler(), slog.LevelError),
	}
	go func() { h.stopped <- h.http.Serve(listener) }()
	if address, ok := listener.Addr().(*net.TCPAddr); ok && !address.IP.IsLoopback() && config.Operations.APIKey == "" {
		h.log.Warn("anyone who can reach this address can use the model", "url", h.URL())
	}
	return h, nil
}

func registerProtocols(core *server.Server, stored responses.Limits) {
	openai.Register(core)
	responses.Register(core, stored)
	anthropic.Register(core)
}

func (h *Host) load(ctx context.Context) (err error) {
	began := time.Now()
	if h.engine, err = engine.Open(ctx, h.config.Artifact, h.config.Engine); err != nil {
		return err
	}
	codec, err := chat.Load(h.engine.Resource, h.config.Template)
	if err != nil {
		return fmt.Errorf("%s: %w", h.config.Artifact, err)
	}
	info := h.engine.Info()
	id := cmp.Or(h.config.ModelID, info.Name, info.Architecture)
	h.config.Defaults.MoE = info.MoE
	model := server.NewModel(id, info.MaxContext, generator{h.engine}, codec, h.config.Defaults)
	if info.Vision {
		limits := media.Limits{VisionTokens: info.VisionTokens, MaxContext: info.MaxContext}
		if model.Media, err = media.Load(h.engine.Resource, codec.Tokenizer(), limits); err != nil {
			return fmt.Errorf("%s: %w", h.config.Artifact, err)
		}
	}
	if err := h.watch(id); err != nil {
		return err
	}
	h.core.SetModel(model)
	h.log.Info("loaded", "model", id, "backend", info.Backend, "device", info.Device, "memory", cli.FormatSize(info.MemoryBytes),
		"max_context", info.MaxContext, "took", time.Since(began).Round(time.Millisecond))
	h.logIdleFlags(info.Backend)
	return nil
}

func (h *Host) logIdleFlags(backend string) {
	options, onCPU := h.config.Engine, backend == "cpu"
	for _, flag := range []struct {
		name string
		idle bool
	}{
		{"--gpu-memory", onCPU && options.GPUMemory != 0},
		{"--no-cuda-graph", onCPU && options.NoCUDAGraph},
		{"--threads", !onCPU && options.Threads != 0},
	} {
		if flag.idle {
			h.log.Info("a flag has no effect on this backend", "flag", flag.name, "backend", backend)
		}
	}
}

// URL returns the server's base URL, without a final slash.
func (h *Host) URL() string { return "http://" + h.listener.Addr().String() }

// Info describes the loaded model and its device.
func (h *Host) Info() engine.Info { return h.engine.Info() }

// Stats returns the engine's load and totals.
func (h *Host) Stats() engine.Stats { return h.engine.Stats() }

// Close stops taking requests, lets those in flight finish for a while, tells
// the rest why they end, and frees the device.
func (h *Host) Close() error {
	reason := h.core.Drain()
	drained := h.awaitRequests(cmp.Or(h.config.DrainTimeout, defaultDrainTimeout))
	h.abort(reason)
	if !drained && !h.awaitRequests(abortTimeout) {
		_ = h.http.Close() // what is left are clients that neither send nor read
	}
	err := h.watchers.close()
	if h.engine == nil {
		return err
	}
	return errors.Join(err, h.engine.Close())
}

func (h *Host) awaitRequests(limit time.Duration) (finished bool) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return !errors.Is(h.http.Shutdown(ctx), context.DeadlineExceeded)
}

// generator fits the engine to the interface that the server needs of it.
type generator struct{ *engine.Engine }

func (g generator) Generate(ctx context.Context, request engine.Request) (server.Generation, error) {
	generation, err := g.Engine.Generate(ctx, request)
	if err != nil {
		return nil, err
	}
	return generation, nil
}
