// Short cuts for maps of `lif` neurons, whose one state is a leaky sum of their currents. The tile
// itself can hold that state, and its gradient.
#pragma once

#include "../settings.hpp"
#include "map_sweeps.hpp"
#include "neuron_choice.hpp"

namespace spikepod {

class LeakyMaps {
 public:
  static bool suits(const PopulationSettings& population) {
    return is_lif(population) && !population.dynamics.front().trained;
  }

  explicit LeakyMaps(const PopulationSettings& population)
      : resets_to_zero(population.neuron == Lif::name()) {}

  const bool resets_to_zero;

  // A step with no current but the bias, for whole rows. The spikes' stamps then complete it.
  void leak(const MapNeurons& layer, float* membranes, size_t size) const {
    resets_to_zero ? leak<Lif>(layer, membranes, size) : leak<LifSubtract>(layer, membranes, size);
  }

 private:
  template <class Neuron>
  static void leak(const MapNeurons& layer, float* membranes, size_t size) {
    const Vec threshold = splat(layer.threshold);
    for (size_t phase = 0; phase < layer.period; phase += kLanes) {
      const Vec bias = load(layer.parameters + phase);
      const Vec beta = load(layer.parameters + layer.period + phase);
      for (size_t i = phase; i < size; i += layer.period) {
        Vec v = load(membranes + i);
        Neuron::forward(&v, &beta, threshold, above(v, threshold), bias);
        store(membranes + i, v);
      }
    }
  }
};

}  // namespace spikepod
