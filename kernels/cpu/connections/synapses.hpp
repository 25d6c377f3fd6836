// Products over a list of synapses, for connections in which a sender's weights do not make a row.
// A synapse is a weight and a cell of the tile, counted from the row of the spike:
//
//   forward    I[row + cell] += value · weight
//   backward   dweight       += value · dI[row + cell]
//              ds[entry]     += weight · dI[row + cell]     for spikes and near neurons
//
// Callers take the entries in the order of their rows, so that the cells stay in the L1 cache.
#pragma once

#include "../runtime/simd.hpp"

namespace spikepod {

// These two reach row[cells[i]] with lane i. Plain loads and stores beat the processors' own
// instructions for it.
template <class Cell>
SPIKEPOD_SIMD Vec gather(const float* row, const Cell* cells) {
  Vec x;
  SPIKEPOD_UNROLL for (int i = 0; i < kLanes; ++i) x[i] = row[cells[i]];
  return x;
}
template <class Cell>
SPIKEPOD_SIMD void scatter_add(float* row, const Cell* cells, Vec x) {
  float terms[kLanes];
  store(terms, x);
  asm("" : "+m"(terms));  // or GCC takes the vector apart by shuffles
  SPIKEPOD_UNROLL for (int i = 0; i < kLanes; ++i) row[cells[i]] += terms[i];
}

SPIKEPOD_SIMD void copy_slab(float* to, const float* from) {
  SPIKEPOD_UNROLL for (int i = 0; i < kSlab; i += kLanes) store(to + i, load(from + i));
}

// One sender's synapses onto one slab. Zero weights pad them to whole vectors.
template <class Weight>
struct Synapses {
  const int32_t* cells;
  const Weight* weights;
  int count;

  void send(float* row, float value) const {
    for (int i = 0; i < count; i += kLanes) scatter_add(row, cells + i, value * load(weights + i));
  }

  // These two return ∂L/∂s, still to be summed across the lanes.
  Vec near_gradient(const float* row) const {
    Vec dot = {};
    for (int i = 0; i < count; i += kLanes) dot += load(weights + i) * gather(row, cells + i);
    return dot;
  }
  Vec spike_gradient(float* dweights, const float* row, float value) const {
    Vec dot = {};
    for (int i = 0; i < count; i += kLanes) {
      const Vec d = gather(row, cells + i);
      dot += load(weights + i) * d;
      store(dweights + i, load(dweights + i) + value * d);
    }
    return dot;
  }

  // to += value · weight · row[cell]
  void add_weighted(float* to, const float* row, float value) const {
    for (int i = 0; i < count; i += kLanes) {
      store(to + i, load(to + i) + value * load(weights + i) * gather(row, cells + i));
    }
  }
};

}  // namespace spikepod
