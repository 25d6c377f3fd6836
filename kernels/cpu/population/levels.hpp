// How a strip's floats stand for its membranes: v = factor · u + rest, with a rest for each
// channel.
//
// At first they are the membranes themselves. Where `lif` neurons share one β, the leak and the
// bias can go into the factor and the rests. A step then writes only to neurons that hear or fire.
#pragma once

#include "../runtime/packing.hpp"
#include "../runtime/strips.hpp"
#include "map_sweeps.hpp"

namespace spikepod {

class Levels {
 public:
  // For one vector of channels. Lanes that hold no neuron have bounds that nothing passes.
  struct Lanes {
    Vec floor, threshold;  // as values of u
    Vec rest;
    Vec reset;  // a neuron that fires goes on from `keeps` · u + reset
  };
  static size_t size(const Strips& strips) {
    return strips.lanes / kLanes * sizeof(Lanes) / sizeof(float);
  }

  // Neurons above `floor` are listed. `memory` has room for `size` floats.
  Levels(const MapNeurons& layer, int channels, float floor, float* memory)
      : layer_(layer), channels_(channels), floor_(floor), memory_(memory) {
    for (int channel = 0; channel < channels; channel += kLanes) {
      of(channel).rest = of(channel).reset = Vec{};
      set_bounds(channel);
    }
  }

  // Of the vector that begins at that channel.
  Lanes& of(size_t channel) const {
    return *reinterpret_cast<Lanes*>(memory_ + channel * (sizeof(Lanes) / sizeof(Vec)));
  }
  float factor() const { return factor_; }
  float gain() const { return gain_; }  // from a current to what it adds to u
  float keeps() const { return keeps_; }

  static bool can_leak(float beta) { return beta > 0.01f; }

  // Takes a step with no current but the bias. From now on, listing a neuron also resets it.
  void leak(float beta, bool resets_to_zero, float* floats, size_t size) {
    if (++steps_ % kMostSteps == 0 || factor_ < kLeast) fold(floats, size);
    factor_ *= beta, gain_ = 1 / factor_, keeps_ = !resets_to_zero;
    for (int channel = 0; channel < channels_; channel += kLanes) {
      Lanes& lanes = of(channel);
      lanes.rest = beta * lanes.rest + load(layer_.parameters + channel);
      lanes.reset = -gain_ * (resets_to_zero ? lanes.rest : splat(layer_.threshold / beta));
      set_bounds(channel);
    }
  }

 private:
  // These keep u within a float's range, and the rests from drowning the membranes in rounding.
  static constexpr float kLeast = 1e-9f;
  static constexpr int kMostSteps = 32;

  void set_bounds(int channel) {
    Lanes& lanes = of(channel);
    const Mask present = mask_of(first_flags(channels_ - channel));
    const Vec never = splat(__builtin_inff());
    lanes.floor = select(present, gain_ * (floor_ - lanes.rest), never);
    lanes.threshold = select(present, gain_ * (layer_.threshold - lanes.rest), never);
  }

  void fold(float* floats, size_t size) {
    for (int channel = 0; channel < channels_; channel += kLanes) {
      const Vec rest = std::exchange(of(channel).rest, Vec{});
      for (size_t i = channel, lanes = round_up(channels_, kLanes); i < size; i += lanes) {
        store(floats + i, factor_ * load(floats + i) + rest);
      }
    }
    factor_ = 1;
  }

  const MapNeurons layer_;
  const int channels_;
  const float floor_;
  float* const memory_;
  float factor_ = 1, gain_ = 1, keeps_ = 1;
  int steps_ = 0;
};

}  // namespace spikepod
