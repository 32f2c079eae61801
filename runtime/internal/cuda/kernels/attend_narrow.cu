// attend_narrow_64, _128, _256: the flash attention of flash.cuh for decoding.
//
// There are too few rows to share out, so each warp takes 64 of a head's values
// for all of them. The warps add up their parts of the scores in shared memory,
// and each then does the same softmax.
//
// Launch: a warp for each 64 values; a block takes 32 rows. Bound by memory, or
// for a quantized cache by widening it.

#include "key_stream.cuh"

constexpr int kWarpValues = 64;
constexpr int kNarrowRowTiles = 2;

template <int kDim>
DEVICE void attend_narrow(const AttentionArgs& args) {
  constexpr int kWarps = kDim / kWarpValues, kSets = kKeyTile / 8;
  using State = RunningAttention<kWarpValues, kKeyTile>;
  const KeyStream<kDim, kKeyTile, kWarps * kWarp> stream(args, shared);
  auto* parts = reinterpret_cast<float4(*)[kSets][kWarp]>(stream.end());
  const QueryBlock<16 * kNarrowRowTiles> block(args);
  const int warp = warp_id(), lane = lane_id(), first_value = warp * kWarpValues;
  State states[kNarrowRowTiles] = {State(block, 0), State(block, 16)};
  uint32_t queries[kNarrowRowTiles][kWarpValues / 16][4];

  const auto load_queries = [&] {
#pragma unroll
    for (int i = 0; i < 2 * kNarrowRowTiles; i++) {
      const bf16* row = args.queries + block.head_of(min(8 * i + lane / 4, block.rows - 1)) * kDim + first_value;
#pragma unroll
      for (int v = 0; v < kWarpValues / 8; v++) queries[i / 2][v / 2][v % 2 * 2 + i % 2] = reinterpret_cast<const uint32_t*>(row)[4 * v + lane % 4];
    }
  };
  const auto add_tile = [&](auto keys, auto values, int first_key, auto fetch_next) {
    fetch_next();
#pragma unroll
    for (int t = 0; t < kNarrowRowTiles; t++) {
      if (16 * t >= block.rows) break;
      float score[kSets][4] = {};
#pragma unroll
      for (int step = 0; step < kWarpValues / 16; step++) score_keys(score, queries[t][step], keys, first_value / 8 + 2 * step);
      if (t > 0) __syncthreads();
#pragma unroll
      for (int set = 0; set < kSets; set++) parts[warp][set][lane] = {score[set][0], score[set][1], score[set][2], score[set][3]};
      __syncthreads();
      memset(score, 0, sizeof score);
#pragma unroll
      for (int i = 0; i < kWarps * kSets; i++) {
        const float4 part = parts[i / kSets][i % kSets][lane];
        float(&sum)[4] = score[i % kSets];
        sum[0] += part.x, sum[1] += part.y, sum[2] += part.z, sum[3] += part.w;
      }
      uint32_t weights[kKeyTile / 16][4];
      states[t].soften(weights, score, first_key, args.score_scale);
      add_values(states[t].sum, weights, values, first_value / 8);
    }
  };
  if (!stream.run(block, load_queries, add_tile)) return;
#pragma unroll
  for (int t = 0; t < kNarrowRowTiles; t++) states[t].write(block, first_value);
}

KERNEL __launch_bounds__(32) attend_narrow_64(const __grid_constant__ AttentionArgs args) { attend_narrow<64>(args); }
KERNEL __launch_bounds__(64) attend_narrow_128(const __grid_constant__ AttentionArgs args) { attend_narrow<128>(args); }
KERNEL __launch_bounds__(128) attend_narrow_256(const __grid_constant__ AttentionArgs args) { attend_narrow<256>(args); }
