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
      collect_(layout_, stamps, conv_.y.kernel, 0, 0, changes_at(t, scratch));
    }
  }

  // They line up with the picture's spans.
  float* dweights(int copy) const { return &dweights_[copy * picture_.weights_size()]; }

 private:
  static Span changes_at(int t, const StripScratch& scratch) {
    return {scratch.changes.ends[t + 1], scratch.changes.ends[t]};
  }

  StampArrays begin(Strip strip, StripScratch& scratch) const {
    StampArrays stamps = {1, scratch.changes.places.data(), scratch.changes.values.data()};
    stamps.tile = scratch.picture.clear(picture_.size(strip.rows()));
    return stamps;
  }

  const ConvSettings& conv_;
  const Picture& picture_;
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
