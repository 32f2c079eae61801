// product_wide: the product of product.cuh for prefill.
//
// Each weight is unpacked once for 128 columns and rounded to BF16 as
// code * scale. Weights go straight from memory to registers, being in operand
// order already; activations pass through two stages of shared memory.
//
// Launch: 4 warps of 2 tiles by 128 columns. Column blocks run along x, so that
// blocks that start together share their weights through L2.
// Bound by the tensor cores.

#include "product.cuh"

constexpr int kWideWarps = 4;
constexpr int kWideTiles = 2;  // per warp
constexpr int kWideColumns = 128;

// Copies the block's activations for one chunk. Odd columns swap their runs, so
// that two neighbours' 64-byte reads fall in different banks.
template <int kRuns>
DEVICE void stage_activations(uint4* stage, const ProductArgs& args, int chunk) {
  constexpr int kVectors = 4 * kRuns, kColumnStep = kWideWarps * kWarp / kVectors;
  const int vector = threadIdx.x % kVectors, first = threadIdx.x / kVectors;
  const uint32_t to = shared_address(stage + first * kVectors + (vector ^ first % 2 * 4));
  const bf16* from = args.in + (chunk * kVectors + vector) * 8;
#pragma unroll
  for (int i = 0; i < kWideColumns; i += kColumnStep) {
    const int column = min(int(blockIdx.x) * kWideColumns + first + i, args.columns - 1);
    copy_async(to + i * kVectors * 16, from + size_t(column) * args.width);
  }
  commit_copies();
}

// The A operands of one run, scaled. An FP16 scale is the exact sum of two BF16
// values, so the product is all but exact before it is rounded.
template <int kBits>
DEVICE void scaled_operands(uint32_t (&a)[2][4], const Chunk<kBits>& chunk, int run) {
  chunk.operand(a[0], run, 0);
  chunk.operand(a[1], run, 1);
  if constexpr (kBits != kBF16) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const float scale = chunk.scale(half, run);
      const uint32_t high = make_pair(scale, scale);
      const uint32_t low = make_pair(scale - pair_first(high), scale - pair_first(high));
#pragma unroll
      for (int i = 0; i < 4; i++) {
        uint32_t& pair = a[i / 2][i % 2 * 2 + half];
        pair = pair_fma(pair, high, pair_fma(pair, low, 0));
      }
    }
  }
}

template <int kBits>
DEVICE void wide_product(const ProductArgs& args, const Segment& segment) {
  using L = Layout<kBits>;
  constexpr int kVectors = 4 * L::kRuns, kStageVectors = kWideColumns * kVectors;
  extern __shared__ __align__(16) uint8_t shared[];
  uint4* stages = reinterpret_cast<uint4*>(shared);
  const int lane = lane_id(), tile_chunks = args.width / L::kColumns;
  const int first_tile = ((blockIdx.y - segment.first_block) * kWideWarps + warp_id()) * kWideTiles;

  Chunk<kBits> next[kWideTiles];
  const auto load_weights = [&](int k) {
#pragma unroll
    for (int t = 0; t < kWideTiles; t++) {
      const size_t tile = min(first_tile + t, segment.tile_count - 1);
      next[t].load(segment.tiles + (tile * tile_chunks + k) * L::kBytes, lane);
    }
  };
  load_weights(0);
  wait_for_previous();
  stage_activations<L::kRuns>(stages, args, 0);

  float sum[kWideTiles][kWideColumns / 8][4] = {};
#pragma unroll 1
  for (int k = 0; k < tile_chunks; k++) {
    Chunk<kBits> current[kWideTiles];
#pragma unroll
    for (int t = 0; t < kWideTiles; t++) current[t] = next[t];
    wait_for_copies<0>();
    __syncthreads();
    if (k + 1 < tile_chunks) {
      stage_activations<L::kRuns>(stages + (k + 1) % 2 * kStageVectors, args, k + 1);
      load_weights(k + 1);
    }
    const uint4* in = stages + k % 2 * kStageVectors + lane / 4 * kVectors + lane % 4;
#pragma unroll
    for (int run = 0; run < L::kRuns; run++) {
      uint32_t a[kWideTiles][2][4];
#pragma unroll
      for (int t = 0; t < kWideTiles; t++) scaled_operands(a[t], current[t], run);
#pragma unroll
      for (int set = 0; set < kWideColumns / 8; set++) {
        const uint4 b = in[set * 8 * kVectors + (run ^ lane / 4 % 2) * 4];
#pragma unroll
        for (int t = 0; t < kWideTiles; t++) mma(sum[t][set], a[t][0], b.x, b.y);
#pragma unroll
        for (int t = 0; t < kWideTiles; t++) mma(sum[t][set], a[t][1], b.z, b.w);
      }
    }
  }
#pragma unroll
  for (int t = 0; t < kWideTiles; t++) {
#pragma unroll
    for (int set = 0; set < kWideColumns / 8; set++) {
      write_result(args, segment, first_tile + t, blockIdx.x * kWideColumns + 8 * set, sum[t][set]);
    }
  }
}

KERNEL __launch_bounds__(kWideWarps* kWarp, 2) product_wide(const __grid_constant__ ProductArgs args) {
  const Segment& segment = segment_of(args, blockIdx.y);
  with_format(segment.format, [&](auto format) { wide_product<decltype(format)::value>(args, segment); });
}
