// attend_narrow_64, _128, _256: the flash attention of flash.cuh for decoding.
//
// There are too few rows to share out, so each warp takes 64 of a head's values
// for all of them. The warps add up their parts of the scores in shared memory,
// and each then does the same softmax.
//
// Launch: a warp for each 64 values; a block takes 32 rows. Bound by memory, or
// for a quantized cache by latency.

#include "code_tile.cuh"
#include "flash.cuh"

constexpr int kNarrowRowTiles = 2;

template <int kDim, int kKeyCoding, int kValueCoding>
class NarrowAttention {
  using Keys = CodeTile<kDim, kKeyCoding>;
  using Values = CodeTile<kDim, kValueCoding>;
  using State = RunningAttention<kWarpValues, kKeyTile>;
  using Scores = typename State::Scores;
  using Weights = typename State::Weights;
  static constexpr int kWarps = kDim / kWarpValues, kPairs = kWarpValues / 8, kStageBytes = Keys::kBytes + Values::kBytes;

 public:
  DEVICE explicit NarrowAttention(const AttentionArgs& args) : block_(args), states_{State(block_, 0), State(block_, 16)} {}

  DEVICE void run() {
    const auto fetch = [&](int stage, size_t tile, int valid_rows) {
      keys(stage).fetch(block_.args.keys, tile, valid_rows);
      values(stage).fetch(block_.args.values, tile, valid_rows);
    };
    const auto use = [&](int stage, int first_key, auto fetch_next) {
      __syncthreads();
      fetch_next();
      if (block_.rows > 16) add_tile<2>(stage, first_key);
      else add_tile<1>(stage, first_key);
    };
    if (!walk_keys<kKeyTile>(block_, fetch, [&] { load_queries(); }, use)) return;
#pragma unroll
    for (int t = 0; t < kNarrowRowTiles; t++) states_[t].template write<Values::kWoven>(block_, warp_ * kWarpValues);
  }

 private:
  static DEVICE Keys keys(int stage) { return {shared + stage * kStageBytes}; }
  static DEVICE Values values(int stage) { return {shared + stage * kStageBytes + Keys::kBytes}; }

  // The order of values inside an MMA is free, so the queries take that of the keys.
  DEVICE void load_queries() {
#pragma unroll
    for (int i = 0; i < 2 * kNarrowRowTiles; i++) {
      const bf16* row = block_.args.queries + block_.head_of(min(8 * i + lane_id() / 4, block_.rows - 1)) * kDim + warp_ * kWarpValues;
#pragma unroll
      for (int pair = 0; pair < kPairs; pair++) {
        const uint32_t* words = reinterpret_cast<const uint32_t*>(row) + Keys::first_of_pair(pair) / 2;
        queries_[i / 2][pair / 2][pair % 2 * 2 + i % 2] =
            Keys::kWoven == 1 ? words[0] : __byte_perm(words[0], words[Keys::kWoven / 2], pair % 2 ? 0x7632 : 0x5410);
      }
    }
  }

  template <int kRowTiles>
  DEVICE void add_tile(int stage, int first_key) {
    TileScales key_scales, value_scales;
    keys(stage).load_scales(key_scales, warp_, kKeyTile);  // the mask covers stale ones
    values(stage).load_scales(value_scales, warp_, block_.keys.last + 1 - first_key);
    Scores scores[kRowTiles] = {};
    score_keys(scores, keys(stage));
    Weights weights[kRowTiles];
#pragma unroll
    for (int t = 0; t < kRowTiles; t++) {
      if (t > 0) __syncthreads();
      join_warps(scores[t], key_scales);
      states_[t].soften(weights[t], scores[t], first_key, block_.args.score_scale, [&](int set, int i) { return value_scales[set][i]; });
    }
    add_values(weights, values(stage));
  }

  template <int kRowTiles>
  DEVICE void score_keys(Scores (&scores)[kRowTiles], Keys tile) const {
#pragma unroll
    for (int set = 0; set < kTileSets; set++) {
      uint32_t pairs[kPairs];
      tile.template load<false>(pairs, set, warp_);
#pragma unroll
      for (int i = 0; i < kRowTiles * kPairs / 2; i++) {
        const int t = i % kRowTiles, step = i / kRowTiles;
        mma(scores[t][set], queries_[t][step], pairs[2 * step], pairs[2 * step + 1]);
      }
    }
  }

  // Replaces a warp's unscaled part of the scores with the sum of all warps' parts.
  DEVICE void join_warps(Scores& score, const TileScales& scales) const {
    auto* parts = reinterpret_cast<float4(*)[kTileSets][kWarp]>(shared + 2 * kStageBytes);
#pragma unroll
    for (int set = 0; set < kTileSets; set++) {
      const float first = scales[set][0], second = scales[set][1];
      parts[warp_][set][lane_id()] = {score[set][0] * first, score[set][1] * second, score[set][2] * first, score[set][3] * second};
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kWarps * kTileSets; i++) {
      const float4 part = parts[i / kTileSets][i % kTileSets][lane_id()];
      float(&sum)[4] = score[i % kTileSets];
      if (i < kTileSets) sum[0] = part.x, sum[1] = part.y, sum[2] = part.z, sum[3] = part.w;
      else sum[0] += part.x, sum[1] += part.y, sum[2] += part.z, sum[3] += part.w;
    }
  }

  template <int kRowTiles>
  DEVICE void add_values(const Weights (&weights)[kRowTiles], Values tile) {
#pragma unroll
    for (int step = 0; step < kKeyTile / 16; step++) {
      uint32_t first[kPairs], second[kPairs];
      tile.template load<true>(first, 2 * step, warp_);
      tile.template load<true>(second, 2 * step + 1, warp_);
#pragma unroll
      for (int i = 0; i < kRowTiles * kPairs; i++) {
        const int t = i % kRowTiles, v = i / kRowTiles;
        mma(states_[t].sum[v], weights[t][step], first[v], second[v]);
      }
    }
  }

  const QueryBlock<16 * kNarrowRowTiles> block_;
  const int warp_ = warp_id();
  State states_[kNarrowRowTiles];
  uint32_t queries_[kNarrowRowTiles][kPairs / 2][4];
};

template <int kDim>
DEVICE void attend_narrow(const AttentionArgs& args) {
  if (args.keys.coding == kCacheBF16) NarrowAttention<kDim, kCacheBF16, kCacheBF16>(args).run();
  else if (args.keys.coding == kCacheFP8) NarrowAttention<kDim, kCacheFP8, kCacheFP8>(args).run();
  else if (args.keys.coding == kCacheInt4) NarrowAttention<kDim, kCacheInt4, kCacheInt4>(args).run();
  else if (args.values.coding == kCacheInt4) NarrowAttention<kDim, kCacheInt8, kCacheInt4>(args).run();
  else NarrowAttention<kDim, kCacheInt8, kCacheInt8>(args).run();
}

KERNEL __launch_bounds__(32) attend_narrow_64(const __grid_constant__ AttentionArgs args) { attend_narrow<64>(args); }
KERNEL __launch_bounds__(64) attend_narrow_128(const __grid_constant__ AttentionArgs args) { attend_narrow<128>(args); }
KERNEL __launch_bounds__(128) attend_narrow_256(const __grid_constant__ AttentionArgs args) { attend_narrow<256>(args); }
