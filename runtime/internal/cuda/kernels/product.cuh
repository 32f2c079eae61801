// What all matrix products share: out[column, row] = sum over k of
// w[row, k] * in[column, k], summed in FP32, and what becomes of the result.
#pragma once

#include "norm.cuh"
#include "tiles.cuh"

enum Epilogue : int {
  kStore,   // FP32
  kAdd,     // FP32, added to what is there
  kSwiGLU,  // BF16 silu(half 0) * half 1
};

struct Result {
  void* out;  // [columns, stride]
  int stride;
  int epilogue;

  // Writes a lane's two rows of a tile, for one column.
  DEVICE void write(const Segment& segment, int tile, int column, float upper, float lower) const {
    const size_t base = size_t(column) * stride + segment.first_row;
    if (epilogue == kSwiGLU) {
      const int row = tile * (kTileRows / 2) + lane_id() / 4;
      if (row < segment.rows) static_cast<bf16*>(out)[base + row] = silu(upper) * lower;
      return;
    }
    const int row = tile * kTileRows + lane_id() / 4;
    float* to = static_cast<float*>(out) + base + row;
    if (epilogue == kAdd) {
      // Nobody else adds to these; the atomic only saves waiting for a load.
      if (row < segment.rows) atomicAdd(to, upper);
      if (row + 8 < segment.rows) atomicAdd(to + 8, lower);
    } else {
      if (row < segment.rows) to[0] = upper;
      if (row + 8 < segment.rows) to[8] = lower;
    }
  }
};

// Rows of different formats share a launch, and each block serves one segment.
constexpr int kMaxSegments = 4;

// Consecutive columns of a staged operand that all go through one expert.
struct ColumnBlock {
  int expert;  // -1 for the shared one
  int first, count;
};

struct ProductArgs {
  Segment segments[kMaxSegments];  // of experts: the first routed one, and the shared one
  Result result;
  const void* in;  // narrow: BF16 [columns, in_stride]; wide: as product_stage leaves it
  int in_stride;   // wide: the columns that a stage has room for
  int columns;
  int row_blocks;
  int warp_bytes;  // of shared memory, for the narrow product

  // If it has an x, a narrow product of one column makes its own operand.
  NormArgs norm;

  // Experts only. A column here is a pick: one token's choice of one expert.
  const int* experts;                // narrow: each pick's expert
  const ColumnBlock* column_blocks;  // wide: the picks sorted by expert,
  const int* column_block_count;
  const int* picks;  // and which pick each sorted column is
  size_t expert_bytes;
  int picks_per_input;  // narrow: how many picks read the same column of in
};

DEVICE const Segment& segment_of(const ProductArgs& args, int block) {
  int i = 0;
  while (block >= args.segments[i].first_block + args.segments[i].blocks) i++;
  return args.segments[i];
}
