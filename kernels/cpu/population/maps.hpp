// A convolution's neurons. They live a strip at a time, in the scratch of the thread that takes the
// strip through its steps. Of a whole sample only the lists are kept.
#pragma once

#include <deque>

#include "../runtime/shared_leak.hpp"
#include "../runtime/tensor.hpp"
#include "leaky_maps.hpp"
#include "map_emitter.hpp"
#include "neuron_choice.hpp"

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
        kernel_(kernel_for(population_, true)) {
    const Split split(conv_.channels);
    tensors_.emplace_back(population_.bias.value_or(ParamSettings{"", false}), split, 1);
    for (const ParamSettings& param : population_.dynamics) tensors_.emplace_back(param, split, 1);
    if (LeakyMaps::suits(population_)) leaky_.emplace(population_);
  }

  MapEmitter out;

  void list_tensors(Tensors& tensors) {
    for (Tensor& tensor : tensors_) tensors.push_back(&tensor);
  }

  // If so, the backward pass needs a strip's states again: see `replay`.
  bool replays(const Pass& pass) const {
    return pass.training && (kernel_.kept || (tensors_.size() > 1 && tensors_[1].param.trained));
  }

  void reserve(Memory& memory, const Pass& pass, int copies) {
    out.reserve(memory, pass);
    memory.reserve(parameters_, parameters_size());
    memory.reserve(present_, strips_.size() / kSlab);
    if (pass.training) memory.reserve(dparameters_, copies * parameters_size());
    if (pass.training) memory.reserve(reaches_, pass.wave.longest);
    if (pass.carried.empty() ? pass.wave.longest < pass.batch.steps && !pass.training
                             : replays(pass)) {
      memory.reserve(kept_, pass.wave.samples * sample_size());
    }
  }
  void reserve(Memory& memory, const Pass& pass, StripScratch& scratch) const {
    out.reserve(memory, scratch);
    memory.reserve(scratch.tile, strips_.lead() + strips_.size());
    if (leaky_ && pass.training) {
      const double share =
          std::min<double>(settings_.expected.listed, settings_.tuning.dense_share);
      scratch.changes.reserve(memory, share * strips_.size() * pass.wave.longest,
                              pass.wave.longest);
    }
    memory.reserve(scratch.levels, Levels::size(strips_));
    memory.reserve(scratch.states, carry_size());
    memory.reserve(scratch.fired, strips_.size() / kSlab);
    memory.reserve(scratch.live, strips_.size() / kSlab);
    if (replays(pass)) memory.reserve(scratch.history, (pass.wave.longest + 1) * history_row());
  }

  void lay_out() {
    out.windows.lay_out(out.signal);
    present_.clear(strips_.size() / kSlab);
    for_each_neuron_of({0, 0, strips_.rows, 0}, [&](size_t cell, size_t) {
      present_[cell / kSlab] |= Bits{1} << cell % kSlab;
    });
  }

  void begin_forward(const Pass& pass) {
    for_each_parameter([&](Tensor& tensor, int channel, size_t at) {
      parameters_[at] = tensor.value(channel / kSlab)[channel % kSlab];
    });
    kernel_.derive(parameters_.data() + strips_.period, strips_.period, population_.threshold);
    const float* betas = parameters_.data() + strips_.period;
    shares_leak_ = leaky_ && std::equal(betas + 1, betas + conv_.channels, betas);
    if (!shares_leak_ || !pass.training) return;
    double reach = 0;
    for (int t = 0; t < pass.wave.longest; ++t) reaches_[t] = reach = 1 + beta() * reach;
  }

  // Where the connection finds a strip's currents, or their gradient.
  float* tile(StripScratch& scratch) const { return &scratch.tile[strips_.lead()]; }

  Levels begin_strip(const Pass& pass, Strip strip, StripScratch& scratch) {
    const bool carries = !pass.carried.empty();
    float* start = carries || pass.wave.first_step > 0 ? variables(pass, strip.sample) : nullptr;
    float* states = states_in(scratch);
    start_from(start, states, strip, scratch);
    if (start && replays(pass)) save(&kept_[strip.sample * sample_size()], states, strip);
    const auto levels_at = [&](float floor) {
      return Levels(neurons(), conv_.channels, floor, scratch.levels.data());
    };
    if (start) emit(pass, strip, -1, levels_at(population_.threshold), scratch);
    Levels levels = levels_at(std::min(pass.grad_threshold, 1.0f) * population_.threshold);
    leak(pass, strip, levels, scratch);
    return levels;
  }

  // Takes step t with what the connection has added to the tile, and readies that for the next.
  void advance(const Pass& pass, Strip strip, int t, Levels& levels, StripScratch& scratch) {
    emit(pass, strip, t, levels, scratch);
    if (population_.written) check_finite(pass, strip, t, scratch);
    if (!pass.membranes.empty()) {
      float* row = pass.membranes_at(index_, population_.size, strip.sample, t);
      const float* states = states_in(scratch);
      for_each_neuron_of(strip, [&](size_t cell, size_t neuron) { row[neuron] = states[cell]; });
    }
    if (t + 1 < pass.wave.steps(strip.sample)) leak(pass, strip, levels, scratch);
  }

  void end_strip(const Pass& pass, Strip strip, StripScratch& scratch) const {
    const Wave& wave = pass.wave;
    const int length = pass.batch.length(wave.first_sample + strip.sample);
    if (pass.carried.empty() && wave.first_step + wave.longest >= length) return;
    const float* states = states_in(scratch);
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
    float* before = &scratch.history[t * history_row()];
    kernel_.forward(neurons(), {tile(scratch), before, before + history_row(), size_of(strip)});
  }

  RatePull pull_on(const Pass& pass, int sample) const {
    const double neuron_steps = double(pass.wave.steps(sample)) * population_.size;
    return rate_pull(settings_.rate_penalty / pass.share.whole / neuron_steps,
                     out.listed[sample].counts.fired / neuron_steps, settings_.target_rate,
                     population_.threshold);
  }

  void begin_backward(int copy) const {
    std::fill_n(&dparameters_[copy * parameters_size()], parameters_size(), 0);
  }

  // Takes a strip back through its steps, and adds to one copy of the tensors' gradients. At each
  // it calls use(t, factor), when the tile times that factor is step t's ∂L/∂I.
  template <class Use>
  void go_back(const Pass& pass, Strip strip, RatePull pull, int copy, StripScratch& scratch,
               Use use) const {
    float* dparameters = &dparameters_[copy * parameters_size()];
    const int last = pass.wave.steps(strip.sample) - 1;
    clear_tile(scratch);
    if (only_leaks_back(pull)) {
      SharedLeak leak(beta(), tile(scratch), size_of(strip));
      for (int t = last; t >= 0; --t, leak.step()) {
        step_back_leaky(pass, strip, t, pull, leak.factor(), dparameters, scratch,
                        [](const MemberGradient&, Vec) {});
        use(t, leak.factor());
      }
      return;
    }
    scratch.states.clear(carry_size());
    scratch.fired.clear(strips_.size() / kSlab);
    std::fill_n(scratch.live.data(), strips_.size() / kSlab, pull.dcurrent != 0);
    for (int t = last; t >= 0; --t) {
      step_back(pass, strip, t, pull, dparameters, scratch);
      use(t, 1.0f);
    }
  }

  // Whether a step back does no more to an unlisted neuron's ∂L/∂I than multiply it by `beta`.
  bool only_leaks_back(RatePull pull) const { return shares_leak_ && pull.dcurrent == 0; }
  float beta() const { return parameters_[strips_.period]; }

  // If so, this may stand in for `go_back`. It leaves the strip's changes in the scratch.
  void list_changes(const Pass& pass, Strip strip, RatePull pull, int copy,
                    StripScratch& scratch) const {
    const int steps = pass.wave.steps(strip.sample);
    Changes& changes = scratch.changes;
    Memory memory(Memory::kAllocate);
    changes.reserve(memory, out.listed[strip.sample].size, steps);
    uint32_t* places = changes.places.data();
    float* values = changes.values.data();
    clear_tile(scratch);
    SharedLeak leak(beta(), tile(scratch), size_of(strip));
    changes.ends[steps] = 0;
    const Places in_strip(conv_.channels, conv_.x.outputs);
    for (int t = steps - 1; t >= 0; --t, leak.step()) {
      step_back_leaky(
          pass, strip, t, pull, leak.factor(), &dparameters_[copy * parameters_size()], scratch,
          [&places, &values, factor = leak.factor(), in_strip](const MemberGradient& member,
                                                               Vec change) {
            append_numbers(places, member.listed,
                           in_strip.place(member.window.y, member.window.x, member.window.channel) +
                               in_strip.place(member.y, member.x, 0));
            append(values, member.listed, factor * change);
          });
      changes.ends[t] = places - changes.places.data();
    }
  }

  // Adds the copies to the tensors' gradients, always in the same order.
  void end_backward(int copies) {
    for_each_parameter([&](Tensor& tensor, int channel, size_t at) {
      if (!tensor.param.trained || channel >= conv_.channels) return;
      for (int copy = 0; copy < copies; ++copy) {
        tensor.gradient(channel / kSlab, 0)[channel % kSlab] +=
            dparameters_[copy * parameters_size() + at];
      }
    });
  }

 private:
  // Step −1 lists the states as they are.
  void emit(const Pass& pass, Strip strip, int t, const Levels& levels, StripScratch& scratch) {
    out.emit(pass, strip, t, levels, states_in(scratch), scratch, [&](Shelf shelf) {
      if (leaky_ || t < 0) return;
      float* states = &scratch.states[shelf.first];
      kernel_.forward(neurons(),
                      {tile(scratch) + shelf.first, states, states, shelf.rows * strips_.pitch});
    });
  }

  // Only training rounds the membranes in the way of `Levels::leak`. An answer then never depends
  // on how a recording is cut up, and a state that is handed on says exactly who fired.
  void leak(const Pass& pass, Strip strip, Levels& levels, StripScratch& scratch) const {
    if (!leaky_) return;
    if (pass.training && pass.carried.empty() && shares_leak_ && Levels::can_leak(beta())) {
      return levels.leak(beta(), leaky_->resets_to_zero, tile(scratch), size_of(strip));
    }
    leaky_->leak(neurons(), tile(scratch), size_of(strip));
  }

  void step_back(const Pass& pass, Strip strip, int t, RatePull pull, float* dparameters,
                 StripScratch& scratch) const {
    const size_t feedback = kernel_.spike_feeds_back ? state_size() : 0;
    float* dv = scratch.states.data();
    bool* live = scratch.live.data();
    Bits* fired = scratch.fired.data();
    const auto add = [=](const MemberGradient& member) {
      Vec dspike = member.dspike + pull.dspike;
      if (feedback) dspike += load(dv + feedback + member.cell);
      store(dv + member.cell, load(dv + member.cell) + member.slope * dspike);
      live[member.cell / kSlab] = true;
      return Vec{};
    };
    out.hand_back(pass, strip, t, 1, add, [](const Window&, Vec) {});
    out.for_each_listed(strip, t - 1, [=](const Window&, Member member, Bits lanes) {
      fired[member.cell / kSlab] |= lanes << member.cell % kSlab;
    });
    kernel_.backward(
        neurons(), {scratch.states.data(), tile(scratch), scratch.fired.data(), scratch.live.data(),
                    replays(pass) ? &scratch.history[t * history_row()] : nullptr, dparameters,
                    present_.data(), pull.dcurrent, size_of(strip)});
  }

  // The tile is divided by `factor`. Calls changed(member, what it added to that).
  template <class Changed>
  void step_back_leaky(const Pass& pass, Strip strip, int t, RatePull pull, float factor,
                       float* dbias, StripScratch& scratch, Changed changed) const {
    const float inverse = 1 / factor, pulled = inverse * pull.dspike;
    const float reach = factor * reaches_[t];
    const Flags resets = leaky_->resets_to_zero ? kAllLanes : 0;
    float* dv = tile(scratch);
    const auto add = [=](const MemberGradient& member) {
      const Vec before = load(dv + member.cell);
      const Vec after =
          without(member.fired & resets, before) + member.slope * (member.dspike + pulled);
      store(dv + member.cell, after);
      changed(member, after - before);
      return after - before;
    };
    out.hand_back(pass, strip, t, inverse, add, [=](const Window& window, Vec change) {
      store(dbias + window.channel, load(dbias + window.channel) + reach * change);
    });
  }

  float* states_in(StripScratch& scratch) const {
    return leaky_ ? tile(scratch) : scratch.states.data();
  }
  void clear_tile(StripScratch& scratch) const {
    scratch.tile.clear(strips_.lead() + strips_.size());
  }
  size_t size_of(Strip strip) const { return strip.rows() * strips_.pitch; }
  size_t state_size() const { return kernel_.states * strips_.size(); }
  size_t carry_size() const { return state_size() + kernel_.spike_feeds_back * strips_.size(); }
  size_t sample_size() const { return size_t(kernel_.states) * population_.size; }
  size_t parameters_size() const { return (1 + kernel_.values) * strips_.period; }
  size_t history_row() const { return state_size() + kernel_.keeps_input * strips_.size(); }
  MapNeurons neurons() const {
    return {parameters_.data(), strips_.period, strips_.size(), population_.threshold};
  }

  // Looks only at some steps, as a look costs about as much as a step.
  void check_finite(const Pass& pass, Strip strip, int t, const StripScratch& scratch) const {
    if (t % 16 != 15 && t + 1 < pass.wave.steps(strip.sample)) return;
    for (size_t k = 0; k < size_t(kernel_.states); ++k) {
      for (size_t at = 0; at < size_of(strip); at += kSlab) {
        const Bits lost = not_finite(&scratch.states[k * strips_.size() + at]);
        if (lost & present_[at / kSlab]) blow_up(index_, pass.wave.first_step + t);
      }
    }
  }

  // Calls visit(tensor, channel, place) on each float of `parameters_` that a tensor gives.
  template <class Visit>
  void for_each_parameter(Visit visit) {
    for (size_t at = 0; at < tensors_.size() * strips_.period; ++at) {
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
    clear_tile(scratch);
    if (states != tile(scratch)) std::fill_n(states, state_size(), 0);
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
  const NeuronKernel kernel_;
  std::optional<LeakyMaps> leaky_;
  bool shares_leak_ = false;    // they are `lif`, with one β for all channels
  Buffer<Bits> present_;        // for each word of a strip, its lanes that hold neurons
  std::deque<Tensor> tensors_;  // the bias, then the neuron's parameters
  Buffer<float> parameters_, dparameters_;
  Buffer<float> reaches_;  // Σ βᵏ up to each step: a change adds to ∂L/∂I there and at all before
  Buffer<float> kept_;     // the states that the next wave, or a replay, starts from
};

}  // namespace spikepod
