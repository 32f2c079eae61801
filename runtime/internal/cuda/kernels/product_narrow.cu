// product_narrow_*: the product of narrow.cuh with a dense matrix, for decoding up
// to 8 columns or more. On sm_90a the weights come by bulk copies, and for a single
// column every block can redo the norm before it, which is quicker than waiting
// for a kernel that does it once.
//
// Launch: at most one block per SM along y, and one along x for each 16 columns.

#include "narrow.cuh"

template <template <int> class Ring, int kSets, bool kNormalizes = false>
DEVICE void dense_narrow_product(const ProductArgs& args) {
  const Segment& segment = segment_of(args, blockIdx.y);
  const int block = blockIdx.y - segment.first_block, first_tile = block * segment.tile_count / segment.blocks;
  bf16* normed = reinterpret_cast<bf16*>(shared + kNormThreads / kWarp * args.warp_bytes);
  const NarrowWork work{segment.tiles, first_tile, (block + 1) * segment.tile_count / segment.blocks - first_tile,
                        kNormalizes ? normed : static_cast<const bf16*>(args.in), args.in_stride,
                        int(blockIdx.x) * 16, args.columns, args.warp_bytes};
  const auto await_operand = [&] {
    if (!kNormalizes) return follow_previous();
    held_rms_norm(args.norm, {normed, 0, true}, 0);
    __syncthreads();
  };
  with_format(segment.format,
              [&](auto format) { narrow_product<Ring, decltype(format)::value, kSets>(work, segment, args.result, await_operand); });
}

// Those for 8 columns take half an SM's registers, so that their rings can fill
// while a mixer runs there.
#define NARROW_KERNEL(name, blocks, ...) \
  KERNEL __launch_bounds__(kNormThreads, blocks) name(const __grid_constant__ ProductArgs args) { __VA_ARGS__; }

NARROW_KERNEL(product_narrow_8, 2, dense_narrow_product<CopyRing, 1>(args))
NARROW_KERNEL(product_narrow_16, 1, dense_narrow_product<CopyRing, 2>(args))
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
NARROW_KERNEL(product_narrow_hopper_norm, 2, dense_narrow_product<BulkRing, 1, true>(args))
NARROW_KERNEL(product_narrow_hopper_8, 2, dense_narrow_product<BulkRing, 1>(args))
NARROW_KERNEL(product_narrow_hopper_16, 1, dense_narrow_product<BulkRing, 2>(args))
#else
NARROW_KERNEL(product_narrow_hopper_norm, 2)
NARROW_KERNEL(product_narrow_hopper_8, 2)
NARROW_KERNEL(product_narrow_hopper_16, 1)
#endif
