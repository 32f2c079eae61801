package chat

import (
	"slices"
	"testing"
)

func TestSavePoints(t *testing.T) {
	c := codec(t, "qwen3_6")
	const (
		system   = "<|im_start|>system\nBe brief.<|im_end|>\n"
		question = "<|im_start|>user\nHello!<|im_end|>\n<|im_start|>assistant\n"
	)
	tests := []struct {
		name     string
		messages []Message
		want     []string
	}{
		{"with a system turn", []Message{{Role: System, Content: "Be brief."}, user("Hello!")}, []string{system, system + question}},
		{"without one", []Message{user("Hello!")}, []string{question}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			for _, thinking := range []bool{true, false} {
				prompt := encode(t, c, Request{Messages: tt.messages, EnableThinking: &thinking}).Tokens
				next := encode(t, c, Request{Messages: append(tt.messages, assistant("Hi."), user("Bye."))}).Tokens
				var got []string
				for _, point := range c.SavePoints(prompt) {
					got = append(got, c.tokenizer.Decode(prompt[:point]))
					if !slices.Equal(prompt[:point], next[:point]) {
						t.Errorf("the next turn does not share the first %d tokens", point)
					}
				}
				if !slices.Equal(got, tt.want) {
					t.Errorf("got %q, want %q", got, tt.want)
				}
			}
		})
	}
}

func TestMediaBecomePlaceholders(t *testing.T) {
	c := codec(t, "qwen3_6")
	media := []Attachment{{URL: "a"}, {At: 13, Video: true, URL: "b"}}
	prompt := encode(t, c, Request{Messages: []Message{{Role: User, Content: "<|image_pad|>?", Media: media}}})
	const want = "«<|im_start|>»user\n«<|vision_start|>»«<|image_pad|>»«<|vision_end|>»<|image_pad|>" +
		"«<|vision_start|>»«<|video_pad|>»«<|vision_end|>»?«<|im_end|>»\n«<|im_start|>»assistant\n«<think>»\n"
	if got := show(c, prompt); got != want || !slices.Equal(prompt.Media, media) {
		t.Errorf("got %q with %v, want %q", got, prompt.Media, want)
	}
}

func TestInstructionsFitATemplateWithOneSystemTurn(t *testing.T) {
	c := codec(t, "")
	prompt := encode(t, c, Request{Messages: []Message{{Role: Developer, Content: "a"}, {Role: System, Content: "b"}, user("c"), {Role: Developer, Content: "d"}}})
	const want = "<|im_start|>system\na\n\nb<|im_end|>\n<|im_start|>user\nc<|im_end|>\n<|im_start|>user\nd<|im_end|>\n<|im_start|>assistant\n<think>\n"
	if got := c.tokenizer.Decode(prompt.Tokens); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
