// What the two matrix products share: out[column, row] = sum over k of
// w[row, k] * in[column, k], summed in FP32, and what becomes of the result.
#pragma once

#include "tiles.cuh"

enum Epilogue : int {
  kStore,   // FP32
  kAdd,     // FP32, added to what is there
  kSwiGLU,  // BF16 silu(half 0) * half 1
};

// Rows of different formats share a launch, and each block serves one segment.
constexpr int kMaxSegments = 4;

struct ProductArgs {
  Segment segments[kMaxSegments];
  const bf16* in;  // [columns, width]
  void* out;       // [columns, out_stride]
  int width;       // padded to 128 with zeros
  int out_stride;
  int columns;
  int epilogue;
  int warp_bytes;  // of shared memory, for the narrow product
};

DEVICE const Segment& segment_of(const ProductArgs& args, int block) {
  int i = 0;
  while (block >= args.segments[i].first_block + args.segments[i].blocks) i++;
  return args.segments[i];
}

// Writes one MMA result: a tile's rows for the 8 columns from first_column on.
DEVICE void write_result(const ProductArgs& args, const Segment& segment, int tile, int first_column,
                         const float (&sum)[4]) {
  const int g = lane_id() / 4;
#pragma unroll
  for (int i = 0; i < 2; i++) {
    const int column = first_column + lane_id() % 4 * 2 + i;
    if (column >= args.columns) continue;
    const size_t base = size_t(column) * args.out_stride + segment.first_row;
    if (args.epilogue == kSwiGLU) {
      const int row = tile * (kTileRows / 2) + g;
      if (row < segment.rows) static_cast<bf16*>(args.out)[base + row] = silu(sum[i]) * sum[2 + i];
      continue;
    }
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const int row = tile * kTileRows + half * 8 + g;
      if (row >= segment.rows) continue;
      float* out = static_cast<float*>(args.out) + base + row;
      // Nobody else adds to this element; the atomic only saves waiting for a load.
      if (args.epilogue == kAdd) atomicAdd(out, sum[2 * half + i]);
      else *out = sum[2 * half + i];
    }
  }
}
