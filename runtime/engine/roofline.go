package engine

// Roofline holds the measured ceilings of a device.
type Roofline struct {
	BytesPerSecond float64 // streaming reads, which bound decoding
	FLOPsPerSecond float64 // the arithmetic that bounds prefill
}

// Roofline measures the device, which takes about a second. Requests pause.
func (e *Engine) Roofline() (Roofline, error) {
	e.scheduler.device.Lock()
	defer e.scheduler.device.Unlock()
	if err := e.Err(); err != nil {
		return Roofline{}, err
	}
	measured, err := e.backends[0].Roofline()
	return Roofline(measured), err
}

// DecodeBytes returns the fewest bytes that decoding one token moves when the
// sequence already holds context tokens.
func (e *Engine) DecodeBytes(context int) float64 { return e.model.Cost.DecodeBytes(context) }

// PrefillFLOPs returns the floating-point operations that a prompt takes.
func (e *Engine) PrefillFLOPs(tokens int) float64 { return e.model.Cost.PrefillFLOPs(tokens) }
