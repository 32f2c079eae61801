package chat

import "slices"

const turnOpen = "<|im_start|>"

// SavePoints returns the lengths of a prompt that later prompts are likely to
// share: the system turn, which other conversations begin with too, and all
// before the last turn's think block, which the next turn's rendering may drop.
func (c *Codec) SavePoints(prompt []int32) []int {
	opener, ok := c.tokenizer.AddedID(turnOpen)
	if !ok || len(prompt) == 0 || prompt[0] != opener {
		return nil
	}
	var points []int
	second := 1 + slices.Index(prompt[1:], opener)
	if system := c.tokenizer.Encode(string(System)); second > len(system) && slices.Equal(prompt[1:1+len(system)], system) {
		points = append(points, second)
	}
	for i := len(prompt) - 1; prompt[i] != opener; i-- {
		if c.tokenizer.Bytes(prompt[i]) == thinkOpen {
			return append(points, i)
		}
	}
	return points
}
