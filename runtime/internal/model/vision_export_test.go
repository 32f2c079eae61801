package model

// Residual returns the last block's output for the image that was encoded last.
func (v *Vision) Residual(patches int) ([]float32, error) {
	values := make([]float32, patches*v.config.Hidden)
	return values, v.backend.Read(values, v.x)
}

// Allocated returns the bytes that the tower's backend holds.
func (v *Vision) Allocated() int64 { return v.backend.Device().Allocated }
