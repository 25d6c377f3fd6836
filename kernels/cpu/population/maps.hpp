// A convolution's neurons. They live a strip at a time, in the scratch of the thread that takes the
// strip through its steps. Of a whole sample only the lists are kept.
#pragma once

#include <deque>

#include "../runtime/tensor.hpp"
#include "map_emitter.hpp"
#include "map_sweeps.hpp"

namespace spikepod {

class Maps {
 public:
  Maps(const Settings& settings, int index, const Strips& strips)
      : out(settings, index, strips),
        settings_(settings),
        population_(settings.layers[index].population),
        conv_(*settings.layers[index].conv),
        strips_(strips),
        index_(index),
        kernel_(population_) {
    const Split split(conv_.channels);
    tensors_.emplace_back(population_.bias.value_or(ParamSettings{"", false}), split, 1);
    for (const ParamSettings& param : population_.dynamics) tensors_.emplace_back(param, split, 1);
  }

  MapEmitter out;

  void list_tensors(Tensors& tensors) {
    for (Tensor& tensor : tensors_) tensors.push_back(&tensor);
  }

  // If so, the backward pass needs a strip's states again: see `replay`.
  bool learns(const Pass& pass) const { return pass.training && tensors_.back().param.trained; }

  void reserve(Memory& memory, const Pass& pass, int copies) {
    out.reserve(memory, pass);
    memory.reserve(parameters_, parameters_size());
    if (pass.training) memory.reserve_zeros(dparameters_, copies * parameters_size());
    if (pass.carried.empty() ? pass.wave.longest < pass.batch.steps && !pass.training
                             : learns(pass)) {
      memory.reserve(kept_, pass.wave.samples * sample_size());
    }
  }
  void reserve(Memory& memory, const Pass& pass, StripScratch& scratch) const {
    out.reserve(memory, scratch);
    memory.reserve(scratch.tile, strips_.lead() + strips_.size());
    memory.reserve(scratch.states, carry_size());
    memory.reserve(scratch.bits, strips_.size() / kSlab);
    memory.reserve(scratch.live, strips_.size() / kSlab);
    if (learns(pass)) memory.reserve(scratch.history, (pass.wave.longest + 1) * state_size());
  }

  void begin_forward() {
    for_each_parameter([&](Tensor& tensor, int channel, size_t at) {
      parameters_[at] = tensor.value(channel / kSlab)[channel % kSlab];
    });
  }

  // Where the connection finds a strip's currents, or their gradient.
  float* tile(StripScratch& scratch) const { return &scratch.tile[strips_.lead()]; }

  void begin_strip(const Pass& pass, Strip strip, StripScratch& scratch) {
    const bool carries = !pass.carried.empty();
    float* start = carries || pass.wave.first_step > 0 ? variables(pass, strip.sample) : nullptr;
    float* states = scratch.states.data();
    start_from(start, states, strip, scratch);
    if (!start) return;
    if (learns(pass)) save(&kept_[strip.sample * sample_size()], states, strip);
    const Vec threshold = splat(population_.threshold);
    out.for_each_shelf(strip, [&](int shelf, size_t first, size_t size) {
      Bits* fired = scratch.bits.clear(size / kSlab);
      for (size_t i = 0; i < size; i += kLanes) {
        fired[i / kSlab] |= bits_of(above(load(states + first + i), threshold)) << i % kSlab;
      }
      out.emit(pass, strip.sample, -1, shelf, states + first, size, scratch);
    });
  }

  // Takes step t with the tile's currents, and clears them.
  void advance(const Pass& pass, Strip strip, int t, StripScratch& scratch) {
    const float floor = std::min(pass.grad_threshold, 1.0f) * population_.threshold;
    out.for_each_shelf(strip, [&](int shelf, size_t first, size_t size) {
      float* states = &scratch.states[first];
      kernel_.forward(neurons(),
                      {tile(scratch) + first, states, states, scratch.bits.data(), floor, size});
      out.emit(pass, strip.sample, t, shelf, states, size, scratch);
    });
    if (pass.membranes.empty()) return;
    float* row = pass.membranes_at(index_, population_.size, strip.sample, t);
    for_each_neuron_of(strip,
                       [&](size_t cell, size_t neuron) { row[neuron] = scratch.states[cell]; });
  }

  void end_strip(const Pass& pass, Strip strip, StripScratch& scratch) const {
    const Wave& wave = pass.wave;
    const int length = pass.batch.length(wave.first_sample + strip.sample);
    if (pass.carried.empty() && wave.first_step + wave.longest >= length) return;
    const float* states = scratch.states.data();
    save(variables(pass, strip.sample), states, strip);
    if (pass.carried.empty()) return;
    float* sent =
        pass.carried[index_].sent + size_t(wave.first_sample + strip.sample) * population_.size;
    for_each_neuron_of(strip, [&](size_t cell, size_t neuron) {
      sent[neuron] = states[cell] > population_.threshold;
    });
  }

  // These two go through a strip's steps once more, and keep every state.
  void begin_replay(const Pass& pass, Strip strip, StripScratch& scratch) const {
    const float* start = pass.carried.empty() ? nullptr : &kept_[strip.sample * sample_size()];
    start_from(start, scratch.history.data(), strip, scratch);
  }
  void replay(Strip strip, int t, StripScratch& scratch) const {
    float* before = &scratch.history[t * state_size()];
    kernel_.forward(neurons(), {tile(scratch), before, before + state_size(), scratch.bits.data(),
                                0, size_of(strip)});
  }

  RatePull pull_on(const Pass& pass, int sample) const {
    const double neuron_steps = double(pass.wave.steps(sample)) * population_.size;
    return rate_pull(settings_.rate_penalty / pass.batch.samples / neuron_steps,
                     out.listed[sample].counts.fired / neuron_steps, settings_.target_rate,
                     population_.threshold);
  }

  void begin_strip_back(RatePull pull, StripScratch& scratch) const {
    scratch.tile.clear(strips_.lead() + strips_.size());
    scratch.states.clear(carry_size());
    scratch.bits.clear(strips_.size() / kSlab);
    std::fill_n(scratch.live.data(), strips_.size() / kSlab, pull.dcurrent != 0);
  }

  // Fills the tile with step t's ∂L/∂I, and adds to one copy of the tensors' gradients.
  void step_back(const Pass& pass, Strip strip, int t, RatePull pull, int copy,
                 StripScratch& scratch) const {
    const ListedNeurons& listed = out.listed[strip.sample];
    const uint32_t *cells = listed.cells.data(), *entries = listed.entries.data();
    const float *slopes = listed.slopes.data(), scale = out.scale(pass);
    const float* gradients = out.signal.samples[strip.sample].gradients.data();
    const size_t feedback = kernel_.spike_feeds_back ? state_size() : 0;
    out.for_each_shelf(strip, [&](int shelf, size_t first, size_t) {
      float* dv = &scratch.states[first];
      bool* live = &scratch.live[first / kSlab];
      Bits* fired = &scratch.bits[first / kSlab];
      const Run now = listed.runs[t][shelf], before = listed.runs[t - 1][shelf];
      // Time runs backwards through the lists, which the processor does not foresee.
      for (const void* list : std::initializer_list<const void*>{
               cells + before.begin, entries + before.begin, slopes + before.begin}) {
        __builtin_prefetch(list);
      }
      for (uint32_t k = now.begin; k < now.end; ++k) {
        const uint32_t cell = cells[k];
        float dspike = scale * gradients[entries[k]] + pull.dspike;
        if (feedback) dspike += dv[feedback + cell];
        dv[cell] += slopes[k] * dspike;
        live[cell / kSlab] = true;
      }
      for (uint32_t k = before.begin; k < before.spikes_end; ++k) {
        fired[cells[k] / kSlab] |= Bits{1} << cells[k] % kSlab;
      }
    });
    kernel_.backward(
        neurons(),
        {scratch.states.data(), tile(scratch), scratch.bits.data(), scratch.live.data(),
         learns(pass) ? &scratch.history[t * state_size()] : nullptr,
         &dparameters_[copy * parameters_size()], out.present(), pull.dcurrent, size_of(strip)});
  }

  // Moves the copies into the tensors' gradients, always in the same order.
  void end_backward(int copies) {
    for_each_parameter([&](Tensor& tensor, int channel, size_t at) {
      if (!tensor.param.trained || channel >= conv_.channels) return;
      for (int copy = 0; copy < copies; ++copy) {
        tensor.gradient(channel / kSlab, 0)[channel % kSlab] +=
            dparameters_[copy * parameters_size() + at];
      }
    });
    dparameters_.clear(copies * parameters_size());
  }

 private:
  size_t size_of(Strip strip) const { return strip.rows() * strips_.pitch; }
  size_t state_size() const { return kernel_.states * strips_.size(); }
  size_t carry_size() const { return state_size() + kernel_.spike_feeds_back * strips_.size(); }
  size_t sample_size() const { return size_t(kernel_.states) * population_.size; }
  size_t parameters_size() const { return tensors_.size() * strips_.period; }
  MapNeurons neurons() const {
    return {parameters_.data(), strips_.period, strips_.size(), population_.threshold};
  }

  // Calls visit(tensor, channel, place) on each float of `parameters_`.
  template <class Visit>
  void for_each_parameter(Visit visit) {
    for (size_t at = 0; at < parameters_size(); ++at) {
      visit(tensors_[at / strips_.period], at % strips_.lanes, at);
    }
  }

  // Where a sample's state lies between waves, as [variable][channel][y][x].
  float* variables(const Pass& pass, int sample) const {
    if (pass.carried.empty()) return &kept_[sample * sample_size()];
    return pass.carried[index_].variables + (pass.wave.first_sample + sample) * sample_size();
  }

  // Calls visit(cell, neuron).
  template <class Visit>
  void for_each_neuron_of(Strip strip, Visit visit) const {
    const size_t height = conv_.y.outputs, width = conv_.x.outputs;
    for (int y = strip.first; y < strip.end; ++y) {
      for (int channel = 0; channel < conv_.channels; ++channel) {
        const size_t cell = (y - strip.first) * strips_.pitch + channel;
        const size_t neuron = (channel * height + y) * width;
        for (size_t x = 0; x < width; ++x) visit(cell + x * strips_.lanes, neuron + x);
      }
    }
  }

  // From rest, if there are no `variables`.
  void start_from(const float* variables, float* states, Strip strip, StripScratch& scratch) const {
    scratch.tile.clear(strips_.lead() + strips_.size());
    std::fill_n(states, state_size(), 0);
    for (size_t k = 0; variables && k < size_t(kernel_.states); ++k) {
      for_each_neuron_of(strip, [&](size_t cell, size_t neuron) {
        states[k * strips_.size() + cell] = variables[k * population_.size + neuron];
      });
    }
  }
  void save(float* variables, const float* states, Strip strip) const {
    for (size_t k = 0; k < size_t(kernel_.states); ++k) {
      for_each_neuron_of(strip, [&](size_t cell, size_t neuron) {
        variables[k * population_.size + neuron] = states[k * strips_.size() + cell];
      });
    }
  }

  const Settings& settings_;
  const PopulationSettings& population_;
  const ConvSettings& conv_;
  const Strips& strips_;
  const int index_;
  const MapKernel kernel_;
  std::deque<Tensor> tensors_;  // the bias, then the neuron's parameters
  Buffer<float> parameters_, dparameters_;
  Buffer<float> kept_;  // the states that the next wave, or a replay, starts from
};

}  // namespace spikepod
