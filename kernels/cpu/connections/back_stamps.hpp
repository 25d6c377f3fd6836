// A convolution's backward products, following its own listed neurons and not its senders. After
// pooling there are often far fewer of those.
//
// Where all neurons share one β, ∂L/∂I[t] = β · ∂L/∂I[t + 1] + change[t], and only listed neurons
// change. Both products are linear, so the leak can move to the senders' side:
//
//   ∂L/∂x[t] = β · ∂L/∂x[t + 1] + Wᵀ change[t]
//   dW      += change[t] · trace[t]               where trace[t] = β · trace[t − 1] + x[t]
//
// Each is a stamp for each change, on a picture of the input.
#pragma once

#include "../runtime/shared_leak.hpp"
#include "picture.hpp"
#include "stamps.hpp"

namespace spikepod {

class BackStamps {
 public:
  BackStamps(const ConvSettings& conv, const Picture& picture) : conv_(conv), picture_(picture) {}

  void reserve(Memory& memory, const Pass& pass, int copies) {
    if (pass.training) memory.reserve(dweights_, copies * picture_.weights_size());
  }

  // `weights` line up with the picture's spans.
  void add_value_gradient(const float* weights, float beta, const MapSignal& x, Strip strip,
                          int steps, int lag, StripScratch& scratch) const {
    StampArrays stamps = begin(strip, scratch);
    stamps.weights = weights;
    SharedLeak leak(beta, stamps.tile, picture_.size(strip.rows()));
    for (int t = steps - 1; t >= 0; --t, leak.step()) {
      picture_.prefetch(x, strip, t - lag);
      stamps.factor = 1 / leak.factor();
      spread_(layout_, stamps, conv_.y.kernel, 0, 0, changes_at(t, scratch));
      picture_.hand_over(stamps.tile, leak.factor(), x, strip, t - lag);
    }
  }

  void add_weight_gradient(int copy, float beta, const MapSignal& x, Strip strip, int steps,
                           int lag, StripScratch& scratch) const {
    StampArrays stamps = begin(strip, scratch);
    stamps.dweights = dweights(copy);
    SharedLeak leak(beta, stamps.tile, picture_.size(strip.rows()));
    for (int t = 0; t < steps; ++t, leak.step()) {
      picture_.add_spikes(stamps.tile, 1 / leak.factor(), x, strip, t - lag);
      stamps.factor = leak.factor();
      if (sorts_) {
        collect_by_channel(stamps, changes_at(t, scratch));
      } else {
        collect_(layout_, stamps, conv_.y.kernel, 0, 0, changes_at(t, scratch));
      }
    }
  }

  // They line up with the picture's spans.
  float* dweights(int copy) const { return &dweights_[copy * picture_.weights_size()]; }

 private:
  static Span changes_at(int t, const StripScratch& scratch) {
    return {scratch.changes.ends[t + 1], scratch.changes.ends[t]};
  }

  // Once the changes are in the order of their channels, dW is what they share. The product is then
  // that of `spread_`, with dW for its tile and the trace for its weights, and stores far less.
  void collect_by_channel(const StampArrays& stamps, Span changes) const {
    StampLayout swapped = layout_;
    swapped.tile_row = layout_.weight_row, swapped.weight_row = layout_.tile_row;
    StampArrays arrays = {};
    arrays.tile = stamps.dweights, arrays.weights = stamps.tile;
    Placed placed, sorted;
    for (size_t first = changes.begin; first < changes.end; first += placed.count) {
      placed.fill(layout_, stamps, 0, first, changes.end, true);
      const auto channel = [places = layout_.places, own = stamps.places + first](size_t k) {
        return places.channel_of(own[k]);
      };
      const size_t count = sorted.count = placed.count;
      uint32_t next[kMostSorted] = {};
      for (size_t k = 0; k < count; ++k) ++next[channel(k)];
      std::exclusive_scan(next, next + conv_.channels, next, 0);
      for (size_t k = 0; k < count; ++k) {
        const size_t at = next[channel(k)]++;
        sorted.cells[at] = placed.weights[k], sorted.weights[at] = placed.cells[k];
        sorted.values[at] = placed.values[k];
      }
      sorted.cells[count] = Placed::kNowhere;
      spread_.take(swapped, arrays, conv_.y.kernel, 0, 0, sorted);
    }
  }

  StampArrays begin(Strip strip, StripScratch& scratch) const {
    StampArrays stamps = {1, scratch.changes.places.data(), scratch.changes.values.data()};
    stamps.tile = scratch.picture.clear(picture_.size(strip.rows()));
    return stamps;
  }

  const ConvSettings& conv_;
  const Picture& picture_;
  // Sorting pays for large stamps, if each channel has several of a step's changes.
  static constexpr int kMostSorted = 64;
  const bool sorts_ =
      conv_.channels <= kMostSorted && conv_.y.kernel * picture_.span >= 24 * kLanes;
  const StampLayout layout_ = {Places(conv_.channels, conv_.x.outputs),
                               0,
                               1,
                               0,
                               int32_t(picture_.corner(1, 0)),
                               int32_t(picture_.corner(0, 1)),
                               uint32_t(picture_.span),
                               0,
                               ptrdiff_t(picture_.pitch),
                               picture_.kernel_row_size()};
  const Stamper<kCurrents> spread_{picture_.span};
  const Stamper<kWeightGradient> collect_{picture_.span};
  Buffer<float> dweights_;
};

}  // namespace spikepod
