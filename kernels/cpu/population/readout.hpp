// The last population. It is small and needs every gradient, so past its input it is dense.
#pragma once

#include <limits>
#include <optional>

#include "population.hpp"

namespace spikepod {

class Readout : public Population {
 public:
  explicit Readout(const Settings& settings)
      : Population(settings, settings.layers.size() - 1),
        units_(settings.readout),
        outputs_(settings.outputs()),
        padded_(ceil_div(split.neurons, kLanes) * kLanes) {
    const auto& dynamics = settings.layers.back().population.dynamics;
    if (!dynamics.empty()) own_beta_.emplace(dynamics.front(), split, 1);
  }

  void list_tensors(Tensors& tensors) override {
    Population::list_tensors(tensors);
    if (own_beta_) tensors.push_back(&*own_beta_);
  }

  void reserve(Memory& memory, const Pass& pass) override {
    reserve_wave_tiles(memory, pass.wave);
    memory.reserve(states_, size_t(pass.wave.samples) * kStates * padded_);
    memory.reserve_each(pass.scratch, settings_.tuning.threads, [&](Scratch& scratch) {
      const size_t rows = pass.training && varies_by_step() ? pass.wave.longest : 1;
      memory.reserve(scratch.product, rows * padded_);
      memory.reserve(scratch.carry, padded_);
    });
  }

  void begin_forward(const Pass& pass) override {
    if (pass.wave.first_step == 0) states_.clear(size_t(pass.wave.samples) * kStates * padded_);
  }

  // A sample's row of the output is whole after its last wave.
  void end_forward(const Pass& pass) override {
    const Wave& wave = pass.wave;
    pass.run(wave.samples, [&](int sample, Scratch& scratch) {
      float* carried = nullptr;
      if (!pass.carried.empty()) {
        carried =
            pass.carried[index_].variables + size_t(wave.first_sample + sample) * split.neurons;
        std::copy_n(carried, split.neurons, state(sample, kMembrane));
      }
      integrate(wave, sample);
      if (carried) std::copy_n(state(sample, kMembrane), split.neurons, carried);
      reduce(pass, sample, scratch.product.data());
    });
  }

  void begin_backward(const Pass& pass) override {
    pass.run(pass.wave.samples, [&](int sample, Scratch& scratch) {
      float *dtotals = scratch.carry.data(), *dterms = scratch.product.data();
      for (int t = 0; t < (each_step() ? pass.wave.steps(sample) : 1); ++t) {
        spread(each_step() ? dterms + size_t(t) * padded_ : dtotals,
               pass.doutput + place(pass, sample, t), divisor(pass, sample));
      }
      if (units_.reduce == Reduce::kSoftmaxSum)
        softmax_backward(dterms, pass.wave, sample, dtotals);
      integrate_backward(pass.wave, sample, dtotals, dterms);
    });
  }

 private:
  enum State { kMembrane, kTotal, kChosenStep, kStates };
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  bool each_step() const { return units_.reduce == Reduce::kNone; }
  // Whether the terms' gradients need a row for each step.
  bool varies_by_step() const { return each_step() || units_.reduce == Reduce::kSoftmaxSum; }

  Vec beta(int unit) const {
    return own_beta_ ? load(own_beta_->value(unit / kSlab) + unit % kSlab) : splat(units_.beta);
  }
  float* state(int sample, State which) const {
    return &states_[(size_t(sample) * kStates + which) * padded_];
  }
  float* cell(const Wave& wave, int sample, int t, int unit) const {
    return wave_tile(wave, unit / kSlab, sample) + size_t(t) * kSlab + unit % kSlab;
  }
  // Where a sample's output, or that of one of its steps, lies in the batch's.
  size_t place(const Pass& pass, int sample, int t) const {
    const size_t row = pass.wave.first_sample + sample;
    return (each_step() ? row * pass.batch.steps + pass.wave.first_step + t : row) * outputs_;
  }
  float divisor(const Pass& pass, int sample) const {
    return units_.divisor(pass.batch.length(pass.wave.first_sample + sample));
  }

  // These two go from a value for each unit to one for each output, and back.
  void gather(float* output, const float* values, float divisor) const {
    for (int k = 0; k < outputs_; ++k, values += units_.group) {
      output[k] = std::accumulate(values, values + units_.group, 0.0f) / divisor;
    }
  }
  void spread(float* dvalues, const float* doutput, float divisor) const {
    store(dvalues + padded_ - kLanes, Vec{});
    for (int k = 0; k < outputs_; ++k) {
      dvalues = std::fill_n(dvalues, units_.group, doutput[k] / divisor);
    }
  }

  // Replaces the currents by the membranes.
  void integrate(const Wave& wave, int sample) {
    const ReadoutUnits units = units_;
    for (int unit = 0; unit < padded_; unit += kLanes) {
      const Vec decay = beta(unit);
      Vec u = load(state(sample, kMembrane) + unit);
      float* at = cell(wave, sample, 0, unit);
      for (int t = wave.steps(sample); t > 0; --t, at += kSlab) {
        store(at, u = units.integrate(u, load(at), decay));
      }
      store(state(sample, kMembrane) + unit, u);
    }
  }

  void reduce(const Pass& pass, int sample, float* terms) {
    const Wave& wave = pass.wave;
    const ReadoutUnits units = units_;
    const int first = each_step() ? 0 : std::max(0, units.skip_steps - wave.first_step);
    float *totals = state(sample, kTotal), *chosen_steps = state(sample, kChosenStep);
    for (int t = first, steps = wave.steps(sample); t < steps; ++t) {
      if (units.reduce == Reduce::kSoftmaxSum) {
        softmax(terms, wave, sample, t);
      } else {
        for (int unit = 0; unit < padded_; unit += kLanes) {
          store(terms + unit, units.term(load(cell(wave, sample, t, unit))));
        }
      }
      if (each_step()) gather(pass.output + place(pass, sample, t), terms, units.group);
      for (int unit = 0; !each_step() && unit < padded_; unit += kLanes) {
        Vec total = load(totals + unit), chosen = load(chosen_steps + unit);
        units.fold(total, chosen, load(terms + unit), wave.first_step + t);
        store(totals + unit, total);
        store(chosen_steps + unit, chosen);
      }
    }
    if (!each_step()) gather(pass.output + place(pass, sample, 0), totals, divisor(pass, sample));
  }

  void softmax(float* out, const Wave& wave, int sample, int t) const {
    Vec highs = splat(-kInfinity), total = {};
    for (int unit = 0; unit < padded_; unit += kLanes) {
      const Mask present = mask_of(~Bits{0} >> (kSlab - std::min(kLanes, split.neurons - unit)));
      const Vec u = select(present, load(cell(wave, sample, t, unit)), splat(-kInfinity));
      highs = select(above(u, highs), u, highs);
      store(out + unit, u);
    }
    float high = highs[0];
    for (int lane = 1; lane < kLanes; ++lane) high = std::max(high, highs[lane]);
    for (int unit = 0; unit < padded_; unit += kLanes) {
      store(out + unit, exp_minus(high - load(out + unit)));
      total += load(out + unit);
    }
    const float scale = 1 / sum(total);
    for (int unit = 0; unit < padded_; unit += kLanes) store(out + unit, scale * load(out + unit));
  }

  // Fills a row of `du` for each step.
  void softmax_backward(float* du, const Wave& wave, int sample, const float* dtotals) const {
    du = std::fill_n(du, size_t(units_.skip_steps) * padded_, 0);
    for (int t = units_.skip_steps; t < wave.steps(sample); ++t, du += padded_) {
      softmax(du, wave, sample, t);
      Vec weighted = {};
      for (int unit = 0; unit < padded_; unit += kLanes) {
        weighted += load(du + unit) * load(dtotals + unit);
      }
      const float mean = sum(weighted);
      for (int unit = 0; unit < padded_; unit += kLanes) {
        store(du + unit, load(du + unit) * (load(dtotals + unit) - mean));
      }
    }
  }

  // Replaces the membranes by ∂L/∂I.
  void integrate_backward(const Wave& wave, int sample, const float* dtotals, const float* dterms) {
    const ReadoutUnits units = units_;
    const bool by_step = varies_by_step();
    for (int unit = 0; unit < padded_; unit += kLanes) {
      const Vec dtotal = load(dtotals + unit), chosen = load(state(sample, kChosenStep) + unit);
      float* membranes = cell(wave, sample, 0, unit);
      const Vec decay = beta(unit);
      Vec du = {};
      for (size_t t = wave.steps(sample); t-- > 0;) {
        const Vec dterm =
            by_step ? load(dterms + t * padded_ + unit) : units.fold_backward(dtotal, chosen, t);
        du = units.integrate_backward(du, load(membranes + t * kSlab), dterm, decay);
        store(membranes + t * kSlab, units.gain * du);
      }
    }
    for (int slab = 0; slab < split.slabs; ++slab) {
      std::fill_n(cell(wave, sample, wave.steps(sample), slab * kSlab), kSlab, 0);
    }
  }

  const ReadoutUnits& units_;
  const int outputs_, padded_;
  std::optional<Tensor> own_beta_;  // never trained
  Buffer<float> states_;
};

}  // namespace spikepod
