// attend_hopper_128, attend_hopper_256: the flash attention of flash.cuh with
// wgmma, for prefill over a BF16 cache on sm_90a. It takes a page of keys at a
// time, in a single split.
//
// Launch: 2 warpgroups of 64 rows. Bound by the tensor cores.

#include "flash.cuh"
#include "hopper.cuh"

constexpr int kHopperAttendThreads = 8 * kWarp;
constexpr int kHopperAttendRows = 128;

template <int kDim>
DEVICE void attend_hopper(const AttentionArgs& args) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  using Queries = SharedRows<kHopperAttendRows, kDim>;
  using Page = SharedRows<kPageTokens, kDim>;
  const Queries queries{swizzle_aligned(shared)};
  const auto keys = [&](int stage) { return Page{queries.address + Queries::kBytes + 2 * stage * Page::kBytes}; };
  const auto values = [&](int stage) { return Page{keys(stage).address + Page::kBytes}; };

  const QueryBlock<kHopperAttendRows> block(args);
  wait_for_previous();
  if (block.rows <= 0) return;
  int first_key = block.keys.first / kPageTokens * kPageTokens;
  size_t tile = block.tile_of(first_key);
  const auto fetch = [&](int key, int stage) {
    block.template fetch_keys<kHopperAttendThreads>(keys(stage), values(stage), tile, key);
    commit_copies();
    tile = block.tile_of(key + kPageTokens);
  };
  RunningAttention<kDim, kPageTokens> state(block);
  const uint64_t own_queries = matrix_descriptor(queries.address + warp_id() / 4 * 64 * 128);

  block.template fetch_queries<kHopperAttendThreads>(queries);
  fetch(first_key, 0);
  for (int stage = 0; first_key <= block.keys.last; first_key += kPageTokens, stage ^= 1) {
    wait_for_copies<0>();
    publish_shared();
    __syncthreads();

    float score[kPageTokens / 8][4] = {};
    const uint64_t these_keys = matrix_descriptor(keys(stage).address);
    pin(score);
    run_warpgroup_products(
        [&] {
#pragma unroll
          for (int step = 0; step < kDim / 16; step++) {
            warpgroup_mma_64(score, own_queries + step / 4 * Queries::kSlabBytes / 16 + step % 4 * 2,
                             these_keys + step / 4 * Page::kSlabBytes / 16 + step % 4 * 2);
          }
        },
        [&] {
          if (first_key + kPageTokens <= block.keys.last) fetch(first_key + kPageTokens, stage ^ 1);
        });
    pin(score);

    uint32_t weights[kPageTokens / 16][4];
    state.soften(weights, score, first_key, args.score_scale);
    const uint64_t these_values = matrix_descriptor(values(stage).address, Page::kSlabBytes);
    pin(weights), pin(state.sum);
    run_warpgroup_products([&] {
#pragma unroll
      for (int i = 0; i < kPageTokens / 16 * kDim / 128; i++) {
        const int step = i / (kDim / 128), part = i % (kDim / 128);
        warpgroup_mma_128<true>(state.sum + 16 * part, weights[step], these_values + (2 * part * Page::kSlabBytes + step * 16 * 128) / 16);
      }
    });
    pin(state.sum);
  }
  state.write(block);
#endif
}

KERNEL __launch_bounds__(kHopperAttendThreads) attend_hopper_128(const __grid_constant__ AttentionArgs args) { attend_hopper<128>(args); }
KERNEL __launch_bounds__(kHopperAttendThreads) attend_hopper_256(const __grid_constant__ AttentionArgs args) { attend_hopper<256>(args); }
