// rms_norm: out = x / sqrt(mean(x^2) + eps) * weight, from FP32 to a BF16 operand.
//
// Launch: one block of kNormThreads per column. Bound by latency, so the usual
// widths are read once and held in registers, and the weight is fetched early.

#include "device.cuh"

constexpr int kNormThreads = 512;
constexpr int kNormHeld = 10;  // values per thread

struct NormArgs {
  const float* x;       // [columns, hidden]
  const float* weight;  // [hidden]
  bf16* out;            // [columns, width]
  int hidden;
  int width;  // hidden, padded to 128
  float eps;
};

KERNEL __launch_bounds__(kNormThreads) rms_norm(const __grid_constant__ NormArgs args) {
  __shared__ float warp_sums[kNormThreads / kWarp];
  const float* x = args.x + size_t(blockIdx.x) * args.hidden;
  bf16* out = args.out + size_t(blockIdx.x) * args.width;
  const auto at = [&](const float* values, int i) { return i < args.hidden ? values[i] : 0.0f; };
  const int first_unheld = kNormHeld * kNormThreads + threadIdx.x;

  float held[kNormHeld], squares = 0;
#pragma unroll
  for (int j = 0; j < kNormHeld; j++) held[j] = at(args.weight, j * kNormThreads + threadIdx.x);
  follow_previous();
#pragma unroll
  for (int j = 0; j < kNormHeld; j++) {
    const float value = at(x, j * kNormThreads + threadIdx.x);
    squares = fmaf(value, value, squares);
    held[j] *= value;
  }
  for (int i = first_unheld; i < args.hidden; i += kNormThreads) squares = fmaf(x[i], x[i], squares);

  squares = lane_sum(squares);
  if (lane_id() == 0) warp_sums[threadIdx.x / kWarp] = squares;
  __syncthreads();
  squares = lane_sum<kNormThreads / kWarp>(warp_sums[lane_id() % (kNormThreads / kWarp)]);
  const float scale = rsqrtf(squares / args.hidden + args.eps);

#pragma unroll
  for (int j = 0; j < kNormHeld; j++) {
    const int i = j * kNormThreads + threadIdx.x;
    if (i < args.width) out[i] = held[j] * scale;
  }
  for (int i = first_unheld; i < args.width; i += kNormThreads) out[i] = at(x, i) * at(args.weight, i) * scale;
}
