package media

import (
	"bytes"
	"encoding/binary"
)

// An orientation says how stored pixels are read to give the upright picture.
type orientation struct {
	transposed, fromRight, fromBottom bool
}

// orientations holds the values of EXIF's tag, from 2 on. Any other means upright.
var orientations = map[uint16]orientation{
	2: {fromRight: true},
	3: {fromRight: true, fromBottom: true},
	4: {fromBottom: true},
	5: {transposed: true},
	6: {transposed: true, fromBottom: true},
	7: {transposed: true, fromRight: true, fromBottom: true},
	8: {transposed: true, fromRight: true},
}

const exifPrefix = "Exif\x00\x00"

// orientationOf reads a file's EXIF block. Like image viewers, it ignores a damaged one.
func orientationOf(format string, data []byte) orientation {
	var block []byte
	switch format {
	case "jpeg":
		block = jpegExif(after(data, 2))
	case "png":
		block = pngExif(after(data, 8))
	case "webp":
		block = webpExif(after(data, 12))
	}
	return orientations[orientationTag(bytes.TrimPrefix(block, []byte(exifPrefix)))]
}

// after returns what follows the first n bytes, which may be nothing.
func after(data []byte, n int64) []byte { return data[min(n, int64(len(data))):] }

func jpegExif(segments []byte) []byte {
	const marker, app1, startOfScan = 0xff, 0xe1, 0xda
	for len(segments) >= 4 && segments[0] == marker && segments[1] != startOfScan {
		if segments[1] == marker { // padding
			segments = segments[1:]
			continue
		}
		end := min(2+int(binary.BigEndian.Uint16(segments[2:])), len(segments))
		if body := after(segments[:end], 4); segments[1] == app1 && bytes.HasPrefix(body, []byte(exifPrefix)) {
			return body
		}
		segments = segments[end:]
	}
	return nil
}

func pngExif(chunks []byte) []byte {
	for ; len(chunks) >= 8; chunks = after(chunks, 12+int64(binary.BigEndian.Uint32(chunks))) {
		if string(chunks[4:8]) == "eXIf" {
			return chunks[8:]
		}
	}
	return nil
}

func webpExif(chunks []byte) []byte {
	for ; len(chunks) >= 8; chunks = after(chunks, 8+(int64(binary.LittleEndian.Uint32(chunks[4:]))+1)&^1) {
		if string(chunks[:4]) == "EXIF" {
			return chunks[8:]
		}
	}
	return nil
}

// orientationTag looks in the first directory of a TIFF structure.
func orientationTag(tiff []byte) uint16 {
	const tag, entryBytes = 0x0112, 12
	if len(tiff) < 8 {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := after(tiff, int64(order.Uint32(tiff[4:])))
	if len(directory) < 2 {
		return 0
	}
	entries := directory[2:]
	for range min(int(order.Uint16(directory)), len(entries)/entryBytes) {
		if order.Uint16(entries) == tag {
			return order.Uint16(entries[8:])
		}
		entries = entries[entryBytes:]
	}
	return 0
}
