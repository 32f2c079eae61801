// attend_64, attend_128, attend_256: the flash attention of flash.cuh with
// mma.sync, for prefill on any card.
//
// Launch: 4 warps of 16 rows. Bound by shared memory and the tensor cores.

#include "key_stream.cuh"

constexpr int kAttendThreads = 4 * kWarp;
constexpr int kAttendRows = 64;

// score += q * keys^T over the 16 values from a vector on, for 16 rows.
template <int kDim>
DEVICE void score_keys(float (&score)[kKeyTile / 8][4], const uint32_t (&q)[4], SharedRows<kKeyTile, kDim> keys, int vector) {
  const int lane = lane_id();
#pragma unroll
  for (int set = 0; set < kKeyTile / 8; set += 2) {
    uint32_t k[4];
    load_matrices(k, keys.at(8 * set + lane / 16 * 8 + lane % 8, vector + lane / 8 % 2));
    mma(score[set], q, k[0], k[1]);
    mma(score[set + 1], q, k[2], k[3]);
  }
}

// sum += weights * values.
template <int kDim>
DEVICE void add_values(float (&sum)[kDim / 8][4], const uint32_t (&weights)[kKeyTile / 16][4], SharedRows<kKeyTile, kDim> values) {
#pragma unroll
  for (int step = 0; step < kKeyTile / 16; step++) {
#pragma unroll
    for (int v = 0; v < kDim / 8; v += 2) {
      uint32_t value[4];
      load_matrices_transposed(value, values.at(16 * step + lane_id() % 16, v + lane_id() / 16));
      mma(sum[v], weights[step], value[0], value[1]);
      mma(sum[v + 1], weights[step], value[2], value[3]);
    }
  }
}

template <int kDim>
DEVICE void attend(const AttentionArgs& args) {
  const KeyStream<kDim, kKeyTile, kAttendThreads> stream(args, shared);
  const SharedRows<kAttendRows, kDim> queries{shared_address(stream.end())};
  const QueryBlock<kAttendRows> block(args);
  const int first_row = 16 * warp_id();
  RunningAttention<kDim, kKeyTile> state(block, first_row);

  const auto add_tile = [&](auto keys, auto values, int first_key, auto fetch_next) {
    fetch_next();
    if (first_row >= block.rows) return;
    float score[kKeyTile / 8][4] = {};
#pragma unroll
    for (int v = 0; v < kDim / 8; v += 2) {
      uint32_t q[4];
      load_matrices(q, queries.at(first_row + lane_id() % 16, v + lane_id() / 16));
      score_keys(score, q, keys, v);
    }
    uint32_t weights[kKeyTile / 16][4];
    state.soften(weights, score, first_key, args.score_scale);
    add_values(state.sum, weights, values);
  };
  if (stream.run(block, [&] { block.template fetch_queries<kAttendThreads>(queries); }, add_tile)) state.write(block, 0);
}

KERNEL __launch_bounds__(kAttendThreads) attend_64(const __grid_constant__ AttentionArgs args) { attend<64>(args); }
KERNEL __launch_bounds__(kAttendThreads) attend_128(const __grid_constant__ AttentionArgs args) { attend<128>(args); }
KERNEL __launch_bounds__(kAttendThreads) attend_256(const __grid_constant__ AttentionArgs args) { attend<256>(args); }
