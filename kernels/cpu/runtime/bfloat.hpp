// Rows of bfloat16, and one way to read a row of any type.
#pragma once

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
SPIKEPOD_SIMD Vec part(const Bfloat* row, int q) {
  const IndexVec pairs = reinterpret_cast<const BfloatPairs*>(row)[q / 2];
  return (Vec)(q % 2 ? pairs & 0xffff0000u : pairs << 16);
}

// The same for a vector with two uses.
SPIKEPOD_SIMD Vec part_once(const float* row, int q) { return load_once(row + q * kLanes); }
SPIKEPOD_SIMD Vec part_once(const Bfloat* row, int q) { return part(row, q); }

// Rounds the first `kCount` vectors of a row, with halves going away from zero.
template <int kCount = kVectors>
SPIKEPOD_SIMD void store_row(Bfloat* to, const float* row) {
  SPIKEPOD_UNROLL for (int q = 0; q < kCount; q += 2) {
    const IndexVec low = (IndexVec)load(row + q * kLanes) + 0x8000u,
                   high = (IndexVec)load(row + (q + 1) * kLanes) + 0x8000u;
    reinterpret_cast<BfloatPairs*>(to)[q / 2] = low >> 16 | (high & 0xffff0000u);
  }
}

}  // namespace spikepod
