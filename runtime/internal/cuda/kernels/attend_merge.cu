// attend_merge: joins the splits' partial sums, normalizes, undoes the values'
// rotation, applies the sigmoid gate and writes a BF16 operand. It reads only the
// splits that held a key.
//
// Launch: one block per column (x) and head (y), with one thread for each of
// padded_dim values. There are at most kMaxSplits splits. Bound by latency.

#include "attention.cuh"

constexpr int kMaxSplits = 2 * kWarp;

KERNEL attend_merge(const __grid_constant__ AttentionArgs args) {
  const int d = threadIdx.x, head = blockIdx.y;
  const Column& column = args.step.columns[blockIdx.x];
  const KeyRange keys = visible_keys(args, args.step.spans[column.span], column.index);
  const int used = min(args.splits, keys.last / kKeyTile - keys.first / kKeyTile + 1), origin = keys.first / kKeyTile % args.splits;
  const auto split = [&](int i) { return origin + i < args.splits ? origin + i : origin + i - args.splits; };
  const size_t first = (size_t(blockIdx.x) * args.heads + head) * args.splits;
  follow_previous();

  float gate = 1;
  if (args.gated && d < args.head_dim) {
    gate = sigmoid(args.in[size_t(blockIdx.x) * args.in_stride + (args.heads + args.kv_heads + head) * args.head_dim + d]);
  }
  // Each warp works out all the splits' factors, two to a lane.
  float2 mine[kMaxSplits / kWarp];
#pragma unroll
  for (int half = 0; half < kMaxSplits / kWarp; half++) {
    const int i = half * kWarp + lane_id();
    mine[half] = i < used ? args.partial_weights[first + split(i)] : make_float2(-INFINITY, 0);
  }
  const float top = lane_max(fmaxf(mine[0].x, mine[1].x));
  const float factor[2] = {fast_exp2(mine[0].x - top), fast_exp2(mine[1].x - top)};
  const float weight = lane_sum(factor[0] * mine[0].y + factor[1] * mine[1].y);

  // A thread adds up four values of every fourth split, so that few loads follow one another.
  __shared__ float4 shares[kMaxHeadDim];
  const int vectors = blockDim.x / 4;
  const float4* sums = reinterpret_cast<const float4*>(args.partial_sums + first * args.padded_dim) + d % vectors;
  float4 share = {};
  for (int batch = 0; batch < used; batch += kWarp) {
    float4 partial[kWarp / 4];
#pragma unroll
    for (int j = 0; j < kWarp / 4; j++) {
      const int i = batch + 4 * j + d / vectors;
      partial[j] = i < used ? sums[split(i) * vectors] : float4{};
    }
#pragma unroll
    for (int j = 0; j < kWarp / 4; j++) {
      const float f = __shfl_sync(kAllLanes, batch ? factor[1] : factor[0], 4 * j + d / vectors);
      share = {fmaf(f, partial[j].x, share.x), fmaf(f, partial[j].y, share.y), fmaf(f, partial[j].z, share.z), fmaf(f, partial[j].w, share.w)};
    }
  }
  shares[d] = share;
  __syncthreads();
  float sum = 0;
#pragma unroll
  for (int part = 0; part < 4; part++) sum += reinterpret_cast<const float*>(shares + part * vectors)[d];
  const float result = hadamard(sum / weight, args.values.rotation);
  if (d < args.head_dim) args.out[size_t(blockIdx.x) * args.out_stride + head * args.head_dim + d] = result * gate;
}
