// attend_append: q = rope(norm(query)) into the queries, and k = rope(norm(key))
// and the value into the cache, all as BF16.
//
// Launch: one block per column (x) and head (y: queries, keys, values), with one
// thread for each of padded_dim values. Bound by latency.

#include "attention.cuh"

constexpr int kMaxHeadDim = 256;

KERNEL __launch_bounds__(kMaxHeadDim) attend_append(const __grid_constant__ AttentionArgs args) {
  __shared__ float weighted[kMaxHeadDim], warp_sums[kMaxHeadDim / kWarp];
  const Column& column = args.step.columns[blockIdx.x];
  const int d = threadIdx.x, head = blockIdx.y, pairs = args.rotary_pairs;
  const bool is_query = head < args.heads, is_value = head >= args.heads + args.kv_heads;

  bf16* out = args.queries + (size_t(blockIdx.x) * args.heads + head) * args.padded_dim;
  if (!is_query) {
    const int kv_head = (head - args.heads) % args.kv_heads;
    out = (is_value ? args.values : args.keys) + cache_offset(args, args.step.spans[column.span], kv_head, column.index);
  }
  const float* norm = is_value ? nullptr : is_query ? args.query_norm : args.key_norm;
  const float weight = norm && d < args.head_dim ? norm[d] : 1.0f;

  // The angle is reduced in FP64: at position 262,144 FP32 would be 0.01 off.
  const bool rotates = !is_value && d < 2 * pairs;
  float sine = 0, cosine = 1;
  if (rotates) {
    const double turns = column.position[args.axes[d % pairs]] * args.turns[d % pairs];
    sincospif(2 * float(turns - rint(turns)), &sine, &cosine);
  }

  follow_previous();
  const int source_head = is_value && args.gated ? head + args.heads : head;
  const float x = d < args.head_dim ? args.in[size_t(blockIdx.x) * args.in_stride + source_head * args.head_dim + d] : 0;
  weighted[d] = x * weight;
  const float squares = lane_sum(x * x);
  if (lane_id() == 0) warp_sums[d / kWarp] = squares;
  __syncthreads();

  float result = weighted[d];
  if (rotates) result = result * cosine + (d < pairs ? -weighted[d + pairs] : weighted[d - pairs]) * sine;
  if (norm) {
    float total = 0;
    for (int w = 0; w < blockDim.x / kWarp; w++) total += warp_sums[w];
    result *= rsqrtf(total / args.head_dim + (is_query ? args.query_eps : args.key_eps));
  }
  out[d] = result;
}
