// attend_hopper_128, attend_hopper_256: the flash attention of flash.cuh with
// wgmma, for prefill on sm_90a. It takes a page of keys at a
// time, in a single split.
//
// Launch: 2 warpgroups of 64 rows. Bound by the tensor cores.

#include "key_stream.cuh"

constexpr int kHopperAttendThreads = 8 * kWarp;
constexpr int kHopperAttendRows = 128;

template <int kDim>
DEVICE void attend_hopper(const AttentionArgs& args) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  using Queries = SharedRows<kHopperAttendRows, kDim>;
  using Page = SharedRows<kPageTokens, kDim>;
  const Queries queries{swizzle_aligned(shared)};
  const KeyStream<kDim, kPageTokens, kHopperAttendThreads> stream(args, shared + (queries.address - shared_address(shared)) + Queries::kBytes);
  const QueryBlock<kHopperAttendRows> block(args);
  RunningAttention<kDim, kPageTokens> state(block, 16 * warp_id());
  const uint64_t own_queries = matrix_descriptor(queries.address + warp_id() / 4 * 64 * 128);

  const auto add_page = [&](Page keys, Page values, int first_key, auto fetch_next) {
    float score[kPageTokens / 8][4] = {};
    const uint64_t these_keys = matrix_descriptor(keys.address);
    pin(score);
    run_warpgroup_products(
        [&] {
#pragma unroll
          for (int step = 0; step < kDim / 16; step++) {
            warpgroup_mma_64(score, own_queries + step / 4 * Queries::kSlabBytes / 16 + step % 4 * 2,
                             these_keys + step / 4 * Page::kSlabBytes / 16 + step % 4 * 2);
          }
        },
        fetch_next);
    pin(score);

    uint32_t weights[kPageTokens / 16][4];
    state.soften(weights, score, first_key, args.score_scale);
    const uint64_t these_values = matrix_descriptor(values.address, Page::kSlabBytes);
    pin(weights), pin(state.sum);
    run_warpgroup_products([&] {
#pragma unroll
      for (int i = 0; i < kPageTokens / 16 * kDim / 128; i++) {
        const int step = i / (kDim / 128), part = i % (kDim / 128);
        warpgroup_mma_128<true>(state.sum + 16 * part, weights[step], these_values + (2 * part * Page::kSlabBytes + step * 16 * 128) / 16);
      }
    });
    pin(state.sum);
  };
  if (stream.template run<true>(block, [&] { block.template fetch_queries<kHopperAttendThreads>(queries); }, add_page)) state.write(block, 0);
#endif
}

KERNEL __launch_bounds__(kHopperAttendThreads) attend_hopper_128(const __grid_constant__ AttentionArgs args) { attend_hopper<128>(args); }
KERNEL __launch_bounds__(kHopperAttendThreads) attend_hopper_256(const __grid_constant__ AttentionArgs args) { attend_hopper<256>(args); }
