// Two ways for a warp to stream a contiguous range of chunks through shared memory.
#pragma once

#include "hopper.cuh"
#include "tiles.cuh"

// Chunks in a warp's ring: 4 to 6.5 KB. Twin: ringBytes in product_plan.go.
template <int kFormat>
constexpr int kRingStages = kFormat == kQ4 ? 5 : Layout<kFormat>::kBits == 8 ? 3 : kFormat == kBF16 ? 2 : 4;

template <int kFormat>
class CopyRing {
  using L = Layout<kFormat>;
  static constexpr int kStages = kRingStages<kFormat>;

 public:
  DEVICE CopyRing(uint8_t* memory, const uint8_t* source, int chunks)
      : memory_(memory), source_(source + 16 * lane_id()), unrequested_(chunks) {
#pragma unroll
    for (int stage = 0; stage < kStages; stage++) request(stage * L::kBytes);
  }

  // Moves the next chunk into registers and requests another in its place.
  DEVICE void take(Chunk<kFormat>& chunk) {
    wait_for_copies<kStages - 1>();
    __syncwarp();
    chunk.load(memory_ + offset_, lane_id());
    __syncwarp();
    request(offset_);
    offset_ = offset_ == (kStages - 1) * L::kBytes ? 0 : offset_ + L::kBytes;
  }

  DEVICE void release() {}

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

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// L1 answers in order, so a load of activations waits for every cp.async before
// it, and that wait limits a Hopper SM. The copy engine goes around L1.
template <int kFormat>
class BulkRing {
  using L = Layout<kFormat>;
  // Twin: bulkRingBytes in product_plan.go.
  static constexpr int kBarrierBytes = 128, kRoom = 6528;
  static constexpr int kCopyBytes = (L::kBits < 8 ? 2 : 1) * L::kBytes, kSlots = kRoom / kCopyBytes;

 public:
  DEVICE BulkRing(uint8_t* memory, const uint8_t* source, int chunks)
      : barriers_(reinterpret_cast<Barrier*>(memory)), source_(source), unrequested_(chunks * L::kBytes) {
    if (lane_id() == 0) {
      for (int slot = 0; slot < kSlots; slot++) barriers_[slot].init(1);
      publish_shared();
    }
    __syncwarp();
    for (int slot = 0; slot < kSlots; slot++) request(slot);
  }

  DEVICE void take(Chunk<kFormat>& chunk) {
    if (offset_ == 0) barriers_[slot_].wait(parity_);
    chunk.load(stage(slot_) + offset_, lane_id());
  }

  // The copy engine does not wait for loads from shared memory, so this must
  // follow the use of the chunk.
  DEVICE void release() {
    if ((offset_ += L::kBytes) < kCopyBytes) return;
    __syncwarp();
    request(slot_);
    offset_ = 0;
    if (++slot_ == kSlots) slot_ = 0, parity_ ^= 1;
  }

 private:
  DEVICE const uint8_t* stage(int slot) const { return reinterpret_cast<uint8_t*>(barriers_) + kBarrierBytes + slot * kCopyBytes; }

  DEVICE void request(int slot) {
    if (unrequested_ > 0 && lane_id() == 0) barriers_[slot].copy_bulk(shared_address(stage(slot)), source_, min(unrequested_, kCopyBytes), kEvictFirst);
    source_ += kCopyBytes, unrequested_ -= kCopyBytes;
  }

  Barrier* barriers_;
  const uint8_t* source_;
  int unrequested_;  // bytes
  int slot_ = 0, offset_ = 0, parity_ = 0;
};

#endif
