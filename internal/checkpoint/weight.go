package checkpoint

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"ninferkit/format/quant"
)

const (
	dtypeFP8         = "F8_E4M3"
	inputDivisorName = "input_global_scale"
)

// A Weight is the values of one tensor, however the checkpoint encodes them.
type Weight struct {
	Name    string   // as the checkpoint would spell the plain tensor
	File    string   // the shard that holds the values or their codes
	Tensors []string // all that it is read from

	DType  quant.DType       // of Values
	Values *io.SectionReader // in C order, decoded as they are read if need be

	Form    string   // how the values were quantized; "" if they were not
	Bits    int      // what one value takes in the checkpoint
	Encoded *Encoded // nil unless an artifact can hold the words as they are
}

// Has reports whether there is a tensor of that name, plain or packed.
func (c *Checkpoint) Has(name string) bool {
	return len(c.tensors[Role(name)])+len(c.tensors[Role(name)+"_packed"]) > 0
}

// Weight returns the values of a tensor that should have that shape. It reads
// plain floats, scaled FP8, and NVFP4 as compressed-tensors stores it.
func (c *Checkpoint) Weight(name string, shape []int64) (*Weight, error) {
	tensor, err := c.Tensor(name)
	switch packed, packedErr := c.Tensor(name + "_packed"); {
	case errors.Is(packedErr, ErrNoTensor):
	case packedErr != nil:
		return nil, packedErr
	case errors.Is(err, ErrNoTensor):
		return c.nvfp4Weight(packed, shape)
	case err == nil:
		return nil, c.twins(tensor, packed)
	}
	switch {
	case err != nil:
		return nil, err
	case tensor.DType != dtypeFP8 && !isFloat(tensor):
		return nil, c.fault(tensor, "is %s, which cannot be read; %s, before quantization", tensor.DType, supplySafetensors)
	case !slices.Equal(tensor.Shape, shape):
		return nil, c.fault(tensor, "has shape %v, but the model's config implies %v", tensor.Shape, shape)
	case tensor.DType == dtypeFP8:
		return c.fp8Weight(tensor)
	case c.Has(name + "_scale_inv"):
		// Whoever widened the codes may or may not have applied the scale.
		return nil, c.fault(tensor, "is %s but has FP8 block scales; remove %s_scale_inv if they have been applied, or supply the FP8 checkpoint",
			tensor.DType, tensor.Name)
	}
	dtype := quant.DType(tensor.DType)
	return &Weight{Name: tensor.Name, File: tensor.File, Tensors: []string{tensor.Name}, DType: dtype, Values: tensor.Data, Bits: 8 * dtype.Size()}, nil
}

func isFloat(t *Tensor) bool {
	return slices.Contains([]quant.DType{quant.DTypeBF16, quant.DTypeF16, quant.DTypeF32, quant.DTypeF64}, quant.DType(t.DType))
}

func (c *Checkpoint) fault(t *Tensor, message string, args ...any) error {
	return fmt.Errorf("%s: tensor %q %s", c.Path(t.File), t.Name, fmt.Sprintf(message, args...))
}

// companion returns a tensor without which codes mean nothing.
func (c *Checkpoint) companion(codes *Tensor, name string) (*Tensor, error) {
	tensor, err := c.Tensor(name)
	if errors.Is(err, ErrNoTensor) {
		return nil, c.fault(codes, "is %s but its scale %q is missing; download the whole checkpoint, or %s", codes.DType, name, supplySafetensors)
	}
	return tensor, err
}

func (c *Checkpoint) fp8Weight(codes *Tensor) (*Weight, error) {
	name := codes.Name + "_scale_inv" // a multiplier, despite its name
	if c.Has(codes.Name + "_scale") {
		if c.Has(name) {
			return nil, c.fault(codes, "has both a _scale and a _scale_inv; remove the one that does not apply")
		}
		name = codes.Name + "_scale"
	}
	scales, err := c.companion(codes, name)
	if err != nil {
		return nil, err
	}
	f, ok := newScaledFP8(codes, scales)
	if !ok {
		return nil, c.fault(scales, "is %s %v, which is not a float for each row or each block of %d by %[3]d of %v; %s",
			scales.DType, scales.Shape, fp8Block, codes.Shape, supplySafetensors)
	}
	w := &Weight{
		Name: codes.Name, File: codes.File, Tensors: []string{codes.Name, scales.Name},
		DType: quant.DTypeF32, Values: decodedValues(codes.Data.Size()/f.cols, f.cols, f.decode), Form: "FP8", Bits: 8,
	}
	if len(codes.Shape) == 2 && scales.Data.Size() == 2*f.rows && f.blockCols == f.cols && scales.DType == string(quant.DTypeBF16) {
		w.Encoded = &Encoded{Format: quant.FP8, Cols: int(f.cols), Base: codes.Data, Scales: scales.Data}
	}
	return w, nil
}

func (c *Checkpoint) nvfp4Weight(codes *Tensor, shape []int64) (*Weight, error) {
	name := strings.TrimSuffix(codes.Name, "_packed")
	if len(shape) != 2 || shape[1]%64 != 0 || codes.DType != string(quant.DTypeU8) || !slices.Equal(codes.Shape, []int64{shape[0], shape[1] / 2}) {
		return nil, c.fault(codes, "is %s %v, which is not the NVFP4 form of %v; %s", codes.DType, codes.Shape, shape, supplySafetensors)
	}
	scales, err := c.companion(codes, name+"_scale")
	if err != nil {
		return nil, err
	}
	if want := []int64{shape[0], shape[1] / 16}; scales.DType != dtypeFP8 || !slices.Equal(scales.Shape, want) {
		return nil, c.fault(scales, "is %s %v, but NVFP4 scales are %s %v; %s", scales.DType, scales.Shape, dtypeFP8, want, supplySafetensors)
	}
	e := &Encoded{Format: quant.NVFP4, Cols: int(shape[1]), Base: codes.Data, Scales: scales.Data}
	w := &Weight{Name: name, File: codes.File, Tensors: []string{codes.Name, scales.Name}, DType: quant.DTypeF32, Form: "NVFP4", Bits: 4, Encoded: e}
	e.Divisor, err = c.divisor(w, codes, name+"_global_scale")
	if input := strings.TrimSuffix(name, "weight") + inputDivisorName; err == nil && c.Has(input) {
		e.InputDivisor, err = c.divisor(w, codes, input)
	}
	if err != nil {
		return nil, err
	}
	w.Values = e.Values()
	return w, nil
}

func (c *Checkpoint) divisor(w *Weight, codes *Tensor, name string) (float32, error) {
	tensor, err := c.companion(codes, name)
	if err != nil {
		return 0, err
	}
	var word [4]byte
	if tensor.DType != string(quant.DTypeF32) || tensor.Data.Size() != int64(len(word)) {
		return 0, c.fault(tensor, "is %s %v, but an NVFP4 divisor is one F32", tensor.DType, tensor.Shape)
	}
	if err := readFull(tensor.Data, word[:], 0); err != nil {
		return 0, c.fault(tensor, "cannot be read: %v", err)
	}
	value := math.Float32frombits(binary.LittleEndian.Uint32(word[:]))
	if !(value > 0 && value <= math.MaxFloat32) {
		return 0, c.fault(tensor, "is %v, but an NVFP4 divisor is finite and above 0; quantize the model again", value)
	}
	w.Tensors = append(w.Tensors, tensor.Name)
	return value, nil
}
