// product_hopper: the product of wide.cuh with wgmma, for sm_90a.
//
// Two warpgroups multiply 256 rows by 128 columns. They take turns by themselves:
// one unpacks its next weights while the tensor cores work for the other. One
// thread of a third warpgroup feeds them stages by bulk copies, running ahead
// into the next item.
//
// Launch: one block per SM, which takes every gridDim.x-th item. Bound by the
// tensor cores.

#include "hopper.cuh"
#include "wide.cuh"

constexpr int kHopperWarps = 8;  // that multiply
constexpr int kHopperRing = 8;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

struct HopperRing {
  Barrier filled[kHopperRing], emptied[kHopperRing];
};

template <class Body>
DEVICE void for_each_item(const ProductArgs& args, Body body) {
  const int column_blocks = column_block_count(args);
  for (int item = blockIdx.x; item < column_blocks * args.row_blocks; item += gridDim.x) {
    const WideWork work = find_work(args, item, column_blocks);
    if (!work.empty()) body(work);
  }
}

DEVICE void feed_stages(const ProductArgs& args, HopperRing& ring, uint32_t stages) {
  uint32_t turn = 0;
  for_each_item(args, [&](const WideWork& work) {
    const uint8_t* source = static_cast<const uint8_t*>(args.in) + size_t(work.columns.first) * 2 * kStageValues;
    for (int left = work.stages(); left > 0; left--, turn++, source += size_t(args.in_stride) * 2 * kStageValues) {
      const int slot = turn % kHopperRing;
      ring.emptied[slot].wait(turn / kHopperRing % 2 ^ 1);
      ring.filled[slot].copy_bulk(stages + slot * kStageBytes, source, kStageBytes, kEvictNormal);
    }
  });
}

template <int kFormat>
DEVICE void multiply_stages(const WideWork& work, int first_tile, WideSums& sum, HopperRing& ring, uint32_t stages, uint32_t& turn) {
  for_each_stage<kFormat>(work, first_tile, [&](const Chunk<kFormat> (&chunks)[kWideTiles], int first_run) {
    uint32_t a[4 * kWideTiles][4];
#pragma unroll
    for (int i = 0; i < 4 * kWideTiles; i++) scaled_operand(a[i], chunks[i % kWideTiles], first_run, i / kWideTiles);
    const int slot = turn % kHopperRing;
    ring.filled[slot].wait(turn++ / kHopperRing % 2);
    const uint64_t in = matrix_descriptor(stages + slot * kStageBytes);
    pin(a), pin(sum[0]), pin(sum[1]);
    run_warpgroup_products([&] {
#pragma unroll
      for (int i = 0; i < 4 * kWideTiles; i++) warpgroup_mma_128<false>(sum[i % kWideTiles], a[i], in + i / kWideTiles * 2);
    });
    pin(sum[0]), pin(sum[1]);
    if (lane_id() == 0) ring.emptied[slot].arrive();
  });
}

#endif

KERNEL __launch_bounds__((kHopperWarps + 4) * kWarp, 1) product_hopper(const __grid_constant__ ProductArgs args) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  __shared__ HopperRing ring;
  const uint32_t stages = swizzle_aligned(shared);
  const int warp = warp_id();
  if (threadIdx.x < kHopperRing) {
    ring.filled[threadIdx.x].init(1);
    ring.emptied[threadIdx.x].init(kHopperWarps);
    publish_shared();
  }
  __syncthreads();
  wait_for_previous();

  if (warp >= kHopperWarps) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    if (threadIdx.x == kHopperWarps * kWarp) feed_stages(args, ring, stages);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
    uint32_t turn = 0;
    for_each_item(args, [&](const WideWork& work) {
      const int first_tile = (work.row_block * kHopperWarps + warp) * kWideTiles;
      WideSums sum = {};
      with_format(work.segment->format,
                  [&](auto format) { multiply_stages<decltype(format)::value>(work, first_tile, sum, ring, stages, turn); });
      write_sums(args, work, first_tile, sum);
    });
  }
#endif
}
