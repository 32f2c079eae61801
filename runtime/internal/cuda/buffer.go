package cuda

import (
	"ninferkit/internal/minifloat"
	"ninferkit/runtime/internal/backend"
)

// operandMultiple is what the widths of operands and matrices are padded to.
const operandMultiple = 128

// buffer holds FP32 columns back to back, or BF16 columns padded with zeros.
type buffer struct {
	kind          backend.BufferKind
	at            pointer
	width, stride int
}

// NewBuffer implements [backend.Memory].
func (b *Backend) NewBuffer(kind backend.BufferKind, width int) (backend.Buffer, error) {
	return create(b, func() *buffer {
		switch kind {
		case backend.Operand:
			stride := roundUp(width, operandMultiple)
			return &buffer{kind, b.allocate(b.limits.Columns * stride * 2), width, stride}
		case backend.PerOutput:
			return &buffer{kind, b.allocate(b.limits.Outputs * width * 4), width, width}
		default:
			return &buffer{kind, b.allocate(b.limits.Columns * width * 4), width, width}
		}
	})
}

// columnsOf returns how many of a buffer's columns the current step uses.
func (b *Backend) columnsOf(x *buffer) int {
	if x.kind == backend.PerOutput {
		return b.step.shape.Outputs
	}
	return b.step.shape.Columns
}

// Write implements [backend.Memory].
func (b *Backend) Write(dst backend.Buffer, values []float32) error {
	x, data := dst.(*buffer), bytesOf(values)
	if x.kind == backend.Operand {
		words := make([]uint16, len(values)/x.width*x.stride)
		for column := range len(values) / x.width {
			for i, value := range values[column*x.width:][:x.width] {
				words[column*x.stride+i] = minifloat.ToBF16(value)
			}
		}
		data = bytesOf(words)
	}
	return b.do(func() { b.copyIn(x.at, data) })
}

// Read implements [backend.Memory].
func (b *Backend) Read(dst []float32, src backend.Buffer) error {
	x := src.(*buffer)
	if x.kind != backend.Operand {
		return b.do(func() { b.copyOut(bytesOf(dst), x.at) })
	}
	words := make([]uint16, len(dst)/x.width*x.stride)
	err := b.do(func() { b.copyOut(bytesOf(words), x.at) })
	for column := range len(dst) / x.width {
		for i, word := range words[column*x.stride:][:x.width] {
			dst[column*x.width+i] = minifloat.FromBF16(word)
		}
	}
	return err
}

// target is the twin of Target in device.cuh.
type target struct {
	at              pointer
	stride, operand int32
}

// from returns the buffer as a target, from the value at offset on.
func (x *buffer) from(offset int) target {
	if x.kind == backend.Operand {
		return target{x.at.plus(2 * offset), int32(x.stride), 1}
	}
	return target{x.at.plus(4 * offset), int32(x.stride), 0}
}
