package smoke

import (
	"context"
	"errors"
	"fmt"

	"ninferkit/internal/arch"
	"ninferkit/internal/server/client"
	"ninferkit/internal/server/host"
)

const (
	draftTokens = 3
	// Sound drafters get most of a count right. One that only ever drafts its commonest token gets a sixth.
	leastAcceptance = 0.3
)

// checkDrafters tries each drafter with the full head, and the proposal head with the first sound one.
func (t *trial) checkDrafters(ctx context.Context) {
	var sound []string
	for _, drafter := range []string{arch.ComponentMTP, arch.ComponentDFlash, arch.ComponentDFlash2} {
		if t.component(drafter) != nil && t.checkDrafts(ctx, drafter, Drafts{Drafter: drafter}) {
			sound = append(sound, drafter)
		}
	}
	if t.component(proposal) != nil && len(sound) > 0 {
		t.checkDrafts(ctx, proposal, Drafts{Drafter: sound[0], ProposalHead: true})
	}
}

func (t *trial) checkDrafts(ctx context.Context, component string, d Drafts) (passed bool) {
	answer, err := t.speculate(ctx, d)
	if err != nil {
		return t.record(component, "", err)
	}
	d.Drafted, d.Accepted = answer.Timings.Drafted, answer.Timings.Accepted
	t.Drafts = append(t.Drafts, d)
	if err := sameAnswer(t.plain, answer); err != nil {
		return t.record(component, "", fmt.Errorf("speculation must not change a greedy answer, but %w", err))
	}
	if d.Drafted == 0 {
		return t.record(component, "", fmt.Errorf("nothing was drafted in an answer of %d tokens", answer.Usage.CompletionTokens))
	}
	t.component(component).Executed = true

	acceptance := float64(d.Accepted) / float64(d.Drafted)
	diagnosis := "the drafter is broken, or belongs to another model"
	if d.ProposalHead {
		diagnosis = "the proposal head is broken, or its token ids are not those of its rows"
	}
	detail := fmt.Sprintf("%d of %d drafts accepted (%.0f%%)", d.Accepted, d.Drafted, 100*acceptance)
	return t.judge(component, detail, acceptance >= leastAcceptance, diagnosis)
}

// speculate starts a server that drafts in the given way, and has it count.
func (t *trial) speculate(ctx context.Context, d Drafts) (answer client.Answer, err error) {
	config := t.config
	config.Engine.Drafter, config.Engine.DraftTokens, config.Engine.ProposalHead = d.Drafter, draftTokens, d.ProposalHead
	h, err := host.Start(ctx, config)
	if err != nil {
		return answer, err
	}
	defer func() { err = errors.Join(err, h.Close()) }()
	server := client.New(h.URL())
	model, err := server.Model(ctx)
	if err != nil {
		return answer, err
	}
	answer, err = server.Complete(ctx, probe(model, countQuestion))
	if broken := h.Stats().NonFiniteDrafts; err == nil && broken > 0 {
		err = fmt.Errorf("the logits of %d drafts were not finite; convert the model again from a sound checkpoint", broken)
	}
	return answer, err
}
