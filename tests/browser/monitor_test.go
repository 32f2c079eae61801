package browser

import (
	"context"
	"fmt"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

const (
	recipe = "qwen3_6_27b_a8_mtp_q4q5"
	key    = "open-sesame"
	markup = "<img src=x>"
)

func prefer(scheme string) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
		_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
		return err
	})
}

func TestMonitor(t *testing.T) {
	browser := findBrowser(t)
	url, stopServer := startServer(t, "--api-key", key, "--model-id", "tiny "+markup,
		"--spec", "mtp", "--draft-tokens", "3", "--greedy", "--default-max-tokens", "48", "--threads", "1")
	b := openTab(t, browser)
	b.do(chromedp.EmulateViewport(1280, 800), prefer("light"), chromedp.Navigate(url+"/monitor"))

	t.Log("the page shows nothing until it has the right key")
	b.await(`text("#status") === "Locked" && text("#model") === "ninferkit"`)
	b.submit("#key", "wrong")
	b.await(`text("#unlock-note").includes("refused")`)
	b.screenshot("locked")
	b.submit("#key", key)
	b.await(`text("#status") === "Ready"`)
	b.await(fmt.Sprintf(`text("#recipe").includes(%q) && text("#recipe").includes("text, mtp") && text("#formats").includes("q4_g64_fp16")`, recipe))

	t.Log("a chat is answered, and shows in the figures")
	b.submit("#prompt", "Hello!")
	b.await(`text("#transcript .answer") && text("#transcript small").includes("tok/s") && text("#send") === "Send"`)
	b.await(`text("#recent").includes("/v1/chat/completions") && text("#acceptance").endsWith("%") && text("#decode-note").includes("when busy")`)
	b.do(chromedp.Click(chromedp.CSS("#think")))
	b.submit("#prompt", "What is 12 + 30? "+markup)
	b.await(`document.querySelectorAll("#recent tr").length === 2 && text("#send") === "Send"`)

	t.Log("markup stays text, and the page's policy lets no string become markup")
	b.await(fmt.Sprintf(`text("#model").includes(%q) && text("#transcript").includes(%[1]q) && !document.querySelector("img")`, markup))
	b.await(`(() => { try { document.createElement("p").innerHTML = "a" } catch { return true } })()`)

	t.Log("the theme follows the system until it is switched")
	const isDark = `parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 128`
	b.await("!(" + isDark + ")")
	b.screenshot("light")
	b.do(prefer("dark"))
	b.await(isDark)
	b.screenshot("dark")
	b.do(chromedp.Click(chromedp.CSS("#theme")))
	b.await("!(" + isDark + ")")

	t.Log("a phone needs no sideways scrolling")
	b.do(chromedp.EmulateViewport(360, 740))
	b.await(`innerWidth === 360 && document.documentElement.scrollWidth <= 360`)
	b.screenshot("phone")

	t.Log("a reload keeps the key, and a server that has gone is reported")
	b.do(chromedp.Reload())
	b.await(`text("#status") === "Ready"`)
	stopServer()
	b.await(`text("#status") === "No answer"`)
	b.submit("#prompt", "Anyone?")
	b.await(`text("#transcript .error") && document.querySelector("#prompt").value === "Anyone?"`)
}
