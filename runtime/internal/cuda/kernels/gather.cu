// gather: out[i] = x[outputs[i]], in FP32.
//
// Launch: one block per output. Bound by latency.

#include "device.cuh"

struct GatherArgs {
  const int* outputs;
  const float* x;  // [columns, width]
  float* out;      // [outputs, width]
  int width;
};

KERNEL gather(const __grid_constant__ GatherArgs args) {
  follow_previous();
  const float* from = args.x + size_t(args.outputs[blockIdx.x]) * args.width;
  float* to = args.out + size_t(blockIdx.x) * args.width;
  for (int i = threadIdx.x; i < args.width; i += blockDim.x) to[i] = from[i];
}
