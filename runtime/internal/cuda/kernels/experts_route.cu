// The bookkeeping of a mixture of experts. A token has chosen + 1 picks, the last
// of which is the shared expert.
//
// experts_route: each token's experts and their weights. One warp per token.
// experts_sort: for prefill, the picks in order of their experts, cut into column
// blocks. One block. The order within an expert is arbitrary and changes no result.
// experts_combine: x += the picks' results, weighted, in a fixed order. Blocks
// along x for the tokens and along y for the hidden values.
//
// All are bound by latency.

#include "wide.cuh"

constexpr int kMaxExperts = 1024;
constexpr int kSortThreads = 1024;

struct RouteArgs {
  const float* scores;  // [columns, routed + 1]
  int* experts;         // [picks]
  float* weights;       // [picks]
  int* sorted_picks;
  ColumnBlock* column_blocks;
  int* column_block_count;
  const float* results;  // [picks, hidden]
  float* x;              // [columns, hidden]
  int columns, routed, chosen, hidden;
};

template <int kPerLane>
DEVICE void route(const RouteArgs& args) {
  const int lane = lane_id();
  const float* scores = args.scores + size_t(blockIdx.x) * (args.routed + 1);
  uint32_t keys[kPerLane];
#pragma unroll
  for (int i = 0; i < kPerLane; i++) keys[i] = i * kWarp + lane < args.routed ? max(ordered_bits(scores[i * kWarp + lane]), 1u) : 0;
  const float shared_weight = sigmoid(scores[args.routed]);

  // Lane n keeps the n-th best.
  int expert = -1;
  float score = -INFINITY;
  for (int n = 0; n < args.chosen; n++) {
    uint32_t best = 0, where = 0;
#pragma unroll
    for (int i = 0; i < kPerLane; i++) {
      if (keys[i] > best) best = keys[i], where = i * kWarp + lane;
    }
    const uint32_t top = __reduce_max_sync(kAllLanes, best);
    where = __reduce_min_sync(kAllLanes, best == top ? where : kMaxExperts);
#pragma unroll
    for (int i = 0; i < kPerLane; i++) keys[i] = where == i * kWarp + lane ? 0 : keys[i];
    if (lane == n) expert = where, score = from_ordered_bits(top);
  }
  const float weight = __expf(score - __shfl_sync(kAllLanes, score, 0)), total = lane_sum(weight);
  if (lane > args.chosen) return;
  const size_t pick = size_t(blockIdx.x) * (args.chosen + 1) + lane;
  args.experts[pick] = expert;
  args.weights[pick] = expert < 0 ? shared_weight : weight / total;
}

KERNEL __launch_bounds__(kWarp) experts_route(const __grid_constant__ RouteArgs args) {
  follow_previous();
  if (args.routed <= 8 * kWarp) route<8>(args);
  else route<kMaxExperts / kWarp>(args);
}

KERNEL __launch_bounds__(kSortThreads) experts_sort(const __grid_constant__ RouteArgs args) {
  __shared__ int counts[kMaxExperts], next[kMaxExperts];
  const int per_token = args.chosen + 1, picks = args.columns * per_token;
  // An expert's columns start at a multiple of 8, the period of the swizzle.
  const auto padded = [](int count) { return (count + 7) / 8 * 8; };
  const auto blocks_of = [](int count) { return (count + kWideColumns - 1) / kWideColumns; };
  const auto describe = [&](int expert, int first, int count, int block) {
    for (int i = 0; i < count; i += kWideColumns) args.column_blocks[block++] = {expert, first + i, min(kWideColumns, count - i)};
  };
  counts[threadIdx.x] = 0;
  follow_previous();
  __syncthreads();
#pragma unroll 4
  for (int pick = threadIdx.x; pick < picks; pick += kSortThreads) {
    if (args.experts[pick] >= 0) atomicAdd(counts + args.experts[pick], 1);
  }
  __syncthreads();

  // The shared expert comes first, with its picks in token order.
  const int expert = threadIdx.x;
  if (expert == 0) describe(-1, 0, args.columns, 0);
  if (expert < args.routed) {
    int first = padded(args.columns), block = blocks_of(args.columns);
    for (int e = 0; e < expert; e++) first += padded(counts[e]), block += blocks_of(counts[e]);
    next[expert] = first;
    describe(expert, first, counts[expert], block);
    if (expert == args.routed - 1) *args.column_block_count = block + blocks_of(counts[expert]);
  }
  __syncthreads();
#pragma unroll 4
  for (int pick = threadIdx.x; pick < picks; pick += kSortThreads) {
    const int e = args.experts[pick];
    args.sorted_picks[e < 0 ? pick / per_token : atomicAdd(next + e, 1)] = pick;
  }
}

KERNEL experts_combine(const __grid_constant__ RouteArgs args) {
  const int i = blockIdx.y * blockDim.x + threadIdx.x;
  const size_t first = size_t(blockIdx.x) * (args.chosen + 1);
  follow_previous();
  if (i >= args.hidden) return;
  float sum = 0;
#pragma unroll 9
  for (int n = 0; n <= args.chosen; n++) sum = fmaf(args.weights[first + n], args.results[(first + n) * args.hidden + i], sum);
  atomicAdd(args.x + size_t(blockIdx.x) * args.hidden + i, sum);
}
