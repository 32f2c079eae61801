// The RMS norm of a column by a block of kNormThreads. It is bound by latency, so
// the column is read once and held in registers, and the weight is fetched before
// the previous kernel has ended.
#pragma once

#include "device.cuh"

constexpr int kNormThreads = 512;
constexpr int kNormHeld = 10;  // values per thread

struct NormArgs {
  Target out;
  const float* x;              // [columns, hidden]
  const float *weight, *bias;  // [hidden]
  int hidden, width;
  float eps;
};

// For widths up to kNormHeld * kNormThreads. It waits for the previous kernel.
DEVICE void held_rms_norm(const NormArgs& args, const Target& out, size_t column) {
  const float* x = args.x + column * args.hidden;
  const auto at = [&](const float* values, int j) {
    const int i = j * kNormThreads + threadIdx.x;
    return i < args.hidden ? values[i] : 0.0f;
  };
  float held[kNormHeld], squares = 0;
#pragma unroll
  for (int j = 0; j < kNormHeld; j++) held[j] = at(args.weight, j);
  follow_previous();
#pragma unroll
  for (int j = 0; j < kNormHeld; j++) {
    const float value = at(x, j);
    squares = fmaf(value, value, squares);
    held[j] *= value;
  }
  const float scale = rsqrtf(block_sum(squares) / args.hidden + args.eps);
#pragma unroll
  for (int j = 0; j < kNormHeld; j++) {
    const int i = j * kNormThreads + threadIdx.x;
    if (i < args.width) out.set(column, i, held[j] * scale);
  }
}
