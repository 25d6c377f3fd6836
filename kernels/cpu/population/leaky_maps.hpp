// Short cuts for maps of `lif` neurons, whose one state is a leaky sum of their currents. The tile
// itself can hold that state, and its gradient.
#pragma once

#include <cmath>

#include "../settings.hpp"

namespace spikepod {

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

  // Takes a step with no current but the bias. The spikes' stamps then complete it.
  void leak(const MapNeurons& layer, float* membranes, size_t size) const {
    resets_to_zero ? leak<Lif>(layer, membranes, size) : leak<LifSubtract>(layer, membranes, size);
  }

 private:
  template <class Neuron>
  static void leak(const MapNeurons n, float* membranes, size_t size) {
    const Vec threshold = splat(n.threshold);
    for (size_t phase = 0; phase < n.period; phase += kSlab) {
      Vec bias[kVectors], beta[kVectors];
      SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
        bias[q] = load(n.parameters + phase + q * kLanes);
        beta[q] = load(n.parameters + n.period + phase + q * kLanes);
      }
      for (float* word = membranes + phase; word < membranes + size; word += n.period) {
        SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
          Vec v = load_once(word + q * kLanes);
          Neuron::forward(&v, beta + q, threshold, above(v, threshold), bias[q]);
          store(word + q * kLanes, v);
        }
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
