// product_narrow_8, product_narrow_16: the product of product.cuh for decoding.
//
// Weights are the MMA's A operand and tokens its 8 columns, so 1 to 8 columns
// cost the same. Exact codes are multiplied first and scaled in FP32 afterwards.
// The order of the sums depends on the matrix and the launch, never on the
// number of columns.
//
// Launch: about one block per SM along y, and one along x for each 16 columns.
// A block takes whole tiles and deals their chunks evenly to its warps.
// Bound by memory: each warp streams one contiguous range through a ring of its
// own, which it fills before the previous kernel has ended.

#include "product.cuh"

// Chunks in a warp's ring: 4 to 6.5 KB. Twin: ringStages in product.go.
template <int kBits>
constexpr int kRingStages = kBits == kQ4 ? 5 : kBits == kQ8 ? 3 : kBits == kBF16 ? 2 : 4;

template <int kBits>
class Ring {
  using L = Layout<kBits>;
  static constexpr int kStages = kRingStages<kBits>;

 public:
  DEVICE Ring(uint8_t* memory, const uint8_t* source, int chunks)
      : memory_(memory), source_(source + 16 * lane_id()), unrequested_(chunks) {
#pragma unroll
    for (int stage = 0; stage < kStages; stage++) request(stage * L::kBytes);
  }

  // Moves the next chunk into registers and requests another in its place.
  DEVICE void take(Chunk<kBits>& chunk) {
    wait_for_copies<kStages - 1>();
    __syncwarp();
    chunk.load(memory_ + offset_, lane_id());
    __syncwarp();
    request(offset_);
    offset_ = offset_ == (kStages - 1) * L::kBytes ? 0 : offset_ + L::kBytes;
  }

 private:
  DEVICE void request(int offset) {
    if (unrequested_-- > 0) {
      const uint32_t to = shared_address(memory_) + offset + 16 * lane_id();
#pragma unroll
      for (int at = 0; at < L::kBytes; at += 16 * kWarp) {
        if (at + 16 * kWarp <= L::kBytes || at + 16 * lane_id() < L::kBytes) copy_async(to + at, source_ + at);
      }
      source_ += L::kBytes;
    }
    commit_copies();
  }

  uint8_t* memory_;
  const uint8_t* source_;
  int unrequested_;
  int offset_ = 0;
};

// A lane's activations for one chunk: the B operands of kSets sets of 8 columns.
template <int kRuns, int kSets>
struct Activations {
  const uint4* columns[kSets];
  uint4 runs[kSets][kRuns];

  DEVICE Activations(const ProductArgs& args, int first_column) {
#pragma unroll
    for (int set = 0; set < kSets; set++) {
      // Spare lanes repeat the last column, which costs no further traffic.
      const int column = min(first_column + 8 * set + lane_id() / 4, args.columns - 1);
      columns[set] = reinterpret_cast<const uint4*>(args.in + size_t(column) * args.width) + lane_id() % 4;
    }
  }

  DEVICE void load(int chunk, int run) {
#pragma unroll
    for (int set = 0; set < kSets; set++) runs[set][run] = columns[set][(chunk * kRuns + run) * 4];
  }
};

// Adds a chunk's products to total. Each run's activations are replaced by those
// of the next chunk as soon as they are used, which hides their latency.
template <int kBits, int kSets>
DEVICE void multiply_chunk(float (&total)[kSets][4], const Chunk<kBits>& chunk,
                           Activations<Layout<kBits>::kRuns, kSets>& in, int next_chunk) {
  using L = Layout<kBits>;
#pragma unroll
  for (int first = 0; first < L::kRuns; first += L::kRunsPerScale) {
    float sum[kSets][4] = {};
#pragma unroll
    for (int run = first; run < first + L::kRunsPerScale; run++) {
      uint32_t a[4];
      chunk.operand(a, run, 0);
#pragma unroll
      for (int set = 0; set < kSets; set++) mma(sum[set], a, in.runs[set][run].x, in.runs[set][run].y);
      chunk.operand(a, run, 1);
#pragma unroll
      for (int set = 0; set < kSets; set++) mma(sum[set], a, in.runs[set][run].z, in.runs[set][run].w);
      in.load(next_chunk, run);
    }
#pragma unroll
    for (int set = 0; set < kSets; set++) {
#pragma unroll
      for (int i = 0; i < 4; i++) total[set][i] = fmaf(chunk.scale(i / 2, first), sum[set][i], total[set][i]);
    }
  }
}

// A tile may span several warps. The one that has its first chunk writes the
// result; each later one leaves its part in shared memory, ahead of its ring.
template <int kBits, int kSets>
DEVICE void narrow_product(const ProductArgs& args, const Segment& segment) {
  using L = Layout<kBits>;
  extern __shared__ __align__(16) uint8_t shared[];
  const int warp = warp_id(), warps = blockDim.x / kWarp;
  const auto part_of = [&](int w) { return reinterpret_cast<float4*>(shared + w * args.warp_bytes) + lane_id(); };

  const int block = blockIdx.y - segment.first_block, first_column = blockIdx.x * 16;
  const int first_tile = block * segment.tile_count / segment.blocks;
  const int tiles = (block + 1) * segment.tile_count / segment.blocks - first_tile;
  const int tile_chunks = args.width / L::kColumns;
  const int share = (tiles * tile_chunks + warps - 1) / warps;
  const int begin = min(warp * share, tiles * tile_chunks), end = min(begin + share, tiles * tile_chunks);

  Ring<kBits> ring(shared + warp * args.warp_bytes + kSets * kWarp * sizeof(float4),
                   segment.tiles + (size_t(first_tile) * tile_chunks + begin) * L::kBytes, end - begin);
  Activations<L::kRuns, kSets> in(args, first_column);
  int tile = begin / tile_chunks, k = begin % tile_chunks;
  follow_previous();
#pragma unroll
  for (int run = 0; run < L::kRuns; run++) in.load(k, run);

  float total[kSets][4];
  const auto write_tile = [&] {
#pragma unroll
    for (int set = 0; set < kSets; set++) write_result(args, segment, first_tile + tile, first_column + 8 * set, total[set]);
  };
  bool unfinished = false;
  for (int left = end - begin; left > 0;) {
    const bool owner = k == 0;
    const int count = min(left, tile_chunks - k);
    left -= count;
    memset(total, 0, sizeof total);
#pragma unroll 1
    for (int i = 0; i < count; i++) {
      Chunk<kBits> chunk;
      ring.take(chunk);
      k = k + 1 == tile_chunks ? 0 : k + 1;
      multiply_chunk(total, chunk, in, k);
    }
    unfinished = owner && k != 0;
    if (unfinished) break;
    if (owner) {
      write_tile();
    } else {
#pragma unroll
      for (int set = 0; set < kSets; set++) {
        part_of(warp)[set * kWarp] = make_float4(total[set][0], total[set][1], total[set][2], total[set][3]);
      }
    }
    tile++;
  }
  __syncthreads();
  if (!unfinished) return;
  for (int w = warp + 1; w * share < (tile + 1) * tile_chunks; w++) {
#pragma unroll
    for (int set = 0; set < kSets; set++) {
      const float4 part = part_of(w)[set * kWarp];
      total[set][0] += part.x, total[set][1] += part.y, total[set][2] += part.z, total[set][3] += part.w;
    }
  }
  write_tile();
}

template <int kSets>
DEVICE void narrow_product(const ProductArgs& args) {
  const Segment& segment = segment_of(args, blockIdx.y);
  with_format(segment.format, [&](auto format) { narrow_product<decltype(format)::value, kSets>(args, segment); });
}

// Half an SM's registers, so that the rings can fill while a mixer runs there.
KERNEL __launch_bounds__(512, 2) product_narrow_8(const __grid_constant__ ProductArgs args) { narrow_product<1>(args); }
KERNEL __launch_bounds__(512, 1) product_narrow_16(const __grid_constant__ ProductArgs args) { narrow_product<2>(args); }
