// A token's penalized logit and its id make one 64-bit key, which sorts in the
// order of backend.Draw.
#pragma once

#include "device.cuh"

using Key = unsigned long long;

constexpr Key kNoKey = 0, kNonFiniteKey = ~Key{0};

DEVICE Key make_key(float logit, int token) { return Key(ordered_bits(logit)) << 32 | ~uint32_t(token); }
DEVICE int token_of(Key key) { return key == kNoKey || key == kNonFiniteKey ? -1 : ~int(key); }
DEVICE float logit_of(Key key) { return from_ordered_bits(key >> 32); }

// Bitonic sort, largest first; keys has room up to the next power of two.
template <int kThreads>
DEVICE void sort_keys(Key* keys, int count) {
  int size = 1;
  while (size < count) size *= 2;
  for (int i = count + threadIdx.x; i < size; i += kThreads) keys[i] = kNoKey;
  __syncthreads();
  for (int run = 2; run <= size; run *= 2) {
    for (int gap = run / 2; gap > 0; gap /= 2) {
      for (int pair = threadIdx.x; pair < size / 2; pair += kThreads) {
        const int i = 2 * pair - (pair & (gap - 1));
        const Key a = keys[i], b = keys[i + gap];
        if ((a < b) == ((i & run) == 0)) keys[i] = b, keys[i + gap] = a;
      }
      __syncthreads();
    }
  }
}
