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

  const float* sums = args.partial_sums + first * args.padded_dim + d;
  float sum = 0;
#pragma unroll 16
  for (int i = 0; i < used; i++) {
    sum = fmaf(__shfl_sync(kAllLanes, i < kWarp ? factor[0] : factor[1], i), sums[split(i) * args.padded_dim], sum);
  }
  const float result = hadamard(sum / weight, args.values.rotation);
  if (d < args.head_dim) args.out[size_t(blockIdx.x) * args.out_stride + head * args.head_dim + d] = result * gate;
}
