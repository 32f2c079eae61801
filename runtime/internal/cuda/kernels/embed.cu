// embed: x[column] = the table's row for the column's token, exactly, in FP32.
//
// Launch: one block per column, once for each segment of the table. A thread
// unpacks one lane's share of a chunk. Bound by latency.

#include "step.cuh"
#include "tiles.cuh"

struct EmbedArgs {
  Segment table;
  const Column* columns;
  float* x;  // [columns, hidden]
  int hidden;
};

template <int kFormat>
DEVICE void embed_row(const EmbedArgs& args, int row) {
  using L = Layout<kFormat>;
  const int tile_chunks = args.table.width / L::kColumns, quarter = threadIdx.x % 4;
  const bool lower = row % kTileRows >= 8;
  float* x = args.x + size_t(blockIdx.x) * args.hidden;
  for (int k = threadIdx.x / 4; k < tile_chunks; k += blockDim.x / 4) {
    Chunk<kFormat> chunk;
    chunk.load(args.table.tiles + (size_t(row / kTileRows) * tile_chunks + k) * L::kBytes, row % 8 * 4 + quarter);
#pragma unroll
    for (int pair = 0; pair < L::kPairs; pair++) {
      const uint32_t codes = lower ? chunk.codes(1, pair) : chunk.codes(0, pair);
      const float scale = lower ? chunk.scale(1, pair / 4) : chunk.scale(0, pair / 4);
      const int at = k * L::kColumns + pair / 4 * kRunColumns + 8 * quarter + pair % 4 * 2;
      if (at < args.hidden) x[at] = pair_first(codes) * scale;
      if (at + 1 < args.hidden) x[at + 1] = pair_second(codes) * scale;
    }
  }
}

KERNEL embed(const __grid_constant__ EmbedArgs args) {
  follow_previous();
  const int row = args.columns[blockIdx.x].token - args.table.first_row;
  if (row < 0 || row >= args.table.rows) return;
  with_format(args.table.format, [&](auto format) { embed_row<decltype(format)::value>(args, row); });
}
