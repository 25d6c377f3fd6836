// Moves the flagged lanes of a vector to and from a list, in which they lie side by side.
#pragma once

#include "simd.hpp"

namespace spikepod {

typedef uint32_t IndexVec __attribute__((vector_size(4 * kLanes)));

// A flag for each lane of a vector.
using Flags = uint32_t;
constexpr Flags kAllLanes = (1u << kLanes) - 1;

SPIKEPOD_SIMD int count_of(Flags flags) { return __builtin_popcount(flags); }

// Of the first `count` lanes, or of all.
SPIKEPOD_SIMD Flags first_flags(size_t count) {
  return count < kLanes ? (1u << count) - 1 : kAllLanes;
}

// A word's flags from `lane` on.
SPIKEPOD_SIMD Flags load_flags(const Bits* word, int lane) {
#if defined(__AVX512F__)
  return load_mask(word, lane);
#elif defined(__AVX2__)
  return reinterpret_cast<const uint8_t*>(word)[lane / kLanes];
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

// Which of a vector's worth of 16-bit words are not zero.
SPIKEPOD_SIMD Flags any_flags(const uint16_t* words) {
  typedef uint16_t Words __attribute__((vector_size(2 * kLanes), aligned(2)));
  return at_least(__builtin_convertvector(*reinterpret_cast<const Words*>(words), IndexVec), 1);
}

// `packed` moves the flagged lanes to the front, and leaves anything behind them. `unpacked` moves
// them back, and leaves zeros between them, where `spread` may leave anything. `packed_numbers`
// packs `first` plus the lanes' numbers, and `flagged` is `mask_of` by a table.
#if defined(__AVX512F__)

SPIKEPOD_SIMD Vec packed(Flags flags, Vec x) { return _mm512_maskz_compress_ps(flags, x); }
// On Zen 5 the form that zeroes is slower, as if it waited for what last wrote to its register.
SPIKEPOD_SIMD Vec unpacked(Flags flags, Vec x) {
  Vec zeros = {};
  asm volatile("" : "+v"(zeros));  // or the compiler would choose that form
  return _mm512_mask_expand_ps(zeros, flags, x);
}
SPIKEPOD_SIMD IndexVec packed_numbers(Flags flags, IndexVec first) {
  return (IndexVec)packed(flags, (Vec)(first + lane_numbers()));
}
SPIKEPOD_SIMD Vec spread(Flags flags, Vec x) { return unpacked(flags, x); }
SPIKEPOD_SIMD Mask flagged(Flags flags) { return mask_of(flags); }

#else

// For each set of flags: the lane that each lane takes its value from, and the flags as a mask,
// which is loaded sooner than `mask_of` makes it.
struct Shuffles {
  alignas(4 * kLanes) uint32_t packs[1 << kLanes][kLanes], unpacks[1 << kLanes][kLanes];
  alignas(4 * kLanes) uint32_t masks[1 << kLanes][kLanes];

  constexpr Shuffles() : packs(), unpacks(), masks() {
    for (int flags = 0; flags < 1 << kLanes; ++flags) {
      for (int lane = 0, count = 0; lane < kLanes; ++lane) {
        if (!(flags >> lane & 1)) continue;
        packs[flags][count] = lane, unpacks[flags][lane] = count++, masks[flags][lane] = ~0u;
      }
    }
  }
};
inline constexpr Shuffles kShuffles;

SPIKEPOD_SIMD Vec shuffled(Vec x, const uint32_t* from) {
#if defined(__AVX2__)
  return _mm256_permutevar8x32_ps(x, _mm256_load_si256(reinterpret_cast<const __m256i*>(from)));
#else
  return Vec{x[from[0]], x[from[1]], x[from[2]], x[from[3]]};
#endif
}
SPIKEPOD_SIMD Vec packed(Flags flags, Vec x) { return shuffled(x, kShuffles.packs[flags]); }
SPIKEPOD_SIMD Vec spread(Flags flags, Vec x) { return shuffled(x, kShuffles.unpacks[flags]); }
SPIKEPOD_SIMD Mask flagged(Flags flags) { return (Mask)load(kShuffles.masks[flags]); }
SPIKEPOD_SIMD Vec unpacked(Flags flags, Vec x) { return when(flagged(flags), spread(flags, x)); }
SPIKEPOD_SIMD IndexVec packed_numbers(Flags flags, IndexVec first) {
  return first + load(kShuffles.packs[flags]);
}

#endif

SPIKEPOD_SIMD Vec without(Flags flags, Vec x) { return unless(flagged(flags), x); }

// For the flagged lanes, which come first: `load_each` gives array[index], and zeros for the
// others. `add_to_each` adds to array[index], where no two of the indices are the same.
#if defined(__AVX512F__)

SPIKEPOD_SIMD Vec load_each(const float* array, IndexVec indices, Flags flags) {
  return _mm512_mask_i32gather_ps(Vec{}, flags, (__m512i)indices, array, sizeof(float));
}
SPIKEPOD_SIMD void add_to_each(float* array, IndexVec indices, Flags flags, Vec x) {
  x += load_each(array, indices, flags);
  _mm512_mask_i32scatter_ps(array, flags, (__m512i)indices, x, sizeof(float));
}

#else

SPIKEPOD_SIMD Vec load_each(const float* array, IndexVec indices, Flags flags) {
  indices &= (IndexVec)mask_of(flags);
  Vec x = {};
  SPIKEPOD_UNROLL for (int i = 0; i < kLanes; ++i) x[i] = array[indices[i]];
  return when(mask_of(flags), x);
}
SPIKEPOD_SIMD void add_to_each(float* array, IndexVec indices, Flags flags, Vec x) {
  for (int i = 0; flags >> i; ++i) array[indices[i]] += x[i];
}

#endif

// These move on along a list, which needs room for a whole vector past its end.
template <class Item, class Vector>
SPIKEPOD_SIMD void append(Item*& list, Flags flags, Vector x) {
  store(list, (Vector)packed(flags, (Vec)x));
  list += count_of(flags);
}
SPIKEPOD_SIMD void append_numbers(uint32_t*& list, Flags flags, uint32_t first) {
  store(list, packed_numbers(flags, first + IndexVec{}));
  list += count_of(flags);
}
SPIKEPOD_SIMD void append_where(float*& list, Mask mask, Vec x) {
#if defined(__AVX512F__)
  uint64_t flags;  // GCC would count them in 16 bits, and widen the count
  asm("kmovw %1, %k0" : "=r"(flags) : "k"(mask));
  store(list, packed(mask, x));
  list += __builtin_popcountll(flags);
#else
  append(list, bits_of(mask), x);
#endif
}
SPIKEPOD_SIMD Vec take(const float*& list, Flags flags) {
  const Vec x = unpacked(flags, load(list));
  list += count_of(flags);
  return x;
}

}  // namespace spikepod
