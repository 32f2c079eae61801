// norm_columns: out = the RMS norm of x, its layer norm if there is a bias, or x itself if
// there is no weight. Values from hidden to width are set to zero.
//
// Launch: one block of kNormThreads per column. Bound by latency.

#include "norm.cuh"

DEVICE void any_norm(const NormArgs& args, const float* x) {
  const auto mean_of = [&](auto f) {
    float sum = 0;
    for (int i = threadIdx.x; i < args.hidden; i += kNormThreads) sum += f(x[i]);
    return block_sum(sum) / args.hidden;
  };
  follow_previous();
  const float mean = args.bias ? mean_of([](float v) { return v; }) : 0;
  const float scale = args.weight ? rsqrtf(mean_of([&](float v) { return (v - mean) * (v - mean); }) + args.eps) : 1;
  for (int i = threadIdx.x; i < args.width; i += kNormThreads) {
    float value = i < args.hidden ? x[i] : 0;
    if (i < args.hidden && args.weight) value = (value - mean) * scale * args.weight[i] + (args.bias ? args.bias[i] : 0);
    args.out.set(blockIdx.x, i, value);
  }
}

KERNEL __launch_bounds__(kNormThreads, 3) norm_columns(const __grid_constant__ NormArgs args) {
  const float* x = args.x + size_t(blockIdx.x) * args.hidden;
  if (args.weight && !args.bias && args.width <= kNormHeld * kNormThreads) held_rms_norm(args, args.out, blockIdx.x);
  else any_norm(args, x);
}
