package upgrade

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"ninferkit/format"
	"ninferkit/format/quant"
	"ninferkit/internal/ordered"
)

const (
	magicPrefix      = "NINFER\x00"
	headerBytes      = 16
	payloadAlignment = 4096
	// maxDirectoryBytes is over ten times the length of any that was published.
	maxDirectoryBytes = 4 << 20
	// defaultWeights is what version 1, which has no weights_id, always held.
	defaultWeights = "groupwise-int"
)

// spellings gives version 3's names of formats, layouts and encodings.
var spellings = map[string]string{
	"BF16": "bf16", "FP32": "fp32", "I32": "int32",
	"Q4G64_F16S": "q4_g64_fp16", "Q5G64_F16S": "q5_g64_fp16", "Q6G64_F16S": "q6_g64_fp16", "W8G32_F16S": "q8_g32_fp16",
	"NVFP4": "nvfp4", "FP8_E4M3FN_ROW_BF16S": "fp8_e4m3fn_row_bf16",

	"contiguous-le-v1": "contiguous_le_v1", "row-split-k128-v1": "row_split_k128_v1", "row-scale-v1": "row_scale_v1",
	"blockscale-k16-m128x4-v1": "block_scale_k16_m128x4_v1", "raw-bytes-v1": "raw_bytes_v1",
}

// An Identity is all that an old file says of its model.
type Identity struct {
	Version   int    `json:"version"`
	ModelID   string `json:"model_id"`
	WeightsID string `json:"weights_id"`
}

// An oldFile is a container of version 1 or 2, with its objects respelled.
type oldFile struct {
	Identity
	objects []format.Object
	payload *io.SectionReader
}

type oldDirectory struct {
	ModelID  *string `json:"model_id"`
	Identity *struct {
		ModelID   string `json:"model_id"`
		WeightsID string `json:"weights_id"`
	}
	Objects []oldObject
}

type oldObject struct {
	Name                     string
	Kind                     format.Kind
	Shape                    []int64
	Format, Layout, Encoding string
	Offset, Bytes            int64
}

func readOld(file *io.SectionReader) (*oldFile, error) {
	var header [headerBytes]byte
	if _, err := file.ReadAt(header[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	version, length := int(header[len(magicPrefix)]), binary.LittleEndian.Uint64(header[8:])
	switch {
	case !bytes.HasPrefix(header[:], []byte(magicPrefix)) || version < 1 || version > 2:
		return nil, explainOther(file)
	case length > maxDirectoryBytes:
		return nil, fmt.Errorf("the header is damaged: it announces a directory of %d bytes, and the limit is %d; download the file again", length, maxDirectoryBytes)
	}
	start := roundUp(headerBytes+int64(length), payloadAlignment)
	if start > file.Size() {
		return nil, cutShort(file.Size(), start)
	}
	text := make([]byte, length)
	if _, err := file.ReadAt(text, headerBytes); err != nil {
		return nil, err
	}
	old := &oldFile{Identity: Identity{Version: version}, payload: io.NewSectionReader(file, start, file.Size()-start)}
	if err := old.decode(text); err != nil {
		return nil, fmt.Errorf("the directory is damaged: %w; download the file again", err)
	}
	for _, o := range old.objects {
		if o.Bytes > old.payload.Size()-o.Offset {
			last := old.objects[len(old.objects)-1]
			return nil, cutShort(file.Size(), start+max(o.Offset+o.Bytes, last.Offset+last.Bytes))
		}
	}
	return old, nil
}

// explainOther lets the version 3 reader say what the file is.
func explainOther(file *io.SectionReader) error {
	_, err := format.NewReader("", file, nil)
	if err == nil {
		return errors.New("this is container version 3 already, and needs no upgrade")
	}
	return fmt.Errorf("not container version 1 or 2%w", err) // after its empty name, the message begins with ": "
}

func cutShort(have, want int64) error {
	return fmt.Errorf("%w: it has %d bytes and needs at least %d; download it again", format.ErrTruncated, have, want)
}

func roundUp(n, multiple int64) int64 { return (n + multiple - 1) / multiple * multiple }

// decode leaves the order, the alignment and the sizes of objects for the writer to check.
func (f *oldFile) decode(text []byte) error {
	if _, err := ordered.Parse(text); err != nil { // stricter than encoding/json
		return err
	}
	var d oldDirectory
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&d); {
	case err != nil:
		return err
	case f.Version == 1 && d.ModelID != nil && d.Identity == nil:
		f.ModelID, f.WeightsID = *d.ModelID, defaultWeights
	case f.Version == 2 && d.ModelID == nil && d.Identity != nil:
		f.ModelID, f.WeightsID = d.Identity.ModelID, d.Identity.WeightsID
	default:
		return fmt.Errorf("it does not name its model as version %d does", f.Version)
	}
	for _, old := range d.Objects {
		o, err := old.respell()
		if err != nil {
			return fmt.Errorf("object %q %w", old.Name, err)
		}
		f.objects = append(f.objects, o)
	}
	return nil
}

func (old oldObject) respell() (format.Object, error) {
	const limit = 1 << 60 // sums of two cannot overflow
	o := format.Object{
		ID: old.Name, Kind: old.Kind, Shape: old.Shape, Offset: old.Offset, Bytes: old.Bytes,
		Format: quant.Format(spellings[old.Format]), Layout: spellings[old.Layout], Encoding: spellings[old.Encoding],
	}
	switch {
	case o.Offset < 0 || o.Offset > limit || o.Bytes <= 0 || o.Bytes > limit:
		return o, fmt.Errorf("cannot have %d bytes at offset %d", o.Bytes, o.Offset)
	case o.Kind == format.KindResource && o.Encoding == "":
		return o, fmt.Errorf("has the unknown encoding %q", old.Encoding)
	case o.Kind == format.KindResource:
		return o, nil
	case o.Kind != format.KindTensor:
		return o, fmt.Errorf("is of the unknown kind %q", o.Kind)
	case o.Format == "" || o.Layout == "":
		return o, fmt.Errorf("has an unknown format or layout: %q in %q", old.Format, old.Layout)
	}
	if _, err := o.Format.Size(o.Shape); err != nil {
		return o, fmt.Errorf("cannot be stored: %w", err)
	}
	return o, nil
}
