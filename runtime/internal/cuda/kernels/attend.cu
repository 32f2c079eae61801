// attend_64, attend_128, attend_256: causal flash attention of a span's queries
// over one split of its cached keys, leaving unnormalized partial sums.
//
// The MMA rows are (token, query head) for all heads of one KV head, so that the
// cache is read once for them. Softmax is online, in base 2 and FP32.
//
// Launch: 4 warps of 16 rows; x row blocks, y KV heads by splits, z spans.
// Bound by memory when decoding, by shared memory and tensor cores in prefill.

#include "attention.cuh"

constexpr int kAttendWarps = 4;
constexpr int kAttendRows = 16 * kAttendWarps;
constexpr float kNoScore = -1e30f;  // finite, so that differences are too

// Rows of BF16 in shared memory, with 16-byte vectors swizzled against bank conflicts.
template <int kDim>
struct SharedRows {
  static constexpr int kVectors = kDim / 8;
  uint32_t address;

  DEVICE uint32_t at(int row, int vector) const { return address + (row * kVectors + (vector ^ row % 8)) * 16; }
  DEVICE SharedRows after(int rows) const { return {address + rows * kVectors * 16}; }

  // Fills kRows rows from source(row); those from valid_rows on become zero.
  template <int kRows, class Source>
  DEVICE void fill(int valid_rows, Source source) const {
    constexpr int kRowStep = kAttendWarps * kWarp / kVectors;
    const int vector = threadIdx.x % kVectors;
#pragma unroll
    for (int i = 0; i < kRows; i += kRowStep) {
      const int row = i + threadIdx.x / kVectors;
      copy_async(at(row, vector), source(min(row, valid_rows - 1)) + 8 * vector, row < valid_rows);
    }
  }
};

// A warp's 16 rows. A lane keeps the figures of rows g ("half" 0) and g + 8.
template <int kDim>
struct RunningAttention {
  float sum[kDim / 8][4] = {};
  float top[2] = {kNoScore, kNoScore};
  float weight[2] = {};  // this lane's part of the softmax denominator

  // visible[half] is the last key of the tile that the row may see.
  DEVICE void add_tile(SharedRows<kDim> queries, SharedRows<kDim> keys, SharedRows<kDim> values,
                       const int (&visible)[2], float score_scale) {
    const int lane = lane_id();
    float score[kKeyTile / 8][4] = {};
#pragma unroll
    for (int v = 0; v < kDim / 8; v += 2) {
      uint32_t q[4], k[4];
      load_matrices(q, queries.at(lane % 16, v + lane / 16));
#pragma unroll
      for (int set = 0; set < kKeyTile / 8; set += 2) {
        load_matrices(k, keys.at(8 * set + lane / 16 * 8 + lane % 8, v + lane / 8 % 2));
        mma(score[set], q, k[0], k[1]);
        mma(score[set + 1], q, k[2], k[3]);
      }
    }
    uint32_t weights[kKeyTile / 16][4];
#pragma unroll
    for (int half = 0; half < 2; half++) soften(weights, score, half, visible[half], score_scale);
#pragma unroll
    for (int step = 0; step < kKeyTile / 16; step++) {
#pragma unroll
      for (int v = 0; v < kDim / 8; v += 2) {
        uint32_t value[4];
        load_matrices_transposed(value, values.at(16 * step + lane % 16, v + lane / 16));
        mma(sum[v], weights[step], value[0], value[1]);
        mma(sum[v + 1], weights[step], value[2], value[3]);
      }
    }
  }

  // Turns one half's scores into weights, laid out as A operands, and rescales
  // what it has summed to the new top score.
  DEVICE void soften(uint32_t (&weights)[kKeyTile / 16][4], float (&score)[kKeyTile / 8][4], int half, int visible,
                     float score_scale) {
    float new_top = top[half];
#pragma unroll
    for (int i = 0; i < kKeyTile / 4; i++) {
      float& s = score[i / 2][2 * half + i % 2];
      s = i / 2 * 8 + lane_id() % 4 * 2 + i % 2 <= visible ? s * score_scale : -INFINITY;
      new_top = fmaxf(new_top, s);
    }
    new_top = lane_max<4>(new_top);
    const float decay = exp2f(top[half] - new_top);
    top[half] = new_top;
    weight[half] *= decay;
#pragma unroll
    for (int set = 0; set < kKeyTile / 8; set++) {
      const uint32_t pair = make_pair(exp2f(score[set][2 * half] - new_top), exp2f(score[set][2 * half + 1] - new_top));
      weights[set / 2][set % 2 * 2 + half] = pair;
      weight[half] += pair_first(pair) + pair_second(pair);
    }
#pragma unroll
    for (int v = 0; v < kDim / 8; v++) sum[v][2 * half] *= decay, sum[v][2 * half + 1] *= decay;
  }
};

template <int kDim>
DEVICE void attend(const AttentionArgs& args) {
  extern __shared__ __align__(16) uint8_t shared[];
  const SharedRows<kDim> queries{shared_address(shared)};
  const auto keys = [&](int stage) { return queries.after(kAttendRows + 2 * stage * kKeyTile); };
  const auto values = [&](int stage) { return keys(stage).after(kKeyTile); };

  const Span span = args.step.spans[blockIdx.z];
  const int group = args.heads / args.kv_heads, kv_head = blockIdx.y % args.kv_heads, split = blockIdx.y / args.kv_heads;
  // Later rows see more keys, so their blocks go first.
  const int first_row = (gridDim.x - 1 - blockIdx.x) * kAttendRows;
  const int rows = min(kAttendRows, span.columns * group - first_row);
  const auto index_of = [&](int row) { return span.start + (first_row + row) / group; };
  const auto head_of = [&](int row) {
    return size_t(span.first_column + (first_row + row) / group) * args.heads + kv_head * group + (first_row + row) % group;
  };
  const int key_count = rows > 0 ? index_of(rows - 1) + 1 : 0, key_step = args.splits * kKeyTile;
  const auto fetch_tile = [&](int first_key, int stage) {
    const size_t offset = cache_offset(args, span, kv_head, first_key);
    keys(stage).template fill<kKeyTile>(key_count - first_key, [&](int row) { return args.keys + offset + row * kDim; });
    values(stage).template fill<kKeyTile>(key_count - first_key, [&](int row) { return args.values + offset + row * kDim; });
    commit_copies();
  };

  follow_previous();
  if (split * kKeyTile >= key_count) return;
  queries.template fill<kAttendRows>(rows, [&](int row) { return args.queries + head_of(row) * kDim; });
  fetch_tile(split * kKeyTile, 0);

  const int warp_row = 16 * warp_id(), lane_row = warp_row + lane_id() / 4;
  const int index[2] = {index_of(lane_row), index_of(lane_row + 8)};
  RunningAttention<kDim> state;
  for (int first_key = split * kKeyTile, stage = 0; first_key < key_count; first_key += key_step, stage ^= 1) {
    wait_for_copies<0>();
    __syncthreads();
    if (first_key + key_step < key_count) fetch_tile(first_key + key_step, stage ^ 1);
    if (warp_row >= rows) continue;
    const int visible[2] = {index[0] - first_key, index[1] - first_key};
    state.add_tile(queries.after(warp_row), keys(stage), values(stage), visible, args.score_scale);
  }

#pragma unroll
  for (int half = 0; half < 2; half++) {
    const float weight = lane_sum<4>(state.weight[half]);
    if (lane_row + 8 * half >= rows) continue;
    const size_t partial = head_of(lane_row + 8 * half) * args.splits + split;
    if (lane_id() % 4 == 0) args.partial_weights[partial] = make_float2(state.top[half], weight);
    float2* sums = reinterpret_cast<float2*>(args.partial_sums + partial * kDim) + lane_id() % 4;
#pragma unroll
    for (int v = 0; v < kDim / 8; v++) sums[4 * v] = make_float2(state.sum[v][2 * half], state.sum[v][2 * half + 1]);
  }
}

KERNEL __launch_bounds__(kAttendWarps* kWarp) attend_64(const __grid_constant__ AttentionArgs args) { attend<64>(args); }
KERNEL __launch_bounds__(kAttendWarps* kWarp) attend_128(const __grid_constant__ AttentionArgs args) { attend<128>(args); }
KERNEL __launch_bounds__(kAttendWarps* kWarp) attend_256(const __grid_constant__ AttentionArgs args) { attend<256>(args); }
