// gather: out[i] = x[outputs[i]]. fetch: out[column] = x[its span's source + its
// place in the span]. Both copy FP32.
//
// Launch: one block per column of out. Bound by latency.

#include "device.cuh"
#include "step.cuh"

struct GatherArgs {
  Step step;
  const int* outputs;
  const float* x;  // [columns, width]
  float* out;      // [outputs, width]
  int width;
};

DEVICE void copy_column(const GatherArgs& args, int source) {
  follow_previous();
  const float* from = args.x + size_t(source) * args.width;
  float* to = args.out + size_t(blockIdx.x) * args.width;
#pragma unroll 4
  for (int i = threadIdx.x; i < args.width; i += blockDim.x) to[i] = from[i];
}

KERNEL gather(const __grid_constant__ GatherArgs args) { copy_column(args, args.outputs[blockIdx.x]); }

KERNEL fetch(const __grid_constant__ GatherArgs args) {
  const Span& span = args.step.spans[args.step.columns[blockIdx.x].span];
  copy_column(args, span.source + blockIdx.x - span.first_column);
}
