// Moves the flagged lanes of a vector to and from a list, in which they lie side by side.
#pragma once

#include "simd.hpp"

namespace spikepod {

typedef uint32_t IndexVec __attribute__((vector_size(4 * kLanes)));

// A flag for each lane of a vector.
using Flags = uint32_t;
constexpr Flags kAllLanes = (1u << kLanes) - 1;

SPIKEPOD_SIMD int count_of(Flags flags) { return __builtin_popcount(flags); }

// A word's flags from `lane` on.
SPIKEPOD_SIMD Flags load_flags(const Bits* word, int lane) {
#if defined(__AVX512F__)
  return load_mask(word, lane);
#else
  return *word >> lane & kAllLanes;
#endif
}

// 0, 1, 2 …
SPIKEPOD_SIMD IndexVec lane_numbers() {
  IndexVec numbers = {};
  SPIKEPOD_UNROLL for (int i = 0; i < kLanes; ++i) numbers[i] = i;
  return numbers;
}

typedef uint32_t LooseIndices __attribute__((vector_size(4 * kLanes), aligned(4)));
SPIKEPOD_SIMD IndexVec load(const uint32_t* from) {
  return *reinterpret_cast<const LooseIndices*>(from);
}
SPIKEPOD_SIMD void store(uint32_t* to, IndexVec x) { *reinterpret_cast<LooseIndices*>(to) = x; }

// The lanes that are `least` or more.
SPIKEPOD_SIMD Flags at_least(IndexVec x, uint32_t least) {
#if defined(__AVX512F__)
  return _mm512_cmpge_epu32_mask((__m512i)x, _mm512_set1_epi32(least));
#else
  return bits_of((Mask)(x >= least));
#endif
}

// `packed` moves the flagged lanes to the front, and leaves anything behind them. `unpacked` moves
// them back, and leaves zeros between them.
#if defined(__AVX512F__)

SPIKEPOD_SIMD Vec packed(Flags flags, Vec x) { return _mm512_maskz_compress_ps(flags, x); }
SPIKEPOD_SIMD Vec unpacked(Flags flags, Vec x) { return _mm512_maskz_expand_ps(flags, x); }

#else

// For each set of flags, the lane that each lane takes its value from.
struct Shuffles {
  alignas(4 * kLanes) int32_t packs[1 << kLanes][kLanes], unpacks[1 << kLanes][kLanes];

  constexpr Shuffles() : packs(), unpacks() {
    for (int flags = 0; flags < 1 << kLanes; ++flags) {
      for (int lane = 0, count = 0; lane < kLanes; ++lane) {
        if (flags >> lane & 1) packs[flags][count] = lane, unpacks[flags][lane] = count++;
      }
    }
  }
};
inline constexpr Shuffles kShuffles;

SPIKEPOD_SIMD Vec shuffled(Vec x, const int32_t* from) {
#if defined(__AVX2__)
  return _mm256_permutevar8x32_ps(x, _mm256_load_si256(reinterpret_cast<const __m256i*>(from)));
#else
  return Vec{x[from[0]], x[from[1]], x[from[2]], x[from[3]]};
#endif
}
SPIKEPOD_SIMD Vec packed(Flags flags, Vec x) { return shuffled(x, kShuffles.packs[flags]); }
SPIKEPOD_SIMD Vec unpacked(Flags flags, Vec x) {
  return when(mask_of(flags), shuffled(x, kShuffles.unpacks[flags]));
}

#endif

// These two move on along a list, which needs room for a whole vector past its end.
template <class Item, class Vector>
SPIKEPOD_SIMD void append(Item*& list, Flags flags, Vector x) {
  store(list, (Vector)packed(flags, (Vec)x));
  list += count_of(flags);
}
SPIKEPOD_SIMD Vec take(const float*& list, Flags flags) {
  const Vec x = unpacked(flags, load(list));
  list += count_of(flags);
  return x;
}

}  // namespace spikepod
