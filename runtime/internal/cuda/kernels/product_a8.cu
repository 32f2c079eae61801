// product_a8: the product of wide.cuh for Q4 and Q5 with int8 mma.sync. A stage
// is one group: its integer sum is exact, and both scales apply to it in FP32.
//
// Launch: one block of 4 warps for each item. Bound by the tensor cores on
// GeForce cards, which run int8 four times as fast as BF16, and by the scaling
// on the others.

#include "wide.cuh"

DEVICE void mma_int8(int (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// The A operand of one run. Each byte is 128 + stored bits, less the stored
// offset, with its top bit flipped back; no borrow crosses a byte.
template <int kFormat>
DEVICE void int8_operand(uint32_t (&a)[4], const Chunk<kFormat>& chunk, int run) {
  constexpr uint32_t kEachByte = 0x01010101u, kTop = 0x80 * kBothHalves;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const int pair = 4 * run + i / 2 * 2;
    const uint32_t bytes = __byte_perm(chunk.bits(i % 2, pair, kTop), chunk.bits(i % 2, pair + 1, kTop), 0x6420);
    a[i] = (bytes - (kEachByte << (kFormat - 1))) ^ 0x80 * kEachByte;
  }
}

template <int kFormat>
DEVICE void a8_product(const ProductArgs& args, const WideWork& work, int first_tile, WideSums& sum) {
  // A sum that starts at the bits of this float converts with one subtraction.
  constexpr float kOrigin = 12582912.0f;
  constexpr int kOriginBits = 0x4B400000;
  StageRing<kA8ColumnBytes> ring(args, work, shared);
  for_each_stage<kFormat>(work, first_tile, [&](const Chunk<kFormat> (&chunks)[kWideTiles], int first_run) {
    uint32_t a[kWideTiles][2][4];
#pragma unroll
    for (int i = 0; i < 2 * kWideTiles; i++) int8_operand(a[i / 2][i % 2], chunks[i / 2], first_run + i % 2);
    const uint8_t* stage = ring.take();
    const uint4* codes = reinterpret_cast<const uint4*>(stage) + lane_id();
    const float2* scales = reinterpret_cast<const float2*>(stage + kWideColumns * kStageValues) + lane_id() % 4;
#pragma unroll
    for (int set = 0; set < kWideSets; set++) {
      const uint4 b = codes[set * kWarp];
      const float2 scale = scales[set * 4];
#pragma unroll
      for (int t = 0; t < kWideTiles; t++) {
        int group[4] = {kOriginBits, kOriginBits, kOriginBits, kOriginBits};
        mma_int8(group, a[t][0], b.x, b.y);
        mma_int8(group, a[t][1], b.z, b.w);
#pragma unroll
        for (int i = 0; i < 4; i++) {
          const float both = chunks[t].scale(i / 2, first_run) * (i % 2 ? scale.y : scale.x);
          sum[t][set][i] = fmaf(__int_as_float(group[i]) - kOrigin, both, sum[t][set][i]);
        }
      }
    }
  });
}

KERNEL __launch_bounds__(kWideWarps* kWarp, 2) product_a8(const __grid_constant__ ProductArgs args) {
  run_item(args, [&](const WideWork& work, int first_tile, WideSums& sum) {
    if (work.segment->format == kQ4) a8_product<kQ4>(args, work, first_tile, sum);
    else a8_product<kQ5>(args, work, first_tile, sum);
  });
}
