// Rows of 16-bit numbers, and one way to read a row of any type.
#pragma once

#include <type_traits>

#include "packing.hpp"

namespace spikepod {

// The high half of a float. In a row, each 32-bit word holds one lane of two neighbouring vectors,
// so that a shift or a mask is all that it takes to widen either.
struct Bfloat {
  uint16_t bits;
};

// The q-th vector of a row.
template <class Item>
SPIKEPOD_SIMD Vec part(const Item* row, int q) {
  return load(row + q * kLanes);
}
typedef uint32_t BfloatPairs __attribute__((vector_size(4 * kLanes), may_alias));
SPIKEPOD_SIMD IndexVec high_half(IndexVec pairs, int which) {
  return which ? pairs & 0xffff0000u : pairs << 16;
}
SPIKEPOD_SIMD Vec part(const Bfloat* row, int q) {
  return (Vec)high_half(reinterpret_cast<const BfloatPairs*>(row)[q / 2], q % 2);
}

// Rounds a row, with halves going away from zero.
SPIKEPOD_SIMD void store_row(Bfloat* to, const float* row) {
  SPIKEPOD_UNROLL for (int q = 0; q < kVectors; q += 2) {
    const IndexVec low = (IndexVec)part(row, q) + 0x8000u,
                   high = (IndexVec)part(row, q + 1) + 0x8000u;
    reinterpret_cast<BfloatPairs*>(to)[q / 2] = low >> 16 | (high & 0xffff0000u);
  }
}

// 16 bits of ∂L/∂I, of which only every other has to be widened. Of each 32 neurons, the first 16
// are `Bfloat`s in the low halves of 16 words. Their twins read those words whole, as floats, and
// the high halves are chosen to bring those nearest. The engine's model/transforms.py has the same.
struct Twin {
  static constexpr int kApart = 16 / kLanes;  // in vectors
  static constexpr bool is_high(int q) { return q / kApart % 2; }
  static constexpr int words_of(int q) { return q / (2 * kApart) * kApart + q % kApart; }
  uint16_t bits;
};
SPIKEPOD_SIMD Vec part(const Twin* row, int q) {
  const IndexVec words = reinterpret_cast<const BfloatPairs*>(row)[Twin::words_of(q)];
  return (Vec)(Twin::is_high(q) ? words : words << 16);
}

// `part`, for vectors with two uses. Over all q below `kCount`, it loads each word of the row once,
// and calls use(n, the n-th vector) once for each n. A `Twin` comes with its low half's q.
template <int kCount, class Use>
SPIKEPOD_SIMD void parts_once(const float* row, int q, Use use) {
  use(q, load_once(row + q * kLanes));
}
template <int kCount, class Use>
SPIKEPOD_SIMD void parts_once(const Twin* row, int q, Use use) {
  if (Twin::is_high(q)) return;
  const Vec words = load_once(reinterpret_cast<const float*>(row) + Twin::words_of(q) * kLanes);
  if (q + Twin::kApart < kCount) use(q + Twin::kApart, words);
  use(q, (Vec)((IndexVec)words << 16));
}

// Rounds the first `kCount` vectors of each row.
template <int kCount = kVectors>
SPIKEPOD_SIMD void store_rows(Twin* to, const float* tile, size_t rows) {
  const IndexVec half = IndexVec{} + 0x8000u;
  for (; rows--; to += kSlab, tile += kSlab) {
    SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) {
      if (Twin::is_high(q)) continue;
      // Adding 0 takes a zero's sign away. Its word is then denormal: see `FlushDenormals`. An
      // infinity's word is NaN or so large that its square overflows.
      const IndexVec low = ((IndexVec)(part(tile, q) + 0.0f) + half) >> 16,
                     high = (IndexVec)(part(tile, q + Twin::kApart) + 0.0f),
                     nearest = (high > half ? high : half) + half - low;
      reinterpret_cast<BfloatPairs*>(to)[Twin::words_of(q)] = low | (nearest & 0xffff0000u);
    }
  }
}

// A whole multiple of its neuron's scale, paired as a `Bfloat` is. Rows of these are summed in
// their own 16 bits, at twice the lanes of floats.
struct Fixed {
  static constexpr int kBits = 10, kMostTerms = 1 << (16 - kBits);
  int16_t multiple;
};
typedef int16_t FixedPairs __attribute__((vector_size(4 * kLanes), may_alias));
// Left in the high half, it reads 2¹⁶ times too large.
SPIKEPOD_SIMD Vec half_of(FixedPairs pairs, int which) {
  return __builtin_convertvector((IntVec)high_half((IndexVec)pairs, which), Vec);
}
SPIKEPOD_SIMD Vec part(const Fixed* row, int q) {
  return half_of(reinterpret_cast<const FixedPairs*>(row)[q / 2], q % 2);
}

// From the low 16 bits of each lane of a row's vectors.
SPIKEPOD_SIMD void store_row(Fixed* to, const Vec* row) {
  SPIKEPOD_UNROLL for (int q = 0; q < kVectors; q += 2) {
    const IndexVec low = (IndexVec)row[q] & 0xffff, high = (IndexVec)row[q + 1] << 16;
    reinterpret_cast<FixedPairs*>(to)[q / 2] = (FixedPairs)(low | high);
  }
}

// A slab of weights, as the products take it.
template <class Item>
struct SlabRows {
  const Item* first;
  const float* scales = nullptr;  // if they are `Fixed`: each neuron's, over 2¹⁶

  const Item* operator[](size_t sender) const { return first + sender * kSlab; }
  SlabRows from(size_t sender) const { return {(*this)[sender], scales}; }
  // What the q-th vector of a row, or of a sum of rows, stands for.
  __attribute__((always_inline)) Vec value_of(Vec x, int q) const {
    return std::is_same_v<Item, Fixed> ? x * part(scales, q) : x;
  }
};
template <class Item>
SlabRows(const Item*) -> SlabRows<Item>;

}  // namespace spikepod
