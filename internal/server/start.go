package server

// Start checks a request and queues it. Whatever is wrong with the request
// itself is reported here, while a protocol can still answer with an HTTP error.
func (x *Exchange) Start(m *Model, request Request) (*Stream, error) {
	if err := request.Sampling.Check(); err != nil {
		return nil, err
	}
	prompt, pictures, err := x.prompt(m, &request)
	if err != nil {
		return nil, err
	}
	job := m.engineRequest(prompt.Tokens, request.Settings, m.defaults.preset(prompt.Thinking))
	job.Media, job.SavePoints = pictures, m.codec.SavePoints(prompt.Tokens)
	if job.Constraint, err = m.constraint(&request, prompt.Thinking, job.MaxTokens); err != nil {
		return nil, err
	}
	s := x.newStream(m, job, m.codec.NewDecoder(prompt, request.Stop))
	if s.generation, err = m.engine.Generate(s.ctx, job); err != nil {
		s.cancel()
		return nil, err
	}
	x.record.Streamed, x.record.Thinking = request.Streamed, prompt.Thinking
	x.started(s)
	return s, nil
}

// Count returns the length in tokens of the prompt that [Exchange.Start] would make.
func (x *Exchange) Count(m *Model, request Request) (int, error) {
	prompt, _, err := x.prompt(m, &request)
	return len(prompt.Tokens), err
}
