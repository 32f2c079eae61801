// product_wide: the product of wide.cuh with BF16 mma.sync, for any card.
//
// Launch: one block of 4 warps for each item. Bound by the tensor cores.

#include "wide.cuh"

template <int kFormat>
DEVICE void wide_product(const ProductArgs& args, const WideWork& work, int first_tile, WideSums& sum) {
  StageRing<2 * kStageValues> ring(args, work, shared);
  const int lane = lane_id(), row_offset = (lane / 16 * 8 + lane % 8) * 128;
  for_each_stage<kFormat>(work, first_tile, [&](const Chunk<kFormat> (&chunks)[kWideTiles], int first_run) {
    const uint32_t stage = shared_address(ring.take()) + row_offset;
#pragma unroll
    for (int step = 0; step < 4; step++) {
      uint32_t a[kWideTiles][4];
#pragma unroll
      for (int t = 0; t < kWideTiles; t++) scaled_operand(a[t], chunks[t], first_run, step);
      const uint32_t in = stage + ((2 * step + lane / 8 % 2) ^ lane % 8) * 16;
#pragma unroll
      for (int set = 0; set < kWideSets; set += 2) {
        uint32_t b[4];
        load_matrices(b, in + set * 8 * 128);
#pragma unroll
        for (int t = 0; t < kWideTiles; t++) {
          mma(sum[t][set], a[t], b[0], b[1]);
          mma(sum[t][set + 1], a[t], b[2], b[3]);
        }
      }
    }
  });
}

KERNEL __launch_bounds__(kWideWarps* kWarp, 2) product_wide(const __grid_constant__ ProductArgs args) {
  run_item(args, [&](const WideWork& work, int first_tile, WideSums& sum) {
    with_format(work.segment->format, [&](auto format) { wide_product<decltype(format)::value>(args, work, first_tile, sum); });
  });
}
