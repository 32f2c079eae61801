package engine

import "ninferkit/runtime/internal/model"

// Model lets tests run steps of their own on an idle engine.
func (e *Engine) Model() *model.Model { return e.model }
