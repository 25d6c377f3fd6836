// A convolution's sparse products, for one row of senders. An entry reaches a few rows of a strip,
// and in each of them one run of neighbouring floats: its stamp.
//
//   forward    I[stamp]    += value · W[channel]
//   backward   dW[channel] += value · dI[stamp]
//              dvalue      += W[channel] · dI[stamp]     for spikes and near neurons
#pragma once

#include "../map_lists.hpp"

namespace spikepod {

// Where the stamps of the senders at one x begin, in a row of the tile and in the weights.
struct StampColumn {
  int32_t cell;
  uint32_t weight;
};

struct Stamps {
  const StampColumn* columns;
  int shift;                      // of a place
  size_t length;                  // of a stamp's run
  size_t channel_stride;          // in the weights
  size_t tile_step, weight_step;  // from one row of a stamp to the next, which lies above it
  float factor;                   // of the tile
  // These differ for each row of senders.
  int rows;
  float* tile;
  const float* weights;
  float* dweights;
};

enum Product { kCurrents = 1, kWeightGradient = 2, kValueGradient = 4 };

// A stamp's run is `kCount` vectors, or if not `kWhole`, a multiple of that.
template <int kProducts, int kCount, bool kWhole>
void stamp(const Stamps& stamps, const MapLists& x, uint32_t begin, uint32_t end) {
  const Stamps s = stamps;
  const uint32_t *places = x.places.data(), channels = (1u << s.shift) - 1;
  const float* values = x.values.data();
  float* gradients = x.gradients.data();
  for (uint32_t k = begin; k < end; ++k) {
    const StampColumn column = s.columns[places[k] >> s.shift];
    size_t first = column.weight + (places[k] & channels) * s.channel_stride;
    ptrdiff_t cell = column.cell;
    const Vec value = kProducts == kValueGradient ? Vec{} : splat(s.factor * values[k]);
    Vec dots[3] = {};
    for (int row = s.rows; row > 0; --row, cell -= s.tile_step, first += s.weight_step) {
      float *tile = s.tile + cell, *const stop = tile + s.length;
      const float* w = s.weights + first;
      float* dw = kProducts & kWeightGradient ? s.dweights + first : nullptr;
      do {
        SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) {
          const int i = q * kLanes;
          const Vec here = load_once(tile + i);
          if (kProducts & kCurrents) store(tile + i, here + value * load(w + i));
          if (kProducts & kValueGradient) dots[q % 3] += here * load(w + i);
          if (kProducts & kWeightGradient) store(dw + i, load(dw + i) + value * here);
        }
        tile += kCount * kLanes, w += kCount * kLanes;
        if (kProducts & kWeightGradient) dw += kCount * kLanes;
      } while (!kWhole && tile < stop);
    }
    if (kProducts & kValueGradient) gradients[k] += s.factor * sum(dots[0] + dots[1] + dots[2]);
  }
}

// The products, unrolled to suit the length of a run.
struct StampKernels {
  decltype(&stamp<kCurrents, 1, false>) currents, weight_gradient, value_gradient, both_gradients;

  // The commonest runs need no loop of their own.
  static StampKernels for_length(size_t length) {
    const size_t vectors = length / kLanes;
    if (vectors == 12) return of<12, true>();
    if (vectors == 10) return of<10, true>();
    if (vectors == 6) return of<6, true>();
    if (vectors == 5) return of<5, true>();
    if (vectors % 12 == 0) return of<12, false>();
    if (vectors % 5 == 0) return of<5, false>();
    if (vectors % 3 == 0) return of<3, false>();
    return vectors % 2 == 0 ? of<2, false>() : of<1, false>();
  }

 private:
  template <int kCount, bool kWhole>
  static StampKernels of() {
    return {stamp<kCurrents, kCount, kWhole>, stamp<kWeightGradient, kCount, kWhole>,
            stamp<kValueGradient, kCount, kWhole>,
            stamp<kWeightGradient | kValueGradient, kCount, kWhole>};
  }
};

}  // namespace spikepod
