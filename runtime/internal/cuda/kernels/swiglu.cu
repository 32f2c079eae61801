// swiglu: out = silu(gate) * up, for a gate and an up matrix that are stored too
// differently to share tiles. Otherwise the products' epilogue does this.
//
// Launch: one block per column. Bound by memory.

#include "device.cuh"

struct SwiGLUArgs {
  const float* in;  // [columns, 2 * rows]: gate, then up
  bf16* out;        // [columns, out_stride]
  int rows;
  int out_stride;
};

KERNEL swiglu(const __grid_constant__ SwiGLUArgs args) {
  follow_previous();
  const float* in = args.in + size_t(blockIdx.x) * 2 * args.rows;
  bf16* out = args.out + size_t(blockIdx.x) * args.out_stride;
  for (int i = threadIdx.x; i < args.rows; i += blockDim.x) out[i] = silu(in[i]) * in[args.rows + i];
}
