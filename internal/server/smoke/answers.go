package smoke

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"regexp"
	"strings"

	"ninferkit/internal/arch"
	"ninferkit/internal/server/client"
)

const (
	// countQuestion has an answer that any drafter foresees.
	countQuestion = "Count from 1 to 30."
	probeTokens   = 48

	pictureQuestion = "What color is the shape?"
	pictureSide     = 96
	pictureTokens   = 256

	notJudged  = ", not judged"
	randomHint = "if the weights are random on purpose, pass --random-weights"
)

var textProbes = []struct {
	question string
	right    *regexp.Regexp
}{
	{countQuestion, regexp.MustCompile(`\b2\W+3\W+4\W+5\b`)},
	{"What is the capital of France?", regexp.MustCompile(`Paris`)},
	{"Repeat: apple river stone", regexp.MustCompile(`(?i)apple\W+river\W+stone`)},
}

func probe(model, question string) client.Request {
	request := ask(model, question, 0)
	request.MaxTokens = probeTokens
	return request
}

func said(a client.Answer) string { return a.Message.Reasoning + a.Message.Content }

// checkText asks for one right answer only, since a fine-tune may refuse or embroider.
func (t *trial) checkText(ctx context.Context, server *client.Client, model string) (passed bool) {
	right := 0
	for _, p := range textProbes {
		answer, err := server.Complete(ctx, probe(model, p.question))
		if err != nil {
			return t.record(arch.ComponentText, "", err)
		}
		if p.question == countQuestion {
			t.plain = answer
		}
		if p.right.MatchString(said(answer)) {
			right++
		}
	}
	detail := fmt.Sprintf("%d of %d easy questions answered", right, len(textProbes))
	return t.judge(arch.ComponentText, detail, right > 0, fmt.Sprintf("%q gets %q, so the text model or its output head is broken", countQuestion, said(t.plain)))
}

// judge records a check whose outcome means nothing with random weights.
func (t *trial) judge(name, detail string, good bool, diagnosis string) (passed bool) {
	switch {
	case t.RandomWeights:
		return t.record(name, detail+notJudged, nil)
	case good:
		return t.record(name, detail, nil)
	}
	return t.record(name, "", fmt.Errorf("%s: %s; %s", detail, diagnosis, randomHint))
}

// checkVision shows three colours, of which a blind model can guess one.
func (t *trial) checkVision(ctx context.Context, server *client.Client, model string) {
	colors := []struct {
		name  string
		value color.RGBA
	}{{"red", color.RGBA{220, 30, 30, 255}}, {"green", color.RGBA{30, 170, 50, 255}}, {"blue", color.RGBA{30, 60, 220, 255}}}
	anyColor := regexp.MustCompile(`\b(red|green|blue)\b`)
	right, diagnosis := 0, ""
	for _, c := range colors {
		answer, err := showSquare(ctx, server, model, c.value)
		if err != nil {
			t.record(arch.ComponentVision, "", err)
			return
		}
		if anyColor.FindString(strings.ToLower(said(answer))) == c.name {
			right++
		} else {
			diagnosis = fmt.Sprintf("a %s square gets %q, so the vision tower is broken", c.name, said(answer))
		}
	}
	t.component(arch.ComponentVision).Executed = true
	t.judge(arch.ComponentVision, fmt.Sprintf("%d of %d colours named", right, len(colors)), right == len(colors), diagnosis)
}

func showSquare(ctx context.Context, server *client.Client, model string, c color.Color) (client.Answer, error) {
	canvas := image.NewRGBA(image.Rect(0, 0, pictureSide, pictureSide))
	draw.Draw(canvas, canvas.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(canvas, canvas.Rect.Inset(pictureSide/3), image.NewUniform(c), image.Point{}, draw.Src)
	var file bytes.Buffer
	if err := png.Encode(&file, canvas); err != nil {
		return client.Answer{}, err
	}
	request := probe(model, pictureQuestion)
	request.Messages[0].Shown = &client.Attachments{Images: [][]byte{file.Bytes()}}
	return server.Complete(ctx, request)
}
