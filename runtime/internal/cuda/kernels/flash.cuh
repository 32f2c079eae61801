// What the flash attention kernels share. They score a span's queries against
// one split of its cached keys, and leave unnormalized partial sums.
//
// The MMA rows are (token, query head) for all heads of one KV head, so that the
// cache is read once for them. Softmax is online, in base 2 and FP32.
#pragma once

#include "attention.cuh"

constexpr float kNoScore = -1e30f;  // finite, so that differences are too

// kRows rows of BF16 in shared memory, as slabs of 64 values whose 16-byte vectors
// are swizzled by the row.
template <int kRows, int kDim>
struct SharedRows {
  static constexpr int kVectors = kDim / 8, kSlabBytes = kRows * 128, kBytes = kRows * kDim * 2;
  uint32_t address;

  DEVICE uint32_t at(int row, int vector) const { return address + vector / 8 * kSlabBytes + row * 128 + ((vector ^ row) & 7) * 16; }

  // Starts to fill the rows from source(row); those from valid_rows on become zero.
  template <int kThreads, class Source>
  DEVICE void fill(int valid_rows, Source source) const {
    const int vector = threadIdx.x % kVectors;
#pragma unroll
    for (int i = 0; i < kRows; i += kThreads / kVectors) {
      const int row = i + threadIdx.x / kVectors;
      copy_async(at(row, vector), source(row) + 8 * vector, row < valid_rows);
    }
  }
};

// The rows of one block. Launch: x row blocks, y KV heads by splits, z spans.
template <int kRows>
struct QueryBlock {
  const AttentionArgs& args;
  const Span& span;
  int group, kv_head, split, first_row, rows;
  KeyRange keys;  // that any of its rows sees

  // Later rows see more keys, so their blocks go first.
  DEVICE explicit QueryBlock(const AttentionArgs& args)
      : args(args),
        span(args.step.spans[blockIdx.z]),
        group(args.heads / args.kv_heads),
        kv_head(blockIdx.y % args.kv_heads),
        split(blockIdx.y / args.kv_heads),
        first_row((gridDim.x - 1 - blockIdx.x) * kRows),
        rows(min(kRows, span.columns * group - first_row)),
        keys{keys_of(0).first, rows > 0 ? keys_of(rows - 1).last : -1} {}

  DEVICE KeyRange keys_of(int row) const { return visible_keys(args, span, span.start + (first_row + row) / group); }

  DEVICE size_t head_of(int row) const {
    return size_t(span.first_column + (first_row + row) / group) * args.heads + kv_head * group + (first_row + row) % group;
  }

  template <int kThreads, int kDim>
  DEVICE void fetch_queries(SharedRows<kRows, kDim> to) const {
    to.template fill<kThreads>(rows, [&](int row) { return args.queries + head_of(min(row, rows - 1)) * kDim; });
  }
};

// Goes through the keys of a block's split, kKeys at a time and in two stages.
// fetch(stage, tile, valid_rows) starts their copies. Once the thread's own have
// arrived, use(stage, first_key, fetch_next) must call fetch_next, after a barrier.
//
// It waits for the previous kernel and returns whether the block has any keys. If so,
// it calls start(), whose copies arrive with the first keys.
template <int kKeys, int kRows, class Fetch, class Start, class Use>
DEVICE bool walk_keys(const QueryBlock<kRows>& block, Fetch fetch, Start start, Use use) {
  const AttentionArgs& args = block.args;
  const int key_step = args.splits * kKeys, skipped = block.keys.first / kKeys, last = block.keys.last;
  int first_key = (skipped + (block.split + args.splits - skipped % args.splits) % args.splits) * kKeys;
  if (first_key > last) return follow_previous(), false;
  // L1 answers in order, so a page number is asked for one fetch ahead, and
  // before that fetch's copies.
  const int* pages = args.step.pages + block.span.first_page;
  int page = pages[first_key / kPageTokens];
  const auto fetch_from = [&](int key, int stage) {
    if (key > last) return;
    const size_t tile = cache_tile(args, page, block.kv_head, key);
    page = pages[min(key + key_step, last) / kPageTokens];
    fetch(stage, tile, last + 1 - key);
    commit_copies();
  };
  follow_previous();
  fetch_from(first_key, 0);
  start();
  commit_copies();
  for (int stage = 0; first_key <= last; first_key += key_step, stage ^= 1) {
    wait_for_copies<0>();
    use(stage, first_key, [&] { fetch_from(first_key + key_step, stage ^ 1); });
  }
  return true;
}

// A warp's kDim values of 16 rows. A lane keeps the figures of rows g ("half" 0) and g + 8.
template <int kDim, int kKeys>
struct RunningAttention {
  using Scores = float[kKeys / 8][4];
  using Weights = uint32_t[kKeys / 16][4];  // A operands

  float sum[kDim / 8][4] = {};
  float top[2] = {kNoScore, kNoScore};
  float weight[2] = {};  // this lane's part of the softmax denominator
  int upper_row;
  KeyRange visible[2];

  template <int kRows>
  DEVICE RunningAttention(const QueryBlock<kRows>& block, int first_row)
      : upper_row(first_row + lane_id() / 4), visible{block.keys_of(row(0)), block.keys_of(row(1))} {}

  DEVICE int row(int half) const { return upper_row + 8 * half; }

  // Turns scores into weights, and rescales what has been summed to the new top score.
  DEVICE void soften(Weights& weights, Scores& score, int first_key, float score_scale) {
    soften(weights, score, first_key, score_scale, [](int, int) { return 1.0f; });
  }

  // The weight of a lane's key i in a set is multiplied by value_scale(set, i).
  template <class ValueScale>
  DEVICE void soften(Weights& weights, Scores& score, int first_key, float score_scale, ValueScale value_scale) {
    if (__any_sync(kAllLanes, visible[1].first > first_key || visible[0].last < first_key + kKeys - 1)) mask(score, first_key);
    float decay[2];
#pragma unroll
    for (int half = 0; half < 2; half++) {
      float best = -INFINITY;
#pragma unroll
      for (int set = 0; set < kKeys / 8; set++) best = fmaxf(best, fmaxf(score[set][2 * half], score[set][2 * half + 1]));
      const float new_top = fmaxf(top[half], lane_max<4>(best) * score_scale);
      decay[half] = fast_exp2(top[half] - new_top);
      top[half] = new_top;
      weight[half] *= decay[half];
#pragma unroll
      for (int set = 0; set < kKeys / 8; set++) {
        const float first = fast_exp2(fmaf(score[set][2 * half], score_scale, -new_top));
        const float second = fast_exp2(fmaf(score[set][2 * half + 1], score_scale, -new_top));
        weights[set / 2][set % 2 * 2 + half] = make_pair(first * value_scale(set, 0), second * value_scale(set, 1));
        weight[half] += first + second;
      }
    }
    if (!__any_sync(kAllLanes, decay[0] != 1 || decay[1] != 1)) return;
#pragma unroll
    for (int i = 0; i < kDim / 2; i++) sum[i / 4][i % 4] *= decay[i % 4 / 2];
  }

  DEVICE void mask(Scores& score, int first_key) const {
#pragma unroll
    for (int i = 0; i < kKeys / 2; i++) {
      const int key = first_key + i / 4 * 8 + lane_id() % 4 * 2 + i % 2;
      if (key < visible[i % 4 / 2].first || key > visible[i % 4 / 2].last) score[i / 4][i % 4] = -INFINITY;
    }
  }

  // Each kWoven vectors of sum hold their values in turns, as CodeTile gives them.
  template <int kWoven = 1, int kRows>
  DEVICE void write(const QueryBlock<kRows>& block, int first_value) const {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const float total = lane_sum<4>(weight[half]);
      if (row(half) >= block.rows) continue;
      const size_t partial = block.head_of(row(half)) * block.args.splits + block.split;
      if (lane_id() % 4 == 0 && first_value == 0) block.args.partial_weights[partial] = make_float2(top[half], total);
      float2* sums = reinterpret_cast<float2*>(block.args.partial_sums + partial * block.args.padded_dim + first_value) + lane_id() % 4 * kWoven;
#pragma unroll
      for (int v = 0; v < kDim / 8; v++) {
        const int first = v / kWoven * kWoven, pair = v % kWoven;
        const auto value = [&](int i) { return sum[first + i % kWoven][2 * half + i / kWoven]; };
        sums[4 * first + pair] = make_float2(value(2 * pair), value(2 * pair + 1));
      }
    }
  }
};
