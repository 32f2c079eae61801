// Two probes of the card's ceilings. Their results are written only so that the
// compiler keeps the work.
//
// roofline_read streams a buffer with 16-byte loads. roofline_mma issues
// kProbeChains independent mma.sync per round, which is the instruction that
// prefill uses; Hopper's wgmma goes higher.
//
// Launch: enough blocks to fill every SM.

#include "device.cuh"

constexpr int kProbeChains = 8;

struct RooflineArgs {
  uint4* data;
  size_t count;  // vectors to read, or rounds to run
};

KERNEL roofline_read(const __grid_constant__ RooflineArgs args) {
  follow_previous();
  const size_t stride = size_t(gridDim.x) * blockDim.x;
  uint32_t folded = 0;
#pragma unroll 4
  for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < args.count; i += stride) {
    const uint4 v = __ldcs(args.data + i);
    folded += v.x ^ v.y ^ v.z ^ v.w;
  }
  if (folded == 1) args.data->x = folded;
}

KERNEL roofline_mma(const __grid_constant__ RooflineArgs args) {
  follow_previous();
  const float seed = __sinf(threadIdx.x);
  const uint32_t a[4] = {make_pair(seed, -0.7f), make_pair(0.3f, seed), make_pair(-seed, 0.9f), make_pair(0.1f, -seed)};
  float sum[kProbeChains][4] = {};
  for (int round = 0; round < int(args.count); round++) {
#pragma unroll
    for (int i = 0; i < kProbeChains; i++) mma(sum[i], a, a[i % 4], a[i / 4]);
  }
  float folded = 0;
#pragma unroll
  for (int i = 0; i < kProbeChains; i++) folded += sum[i][0] + sum[i][1] + sum[i][2] + sum[i][3];
  if (folded == 1.0f) args.data->x = 1;
}
