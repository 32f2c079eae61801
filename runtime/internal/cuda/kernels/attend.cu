// attend_64, attend_128, attend_256: the flash attention of flash.cuh with
// mma.sync, for prefill on any card.
//
// Launch: 4 warps of 16 rows. Bound by shared memory and the tensor cores.

#include "key_stream.cuh"

constexpr int kAttendThreads = 4 * kWarp;
constexpr int kAttendRows = 64;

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
    add_values(state.sum, weights, values, 0);
  };
  if (stream.run(block, [&] { block.template fetch_queries<kAttendThreads>(queries); }, add_tile)) state.write(block, 0);
}

KERNEL __launch_bounds__(kAttendThreads) attend_64(const __grid_constant__ AttentionArgs args) { attend<64>(args); }
KERNEL __launch_bounds__(kAttendThreads) attend_128(const __grid_constant__ AttentionArgs args) { attend<128>(args); }
KERNEL __launch_bounds__(kAttendThreads) attend_256(const __grid_constant__ AttentionArgs args) { attend<256>(args); }
