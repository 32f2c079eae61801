// Package format reads and writes .ninfer files, container version 3.
//
// [Open] checks the directory and maps the file; tensor bytes are read only when
// used. A damaged file gives an error, never a panic, and no allocation is sized
// by a number that has not been checked against the file's length. [NewReader]
// does the same through positioned reads, for a file on a server or for a pass
// over a whole artifact in little memory.
//
// [Arrange] turns a [Directory] into the exact [Layout] of an artifact without
// touching a disk, and [Create] writes one. An artifact appears whole or not
// at all, even if the process is killed.
//
// The package knows how tensors are stored and nothing about what a model does
// with them.
package format
