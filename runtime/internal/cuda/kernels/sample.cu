// sample_count, sample_slices, sample_draw: choose tokens as backend.Draw
// describes. sample_shortlist lists the best ones in place of drawing.
//
// sample_slices finds the best key of each slice of the vocabulary. The k-th best
// of those is a floor for the k best of all, so sample_draw looks into k slices
// only and sorts the few keys above the floor. For a k beyond the number of slices,
// sample_slices sorts each slice instead, and sample_draw searches them all.
//
// Launch: sample_count one block per span; sample_slices one per slice (x) and
// draw (y); the others one per draw. Bound by latency.

#include "draw.cuh"

constexpr int kSlices = 256;
constexpr int kSliceThreads = 256;
constexpr int kDrawThreads = 1024;

struct SampleArgs {
  Step step;
  const Draw* draws;    // null for a shortlist, which takes each output as it is
  const float* logits;  // [outputs, stride]
  int* counts;          // [slot, tokens]
  Key* slice_keys;      // [draws of a launch, kSlices]
  Key* candidates;      // [draws of a launch, kSlices, slice_capacity]
  float* running;       // the same: sums of sorted slices' weights
  int* drawn;           // [draws], in host memory
  float* shortlist;     // [outputs, ids | logits]
  int tokens, stride;
  int slice_tokens;
  int slice_capacity;  // a power of two, at least slice_tokens
  int first_draw;      // of this launch
  int listed;          // the length of a shortlist
};

DEVICE Draw draw_at(const SampleArgs& args, int i) { return args.draws ? args.draws[i] : Draw{0, i, -1}; }

DEVICE int top_k_of(const SampleArgs& args, const Draw& draw) { return draw.temperature > 0 ? min(draw.top_k, args.tokens) : 1; }

// Where a slice begins in candidates and running, for a draw of this launch.
DEVICE size_t scratch_of(const SampleArgs& args, int draw, int slice) { return size_t(draw * kSlices + slice) * args.slice_capacity; }

DEVICE Key key_of(const SampleArgs& args, const Draw& draw, int token) {
  float logit = args.logits[size_t(draw.output) * args.stride + token];
  if (!isfinite(logit)) return kNonFiniteKey;
  if (draw.mask >= 0 && !(args.step.pages[draw.mask + token / 32] >> token % 32 & 1)) return kNoKey;
  if (draw.presence != 0 || draw.frequency != 0) {
    int count = args.counts[size_t(draw.slot) * args.tokens + token];
    for (int i = 0; i < draw.drafts; i++) count += args.step.columns[draw.first_draft + i].token == token;
    logit = logit - (count > 0 ? draw.presence : 0) - __fmul_rn(draw.frequency, count);
  }
  return make_key(logit, token);
}

KERNEL sample_count(const __grid_constant__ SampleArgs args) {
  const Span& span = args.step.spans[blockIdx.x];
  int* counts = args.counts + size_t(span.slot) * args.tokens;
  follow_previous();
  if (span.reset_counts) {
    for (int token = threadIdx.x; token < args.tokens; token += blockDim.x) counts[token] = 0;
  }
  __syncthreads();
  if (threadIdx.x < span.counted_count && unsigned(span.counted[threadIdx.x]) < args.tokens) atomicAdd(counts + span.counted[threadIdx.x], 1);
}

// Sorts the block's slice, adds up its weights and returns its best key.
DEVICE Key sort_slice(const SampleArgs& args, const Draw& draw) {
  const size_t scratch = scratch_of(args, blockIdx.y, blockIdx.x);
  Key* keys = args.candidates + scratch;
  for (int i = threadIdx.x; i < args.slice_tokens; i += kSliceThreads) {
    const int token = blockIdx.x * args.slice_tokens + i;
    keys[i] = token < args.tokens ? key_of(args, draw, token) : kNoKey;
  }
  sort_keys<kSliceThreads>(keys, args.slice_tokens);
  accumulate_weights<kSliceThreads>(args.running + scratch, keys, args.slice_tokens, draw);
  return keys[0];
}

DEVICE Key best_of_slice(const SampleArgs& args, const Draw& draw) {
  __shared__ Key warp_best[kSliceThreads / kWarp];
  Key best = kNoKey;
  const int end = min(args.tokens, int(blockIdx.x + 1) * args.slice_tokens);
  for (int token = blockIdx.x * args.slice_tokens + threadIdx.x; token < end; token += kSliceThreads) {
    best = max(best, key_of(args, draw, token));
  }
  best = lane_max(best);
  if (lane_id() == 0) warp_best[threadIdx.x / kWarp] = best;
  __syncthreads();
  return lane_max(warp_best[lane_id() % (kSliceThreads / kWarp)]);
}

KERNEL __launch_bounds__(kSliceThreads) sample_slices(const __grid_constant__ SampleArgs args) {
  const Draw draw = draw_at(args, args.first_draw + blockIdx.y);
  follow_previous();
  const Key best = top_k_of(args, draw) > kSlices ? sort_slice(args, draw) : best_of_slice(args, draw);
  if (threadIdx.x == 0) args.slice_keys[blockIdx.y * kSlices + blockIdx.x] = best;
}

// Returns the best keys of the slices of the block's draw, sorted.
DEVICE const Key* rank_slices(const SampleArgs& args) {
  __shared__ Key slices[kSlices];
  if (threadIdx.x < kSlices) slices[threadIdx.x] = args.slice_keys[blockIdx.x * kSlices + threadIdx.x];
  sort_keys<kDrawThreads>(slices, kSlices);
  return slices;
}

// Puts the top_k best keys first in candidates, sorted, and returns how many there are.
DEVICE int collect_candidates(Key* candidates, const SampleArgs& args, const Draw& draw, const Key* sorted_slices, int top_k) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  const Key floor = sorted_slices[top_k - 1];
  for (int i = threadIdx.x; i < top_k * args.slice_tokens; i += kDrawThreads) {
    const Key slice = sorted_slices[i / args.slice_tokens];
    const int token = token_of(slice) / args.slice_tokens * args.slice_tokens + i % args.slice_tokens;
    if (slice == kNoKey || token >= args.tokens) continue;
    const Key key = key_of(args, draw, token);
    if (key >= floor && key != kNoKey) candidates[atomicAdd(&count, 1)] = key;
  }
  __syncthreads();
  sort_keys<kDrawThreads>(candidates, count);
  return min(count, top_k);
}

DEVICE Key draw_key(const SampleArgs& args, const Draw& draw, const Key* slices) {
  const int top_k = top_k_of(args, draw);
  if (top_k == 1 || token_of(slices[0]) < 0) return slices[0];
  if (top_k <= kSlices) {
    Key* candidates = args.candidates + scratch_of(args, blockIdx.x, 0);
    return draw_from_list<kDrawThreads>(candidates, collect_candidates(candidates, args, draw, slices, top_k), draw);
  }
  const size_t own = scratch_of(args, blockIdx.x, threadIdx.x % kSlices);
  return draw_from_lists({args.candidates + own, args.running + own, threadIdx.x < kSlices ? args.slice_tokens : 0}, slices[0], top_k, draw);
}

KERNEL __launch_bounds__(kDrawThreads, 1) sample_draw(const __grid_constant__ SampleArgs args) {
  const int i = args.first_draw + blockIdx.x;
  const Draw draw = draw_at(args, i);
  follow_previous();
  const Key chosen = draw_key(args, draw, rank_slices(args));
  if (threadIdx.x == 0) args.drawn[i] = token_of(chosen);
}

KERNEL __launch_bounds__(kDrawThreads) sample_shortlist(const __grid_constant__ SampleArgs args) {
  const int i = args.first_draw + blockIdx.x;
  follow_previous();
  const Key* slices = rank_slices(args);
  Key* candidates = args.candidates + scratch_of(args, blockIdx.x, 0);
  const bool finite = slices[0] != kNonFiniteKey;
  if (finite) collect_candidates(candidates, args, draw_at(args, i), slices, args.listed);
  if (threadIdx.x >= args.listed) return;
  const Key key = finite ? candidates[threadIdx.x] : kNonFiniteKey;
  args.shortlist[2 * i * args.listed + threadIdx.x] = token_of(key);
  args.shortlist[(2 * i + 1) * args.listed + threadIdx.x] = logit_of(key);
}
