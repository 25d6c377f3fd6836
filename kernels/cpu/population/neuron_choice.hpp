// Finds a population's neuron, and reports one that blows up.
#pragma once

#include <stdexcept>

#include "../settings.hpp"

namespace spikepod {

inline NeuronKernel kernel_for(const PopulationSettings& population, bool for_maps = false) {
  std::optional<NeuronKernel> kernel = population.written;
  for_each_neuron([&](auto neuron) {
    using Neuron = decltype(neuron);
    if (population.neuron != Neuron::name() || population.dynamics.size() != Neuron::kParameters)
      return;
    kernel = for_maps ? kernel_of<Neuron, true>() : kernel_of<Neuron, false>();
  });
  if (!kernel) throw std::invalid_argument("there is no " + population.neuron + " like this one");
  return *kernel;
}

// With either reset.
inline bool is_lif(const PopulationSettings& population) {
  return population.neuron == Lif::name() || population.neuron == LifSubtract::name();
}

// The lanes of 64 floats that are infinite or NaN.
inline Bits not_finite(const float* first) {
  Bits finite = 0;
  for (int i = 0; i < kSlab; i += kLanes) {
    finite |= bits_of(above(splat(__builtin_inff()), magnitude(load(first + i)))) << i;
  }
  return ~finite;
}

// Python gets an OverflowError with the two numbers.
[[noreturn]] inline void blow_up(int layer, int step) {
  throw std::overflow_error(std::to_string(layer) + " " + std::to_string(step));
}

}  // namespace spikepod
