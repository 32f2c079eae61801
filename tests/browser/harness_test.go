// Package browser tests the monitor's page in a real browser, against the built
// server. It is a module of its own so that ninferkit does not depend on chromedp.
//
// NINFER_BROWSER names the browser, if it is not Chromium or Chrome on the PATH.
// With NINFER_SCREENSHOTS set to a folder, pictures of the page are left there.
package browser

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// startServer serves the tiny model, and returns its URL and a way to end it.
func startServer(t *testing.T, flags ...string) (url string, stop func()) {
	dir := t.TempDir()
	artifact := filepath.Join(dir, "tiny.ninfer")
	for _, step := range [][]string{
		{"go", "build", "-o", dir, "./cmd/..."},
		{filepath.Join(dir, "convert"), "--model", "testdata/models/tiny-dense", "--recipe", recipe, "--components", "text,mtp", "--out", artifact,
			"--resource", "chat_template.jinja=chat_templates/qwen3_6.jinja"},
	} {
		command := exec.CommandContext(t.Context(), step[0], step[1:]...)
		command.Dir = filepath.Join("..", "..")
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", step, err, output)
		}
	}
	reader, writer := io.Pipe()
	ctx, stop := context.WithCancel(t.Context())
	command := exec.CommandContext(ctx, filepath.Join(dir, "serve"), append([]string{artifact, "--port", "0", "--device", "cpu"}, flags...)...)
	command.Stderr = writer
	go func() { writer.CloseWithError(command.Run()) }()
	ended := make(chan struct{})
	for lines := bufio.NewScanner(reader); lines.Scan(); t.Log(lines.Text()) {
		if _, url, ready := strings.Cut(lines.Text(), "msg=ready url="); ready {
			go func() { _, _ = io.Copy(io.Discard, reader); close(ended) }()
			t.Cleanup(func() { <-ended })
			return strings.Fields(url)[0], stop
		}
	}
	t.Fatal("the server never became ready")
	return "", stop
}

func findBrowser(t *testing.T) string {
	if named := os.Getenv("NINFER_BROWSER"); named != "" {
		return named
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skip("no Chromium or Chrome is on the PATH; install one, or name it in NINFER_BROWSER")
	return ""
}

// A tab ends the test at the first action that fails.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, browser string) tab {
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(browser), chromedp.WSURLReadTimeout(2 * time.Minute)}
	for _, flag := range strings.Fields(`headless disable-gpu disable-quic no-first-run disable-background-networking
		disable-component-update disable-sync disable-dev-shm-usage hide-scrollbars`) {
		options = append(options, chromedp.Flag(flag, true))
	}
	if os.Geteuid() == 0 { // Chromium cannot keep its sandbox as root
		options = append(options, chromedp.NoSandbox)
	}
	ctx, endWait := context.WithTimeout(context.Background(), 3*time.Minute)
	ctx, endBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, endTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { endTab(); endBrowser(); endWait() })
	return tab{t, ctx}
}

func (b tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, actions...); err != nil {
		b.t.Fatal(err)
	}
}

func result[T any](b tab, action chromedp.Action[T]) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return value
}

// await waits until a JavaScript condition holds, in which text(selector) is an element's visible text.
func (b tab) await(condition string) {
	b.t.Helper()
	const prelude = `{ const text = selector => document.querySelector(selector)?.innerText ?? ""; Boolean(`
	for deadline := time.Now().Add(time.Minute); !result(b, chromedp.Evaluate[bool](prelude+condition+") }")); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("never true: %s\n%s", condition, result(b, chromedp.Evaluate[string]("document.body.innerText")))
		}
	}
}

func (b tab) submit(selector, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text+"\r"))
}

func (b tab) screenshot(name string) {
	b.t.Helper()
	if dir := os.Getenv("NINFER_SCREENSHOTS"); dir != "" {
		picture := result(b, chromedp.FullScreenshot(100))
		if err := os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o644); err != nil {
			b.t.Fatal(err)
		}
	}
}
