// Short cuts for maps of `lif` neurons, whose one state is a leaky sum of their currents. The tile
// itself can hold that state, and its gradient.
#pragma once

#include <cmath>

#include "../settings.hpp"
#include "map_sweeps.hpp"

namespace spikepod {

// A step with no current but the bias, for a vector of channels. The spikes' stamps then complete
// it.
template <class Neuron>
struct Leak {
  static constexpr bool kLeaks = true;
  Vec bias, beta, threshold;

  Leak(const MapNeurons& layer, size_t channel)
      : bias(load(layer.parameters + channel)),
        beta(load(layer.parameters + layer.period + channel)),
        threshold(splat(layer.threshold)) {}

  SPIKEPOD_INLINE Vec operator()(Vec v, Mask spiked) const {
    Neuron::forward(&v, &beta, threshold, spiked, bias);
    return v;
  }
};

// In its place, where the membranes are to stay as they are.
struct NoLeak {
  static constexpr bool kLeaks = false;

  NoLeak(const MapNeurons&, size_t) {}
  Vec operator()(Vec v, Mask) const { return v; }
};

class LeakyMaps {
 public:
  static bool suits(const PopulationSettings& population) {
    const bool is_lif =
        population.neuron == Lif::name() || population.neuron == LifSubtract::name();
    return is_lif && !population.dynamics.front().trained;
  }

  explicit LeakyMaps(const PopulationSettings& population)
      : resets_to_zero(population.neuron == Lif::name()) {}

  const bool resets_to_zero;

  // Takes whole rows of membranes through their `Leak`.
  void leak(const MapNeurons& layer, float* membranes, size_t size) const {
    resets_to_zero ? leak<Lif>(layer, membranes, size) : leak<LifSubtract>(layer, membranes, size);
  }

 private:
  template <class Neuron>
  static void leak(const MapNeurons& layer, float* membranes, size_t size) {
    for (size_t phase = 0; phase < layer.period; phase += kLanes) {
      const Leak<Neuron> step(layer, phase);
      for (size_t i = phase; i < size; i += layer.period) {
        const Vec v = load(membranes + i);
        store(membranes + i, step(v, above(v, step.threshold)));
      }
    }
  }
};

// Where all channels share one β, a step back multiplies every ∂L/∂v by it. So the tile holds them
// divided by one `factor`, and a step touches only the neurons that it lists.
class SharedLeak {
 public:
  SharedLeak(float beta, float* tile, size_t size) : beta_(beta), tile_(tile), size_(size) {}

  float factor() const { return factor_; }

  void step_back() {
    factor_ *= beta_;
    if (factor_ > kLeast) return;
    for (size_t i = 0; i < size_; i += kLanes) store(tile_ + i, factor_ * load(tile_ + i));
    factor_ = 1;
  }

  // What a change in the tile at step t adds to ∂L/∂I, summed over that step and all before it.
  float reach(int t) const {
    return factor_ * (beta_ == 1 ? t + 1 : (1 - std::pow(double(beta_), t + 1)) / (1.0 - beta_));
  }

 private:
  static constexpr float kLeast = 1e-9f;  // leaves the tile most of a float's range
  const float beta_;
  float* const tile_;
  const size_t size_;
  float factor_ = 1;
};

}  // namespace spikepod
