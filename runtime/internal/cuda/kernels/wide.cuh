// What the products for prefill share. A warp multiplies 2 tiles by 128 columns,
// so each weight is unpacked once for all of those. Weights go straight from
// memory to registers, being in operand order already. Activations come through
// shared memory in stages of 64 values, as product_stage.cu lays them out.
#pragma once

#include "product.cuh"

constexpr int kWideTiles = 2;  // per warp
constexpr int kWideColumns = 128;
constexpr int kWideSets = kWideColumns / 8;
constexpr int kStageValues = 64;
constexpr int kStageBytes = kWideColumns * kStageValues * 2;

// A staged A8 column: its codes, and beside them in the stage, its scale.
constexpr int kA8ColumnBytes = kStageValues + 4;

using WideSums = float[kWideTiles][kWideSets][4];

// One item of work: a block of rows by a block of columns.
struct WideWork {
  const Segment* segment;
  const uint8_t* tiles;
  int row_block;  // in the segment
  ColumnBlock columns;

  DEVICE int stages() const { return segment->width / kStageValues; }
  DEVICE bool empty() const { return row_block >= segment->blocks; }
};

DEVICE int column_block_count(const ProductArgs& args) {
  return args.column_blocks ? *args.column_block_count : (args.columns + kWideColumns - 1) / kWideColumns;
}

// Items go through all rows for one band of column blocks at a time, so that
// those that run together share both weights and activations in L2.
DEVICE WideWork find_work(const ProductArgs& args, int item, int column_blocks) {
  constexpr int kBand = 16;
  const int first = item / (kBand * args.row_blocks) * kBand, band = min(kBand, column_blocks - first);
  const int place = item - first * args.row_blocks, row_block = place / band, column_block = first + place % band;
  if (args.column_blocks) {
    const ColumnBlock columns = args.column_blocks[column_block];
    const Segment& segment = args.segments[columns.expert < 0];
    return {&segment, segment.tiles + max(columns.expert, 0) * args.expert_bytes, row_block, columns};
  }
  const Segment& segment = segment_of(args, row_block);
  const int column = column_block * kWideColumns;
  return {&segment, segment.tiles, row_block - segment.first_block, {0, column, min(kWideColumns, args.columns - column)}};
}

// Calls multiply(chunks, first_run) for each stage of a warp's tiles, while the
// next chunks are on their way.
template <int kFormat, class Multiply>
DEVICE void for_each_stage(const WideWork& work, int first_tile, Multiply multiply) {
  using L = Layout<kFormat>;
  const int tile_chunks = work.segment->width / L::kColumns;
  const uint8_t* source[kWideTiles];
  Chunk<kFormat> next[kWideTiles];
#pragma unroll
  for (int t = 0; t < kWideTiles; t++) {
    source[t] = work.tiles + size_t(min(first_tile + t, work.segment->tile_count - 1)) * tile_chunks * L::kBytes;
    next[t].load(source[t], lane_id());
  }
#pragma unroll 1
  for (int left = tile_chunks; left > 0; left--) {
    Chunk<kFormat> current[kWideTiles];
#pragma unroll
    for (int t = 0; t < kWideTiles; t++) {
      current[t] = next[t];
      if (left > 1) next[t].load(source[t] += L::kBytes, lane_id());
    }
#pragma unroll
    for (int run = 0; run < L::kRuns; run += 2) multiply(current, run);
  }
}

// The A operand of one of a stage's four MMAs, as code * scale rounded to BF16.
// The scale is split into two BF16 values, which loses nothing of an FP16.
template <int kFormat>
DEVICE void scaled_operand(uint32_t (&a)[4], const Chunk<kFormat>& chunk, int first_run, int step) {
  chunk.operand(a, first_run + step / 2, step % 2);
  if constexpr (kFormat != kBF16) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const float scale = chunk.scale(i % 2, first_run + step / 2);
      const uint32_t high = make_pair(scale, scale);
      const uint32_t low = make_pair(scale - pair_first(high), scale - pair_first(high));
      a[i] = pair_fma(a[i], high, pair_fma(a[i], low, 0));
    }
  }
}

template <int kEpilogue>
DEVICE void write_sums_as(const ProductArgs& args, const WideWork& work, int first_tile, const WideSums& sum) {
  const Result result{args.result.out, args.result.stride, kEpilogue};
  const Segment segment = *work.segment;
#pragma unroll
  for (int i = 0; i < 2 * kWideSets; i++) {
    const int place = i / 2 * 8 + lane_id() % 4 * 2 + i % 2;
    if (place >= work.columns.count) continue;
    // The picks were written two kernels ago, and through the read-only path
    // their loads need not wait for the stores between them.
    const int column = args.picks ? __ldg(args.picks + work.columns.first + place) : work.columns.first + place;
#pragma unroll
    for (int t = 0; t < kWideTiles; t++) result.write(segment, first_tile + t, column, sum[t][i / 2][i % 2], sum[t][i / 2][2 + i % 2]);
  }
}

DEVICE void write_sums(const ProductArgs& args, const WideWork& work, int first_tile, const WideSums& sum) {
  if (args.result.epilogue == kSwiGLU) write_sums_as<kSwiGLU>(args, work, first_tile, sum);
  else if (args.result.epilogue == kAdd) write_sums_as<kAdd>(args, work, first_tile, sum);
  else write_sums_as<kStore>(args, work, first_tile, sum);
}

// The block of the two mma.sync products, and its ring of stages.
constexpr int kWideWarps = 4;
constexpr int kWideRing = 3;

template <int kColumnBytes>
class StageRing {
  static constexpr int kBytes = kWideColumns * kColumnBytes, kBlockBytes = 16 * kWideWarps * kWarp;

 public:
  DEVICE StageRing(const ProductArgs& args, const WideWork& work, uint8_t* memory)
      : memory_(memory),
        source_(static_cast<const uint8_t*>(args.in) + size_t(work.columns.first) * kColumnBytes + 16 * threadIdx.x),
        stride_(args.in_stride * kColumnBytes),
        unrequested_(work.stages()) {
#pragma unroll
    for (int i = 0; i < kWideRing - 1; i++) request(i);
  }

  // Returns the next stage, and gives up the one before it.
  DEVICE const uint8_t* take() {
    wait_for_copies<kWideRing - 2>();
    __syncthreads();
    request(last_);
    last_ = last_ + 1 == kWideRing ? 0 : last_ + 1;
    return memory_ + last_ * kBytes;
  }

 private:
  DEVICE void request(int slot) {
    if (unrequested_-- > 0) {
      const uint32_t to = shared_address(memory_) + slot * kBytes + 16 * threadIdx.x;
#pragma unroll
      for (int at = 0; at < kBytes; at += kBlockBytes) {
        if (at + kBlockBytes <= kBytes || at + 16 * threadIdx.x < kBytes) copy_async(to + at, source_ + at);
      }
      source_ += stride_;
    }
    commit_copies();
  }

  uint8_t* memory_;
  const uint8_t* source_;
  uint32_t stride_;
  int unrequested_;
  int last_ = kWideRing - 1;
};

// Runs multiply(work, first_tile, sum) for the block's item and writes the result.
template <class Multiply>
DEVICE void run_item(const ProductArgs& args, Multiply multiply) {
  wait_for_previous();
  const int column_blocks = column_block_count(args);
  if (blockIdx.x >= column_blocks * args.row_blocks) return;
  const WideWork work = find_work(args, blockIdx.x, column_blocks);
  if (work.empty()) return;
  const int first_tile = (work.row_block * kWideWarps + warp_id()) * kWideTiles;
  WideSums sum = {};
  multiply(work, first_tile, sum);
  write_sums(args, work, first_tile, sum);
}
