// experts_narrow: the product of narrow.cuh with each pick's own expert, for
// decoding. Picks of the same expert meet only in L2, which keeps a token's
// result apart from its neighbours' choices.
//
// Launch: small blocks, along x for the picks and along y for runs of tiles.

#include "narrow.cuh"

KERNEL __launch_bounds__(128, 8) experts_narrow(const __grid_constant__ ProductArgs args) {
  // The gate and up product follows the routing, so it must wait at once. The down
  // product starts only after that wait, and can already read the choices.
  if (args.result.epilogue == kSwiGLU) wait_for_previous();
  const int pick = blockIdx.x, expert = __ldcg(args.experts + pick);
  const Segment& segment = args.segments[expert < 0];
  const int share = (segment.tile_count + args.row_blocks - 1) / args.row_blocks;
  const int first_tile = min(int(blockIdx.y) * share, segment.tile_count);
  const NarrowWork work{segment.tiles + max(expert, 0) * args.expert_bytes, first_tile, min(share, segment.tile_count - first_tile),
                        static_cast<const bf16*>(args.in) + size_t(pick / args.picks_per_input) * args.in_stride, 0, pick, pick + 1,
                        args.warp_bytes};
  with_format(segment.format, [&](auto format) {
    narrow_product<CopyRing, decltype(format)::value, 1>(work, segment, args.result, [] { follow_previous(); });
  });
}
