// product_narrow_8, product_narrow_16: the product of narrow.cuh with a dense
// matrix, for decoding.
//
// Launch: at most one block per SM along y, and one along x for each 16 columns.

#include "narrow.cuh"

template <int kSets>
DEVICE void dense_narrow_product(const ProductArgs& args) {
  const Segment& segment = segment_of(args, blockIdx.y);
  const int block = blockIdx.y - segment.first_block, first_tile = block * segment.tile_count / segment.blocks;
  const NarrowWork work{segment.tiles, first_tile, (block + 1) * segment.tile_count / segment.blocks - first_tile,
                        static_cast<const bf16*>(args.in), args.in_stride, int(blockIdx.x) * 16, args.columns, args.warp_bytes};
  with_format(segment.format, [&](auto format) { narrow_product<decltype(format)::value, kSets>(work, segment, args.result); });
}

// Half an SM's registers, so that the rings can fill while a mixer runs there.
KERNEL __launch_bounds__(512, 2) product_narrow_8(const __grid_constant__ ProductArgs args) { dense_narrow_product<1>(args); }
KERNEL __launch_bounds__(512, 1) product_narrow_16(const __grid_constant__ ProductArgs args) { dense_narrow_product<2>(args); }
