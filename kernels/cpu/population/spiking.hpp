// A hidden population.
//
// As a rule its slabs are independent: a task takes one slab through whole samples, and that slab's
// weights stay in the L2 cache. A recurrent matrix or a cap couples the slabs at every step. Then
// the connection still goes slab by slab, and a task takes all slabs of a block through time.
#pragma once

#include <deque>

#include "coupled.hpp"
#include "neuron_choice.hpp"
#include "population.hpp"
#include "sparse_loop.hpp"

namespace spikepod {

class Spiking : public Population {
 public:
  Spiking(const Settings& settings, int index)
      : Population(settings, index),
        out(settings, index),
        population_(settings.layers[index].population),
        kernel_(kernel_for(population_)),
        coupled_kernel_(population_) {
    if (const auto& loop = settings.layers[index].recurrence; loop && loop->op == "list") {
      list_.emplace(*loop, split.neurons, split.slabs);
    } else if (loop) {
      recurrent_.emplace(*loop, split, settings.tuning, index);
    }
    for (const ParamSettings& param : population_.dynamics) dynamics_.emplace_back(param, split, 1);
  }

  Emitter out;

  void list_tensors(Tensors& tensors) override {
    Population::list_tensors(tensors);
    if (recurrent_) tensors.push_back(&recurrent_->weight);
    if (list_) list_->list_tensors(tensors);
    if (delays()) tensors.push_back(&delays()->tensor);
    for (Tensor& tensor : dynamics_) tensors.push_back(&tensor);
  }

  void reserve(Memory& memory, const Pass& pass) override {
    const Wave& wave = pass.wave;
    const size_t slabs = split.slabs, together = full() ? slabs : 1;
    out.reserve(memory, pass);
    if (delays()) delays()->reserve(memory, pass, out.signal);
    if (list_) list_->reserve(memory, pass, settings_.tuning);
    memory.reserve(states_, wave.samples * slabs * state_size());
    if (coupled()) reserve_wave_tiles(memory, wave);
    memory.reserve(values_, slabs * kernel_.values * kSlab);
    memory.reserve(history_, slabs * wave.rows() * history_row(pass));
    if (learns(pass)) memory.reserve(ddynamics_, wave.blocks * slabs * dynamics_.size() * kSlab);
    memory.reserve_each(pass.scratch, settings_.tuning.threads, [&](Scratch& scratch) {
      memory.reserve(scratch.list, split.neurons + 3);
      if (delays()) memory.reserve(scratch.ring, ArrivalRing::room(split.neurons, *delays()));
      if (!coupled()) memory.reserve(scratch.tile, size_t(wave.longest) * kSlab);
      if (!pass.training) return;
      if (!full()) memory.reserve(scratch.tile, wave.largest_block * kSlab);
      if (feeds_back()) memory.reserve(scratch.slopes, together * wave.largest_block * kSlab);
      memory.reserve(scratch.carry, together * carry_size());
      memory.reserve(scratch.product, wave.largest_block);
      if (full() && !list_)
        memory.reserve(scratch.product, Recurrent::room_for_dots(split.neurons));
    });
  }

  void begin_forward(const Pass& pass) override {
    const Wave& wave = pass.wave;
    neurons_.resize(split.slabs);
    for (int slab = 0; slab < split.slabs; ++slab) {
      SlabOfNeurons& neurons = neurons_[slab];
      float* values = values_.data() + slab * kernel_.values * kSlab;
      for (size_t k = 0; k < dynamics_.size(); ++k) {
        std::copy_n(dynamics_[k].value(slab), kSlab, values + k * kSlab);
      }
      kernel_.derive(values, kSlab, population_.threshold);
      neurons.values = values;
      neurons.self = recurrent_ && !full() ? recurrent_->weight.value(slab) : nullptr;
      neurons.threshold = population_.threshold;
      neurons.present = ~Bits{0} >> (kSlab - split.width(slab));
    }
    out.begin_wave(pass);
    if (delays()) delays()->begin_forward();
    if (list_) list_->begin_forward(pass);
    if (wave.first_step > 0) return;
    states_.clear(size_t(wave.samples) * split.slabs * state_size());
    for_each_carried(pass, [](float& own, float carried) { own = carried; });
  }

  float* currents(const Pass& pass, int slab, int sample, Scratch& scratch) override {
    return coupled() ? wave_tile(pass.wave, slab, sample) : scratch.tile.data();
  }

  void advance(const Pass& pass, int slab, int block, int sample, Scratch& scratch) override {
    if (coupled()) return;
    begin_sample(pass, slab, sample);
    float* before = history(pass, slab, sample);
    kernel_.sweep(
        neurons_[slab],
        {state(slab, sample), scratch.tile.data(), before ? before + history_row(pass) : nullptr,
         history_slots(pass), out.bits(Emitter::kFired, slab, sample),
         out.bits(Emitter::kListed, slab, sample), pass.grad_threshold * population_.threshold,
         pass.wave.steps(sample)});
    if (population_.written) check_finite(pass, scratch.tile.data(), slab, sample);
    if (pass.training) out.collect(scratch.tile.data(), slab, block, sample, scratch);
    if (!pass.membranes.empty()) copy_membranes(pass, scratch.tile.data(), slab, sample);
  }

  void end_forward(const Pass& pass) override {
    if (coupled()) {
      pass.run(pass.wave.blocks,
               [&](int block, Scratch& scratch) { forward_block(pass, block, scratch); });
    }
    out.end_wave(pass);
    for_each_carried(pass, [](float own, float& carried) { carried = own; });
  }

  void begin_backward(const Pass& pass) override {
    const Wave& wave = pass.wave;
    if (learns(pass))
      ddynamics_.clear(size_t(wave.blocks) * split.slabs * dynamics_.size() * kSlab);
    if (!full()) return;
    if (list_) {
      return list_->backward(pass, [&](int block, float* dweights, Scratch& scratch) {
        backward_block(pass, block, scratch, dweights);
      });
    }
    if (delays()) delays()->begin_backward(pass, out.signal);
    pass.run(wave.blocks,
             [&](int block, Scratch& scratch) { backward_block(pass, block, scratch); });
  }

  const float* dcurrents(const Pass& pass, int slab, int block, int copy,
                         Scratch& scratch) override {
    const Wave& wave = pass.wave;
    const float* tile = full() ? Population::dcurrents(pass, slab, block, copy, scratch)
                               : backward_slab(pass, slab, block, copy, scratch);
    if (recurrent_) recurrent_->add_gradient(tile, pass, out.signal, slab, block, copy, scratch);
    for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
      if (!recurrent_ || delays() || pass.carried.empty()) break;
      const int count = out.words(Emitter::kSent, sample).list(-1, scratch.list.data());
      recurrent_->add_carried_gradient(tile + wave.row(block, sample) * kSlab, slab, copy,
                                       scratch.list.data(), count);
    }
    for (size_t k = 0; learns(pass) && k < dynamics_.size(); ++k) {
      const float* own = ddynamics(slab, block) + k * kSlab;
      for (int i = 0; i < split.width(slab); ++i) dynamics_[k].gradient(slab, copy)[i] += own[i];
    }
    return tile;
  }

  void finish_backward() override {
    if (delays()) delays()->end_backward();
  }

 private:
  SenderDelays* delays() {
    return recurrent_ && recurrent_->delays ? &*recurrent_->delays : nullptr;
  }
  bool full() const { return list_ || (recurrent_ && recurrent_->dense); }
  bool coupled() const { return full() || out.capped(); }
  bool feeds_back() const { return recurrent_ || list_ || kernel_.spike_feeds_back; }
  bool learns(const Pass& pass) const {
    return pass.training && !dynamics_.empty() && dynamics_.front().param.trained;
  }

  size_t state_size() const { return kernel_.states * kSlab; }
  size_t carry_size() const { return state_size() + kSlab; }
  float* state(int slab, int sample) const {
    return &states_[(size_t(sample) * split.slabs + slab) * state_size()];
  }
  float* ddynamics(int slab, int block) const {
    return &ddynamics_[(size_t(block) * split.slabs + slab) * dynamics_.size() * kSlab];
  }
  // A narrow recurrent layer's history has no padding, so that more of it stays in the cache.
  int history_lanes() const { return full() ? ceil_div(split.width(0), kLanes) * kLanes : kSlab; }
  int history_slots(const Pass& pass) const {
    return learns(pass) ? kernel_.kept_to_learn : pass.training ? kernel_.kept : 0;
  }
  size_t history_row(const Pass& pass) const { return history_slots(pass) * history_lanes(); }
  // What is kept of the start, and of each step.
  float* history(const Pass& pass, int slab, int sample) const {
    if (!history_slots(pass)) return nullptr;
    return &history_[(slab * pass.wave.rows() + pass.wave.row(sample)) * history_row(pass)];
  }

  // After a sample's steps, whose potentials are in the tile.
  void check_finite(const Pass& pass, const float* tile, int slab, int sample) const {
    Bits lost = 0;
    for (int k = 0; k < kernel_.states; ++k) lost |= not_finite(state(slab, sample) + k * kSlab);
    if (!(lost &= neurons_[slab].present)) return;
    int t = 0;
    while (t + 1 < pass.wave.steps(sample) && !(not_finite(tile + t * kSlab) & lost)) ++t;
    blow_up(index_, pass.wave.first_step + t);
  }

  // Calls visit(own, carried) on each state variable of the wave.
  template <class Visit>
  void for_each_carried(const Pass& pass, Visit visit) {
    if (pass.carried.empty()) return;
    float* carried = pass.carried[index_].variables +
                     size_t(pass.wave.first_sample) * kernel_.states * split.neurons;
    for (int sample = 0; sample < pass.wave.samples; ++sample) {
      for (int k = 0; k < kernel_.states; ++k) {
        for (int i = 0; i < split.neurons; ++i) {
          visit(state(i / kSlab, sample)[k * kSlab + i % kSlab], *carried++);
        }
      }
    }
  }

  void begin_sample(const Pass& pass, int slab, int sample) {
    const float* before = state(slab, sample);
    Bits fired = 0;
    for (int i = 0; i < kSlab; i += kLanes) {
      fired |= bits_of(above(load(before + i), splat(population_.threshold))) << i;
    }
    out.begin_sample(slab, sample, fired);
    for (int slot = 0; slot < history_slots(pass); ++slot) {
      const int k = kernel_.kept_variable(slot);
      float* kept = history(pass, slab, sample) + slot * history_lanes();
      if (k < kernel_.states) std::copy_n(before + k * kSlab, history_lanes(), kept);
    }
  }

  void copy_membranes(const Pass& pass, const float* tile, int slab, int sample) const {
    for (int t = 0; t < pass.wave.steps(sample); ++t, tile += kSlab) {
      float* row = pass.membranes_at(index_, split.neurons, sample, t);
      std::copy_n(tile, split.width(slab), row + slab * kSlab);
    }
  }

  CoupledSample coupled_sample(const Pass& pass, int sample, Scratch& scratch) {
    const Wave& wave = pass.wave;
    // With only a cap, the backward pass is a slab's sweep, which reads every lane's history.
    const bool every_lane = history_slots(pass) && !full();
    const CoupledNeurons neurons = {neurons_.data(),
                                    split.slabs,
                                    every_lane ? kSlab : split.width(split.slabs - 1),
                                    {wave_tile(wave, 0, sample), wave.rows() * kSlab},
                                    {out.bits(Emitter::kFired, 0, sample), wave.rows()},
                                    {out.bits(Emitter::kListed, 0, sample), wave.rows()},
                                    {history(pass, 0, sample), wave.rows() * history_row(pass)},
                                    history_slots(pass),
                                    history_lanes()};
    return {neurons,
            kernel_,
            recurrent_ ? &*recurrent_ : nullptr,
            out,
            sample,
            wave.steps(sample),
            scratch.list.data()};
  }

  void forward_block(const Pass& pass, int block, Scratch& scratch) {
    const Wave& wave = pass.wave;
    for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
      for (int slab = 0; slab < split.slabs; ++slab) begin_sample(pass, slab, sample);
      CoupledSample own = coupled_sample(pass, sample, scratch);
      std::optional<ArrivalRing> ring;
      if (delays()) {
        delays()->line.begin(pass, sample);
        own.ring = &ring.emplace(scratch.ring.data(), split.neurons, *delays(), sample);
      }
      const BySlab states = {state(0, sample), state_size()};
      const float floor = pass.grad_threshold * population_.threshold;
      list_ ? sparse_forward(own, *list_, states, floor, scratch.row.clear(list_->row_size()))
            : coupled_kernel_.forward(own, states, floor);
      for (int slab = 0; population_.written && slab < split.slabs; ++slab) {
        check_finite(pass, wave_tile(wave, slab, sample), slab, sample);
      }
      for (int slab = 0; !pass.membranes.empty() && slab < split.slabs; ++slab) {
        copy_membranes(pass, wave_tile(wave, slab, sample), slab, sample);
      }
      if (!delays()) continue;
      delays()->line.end(pass, sample, 1, [&](int t, auto visit) {
        const int count = out.words(Emitter::kSent, sample).list(t - 1, own.list);
        for (int k = 0; k < count; ++k) visit(own.list[k], 1);
      });
    }
    for (int slab = 0; pass.training && slab < split.slabs; ++slab) {
      for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
        out.collect(wave_tile(wave, slab, sample), slab, block, sample, scratch);
      }
    }
  }

  RatePull pull_on(const Pass& pass, int sample) const {
    const float weight =
        settings_.rate_penalty / pass.share.whole / pass.wave.steps(sample) / split.neurons;
    return rate_pull(weight, out.firing_rate(sample), settings_.target_rate, population_.threshold);
  }

  // Puts what the next layer found for the listed entries in their cells of a tile, and their
  // slopes likewise.
  void scatter(const Pass& pass, float* tile, float* slopes, int slab, int block,
               Scratch& scratch) {
    const Wave& wave = pass.wave;
    float* pulls = scratch.product.data();
    for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
      std::fill_n(pulls + wave.row(block, sample), wave.steps(sample),
                  pull_on(pass, sample).dspike);
    }
    const Columns& columns = out.signal.at(block, slab);
    float* dspike = columns.total_dspike(out.signal.shares);
    const float scale = out.signal.scale, *slope = columns.data();
    const uint32_t* cells = columns.cells();
    for (size_t k = 0, count = columns.size(); k < count; ++k) {
      tile[cells[k]] = slope[k] * (scale * dspike[k] + pulls[cells[k] / kSlab]);
      if (slopes) slopes[cells[k]] = slope[k];
    }
  }

  const float* backward_slab(const Pass& pass, int slab, int block, int copy, Scratch& scratch) {
    const Wave& wave = pass.wave;
    float *tile = scratch.tile.data(), *slopes = feeds_back() ? scratch.slopes.data() : nullptr;
    float unused[kSlab] = {};
    for (Emitter::Set set : {Emitter::kFired, Emitter::kListed}) {  // the sweeps read them backward
      const Bits* words = out.bits(set, slab, wave.begin(block));
      for (size_t row = 0; row < wave.rows(block); row += 8) __builtin_prefetch(words + row);
    }
    scatter(pass, tile, slopes, slab, block, scratch);
    for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
      const size_t first = wave.row(block, sample) * kSlab;
      BackwardSweep sweep = {scratch.carry.clear(carry_size()), tile + first};
      sweep.slopes = slopes ? slopes + first : nullptr;
      sweep.wake = pull_on(pass, sample).dcurrent;
      sweep.steps = wave.steps(sample);
      sweep.history = history(pass, slab, sample);
      sweep.fired = out.bits(Emitter::kFired, slab, sample) - 1;
      sweep.listed = out.bits(Emitter::kListed, slab, sample);
      sweep.dbias = bias.param.trained ? bias.gradient(slab, copy) : unused;
      sweep.dparameters = learns(pass) ? ddynamics(slab, block) : nullptr;
      kernel_.sweep_back(neurons_[slab], sweep);
      std::fill_n(sweep.tile + size_t(sweep.steps) * kSlab, kSlab, 0);
    }
    return tile;
  }

  // `dweights` is for a list of synapses.
  void backward_block(const Pass& pass, int block, Scratch& scratch, float* dweights = nullptr) {
    const Wave& wave = pass.wave;
    const size_t cells = wave.rows(block) * kSlab;
    float* slopes = scratch.slopes.data();
    for (int slab = 0; slab < split.slabs; ++slab) {
      float* tile = wave_tile(wave, slab, wave.begin(block));
      scatter(pass, tile, slopes + slab * cells, slab, block, scratch);
    }
    for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
      const CoupledSample own = coupled_sample(pass, sample, scratch);
      for (int slab = 0; slab < split.slabs; ++slab) {
        std::fill_n(own.tile[slab] + size_t(own.steps) * kSlab, kSlab, 0);
      }
      CoupledBackward backward = {{slopes + wave.row(block, sample) * kSlab, cells},
                                  {scratch.carry.clear(split.slabs * carry_size()), carry_size()}};
      if (learns(pass)) backward.dparameters = {ddynamics(0, block), dynamics_.size() * kSlab};
      backward.wake = pull_on(pass, sample).dcurrent;
      list_ ? sparse_backward(own, *list_, backward, scratch.row.clear(list_->row_size()), dweights)
            : coupled_kernel_.backward(own, backward, scratch.product.data());
    }
  }

  const PopulationSettings& population_;
  const NeuronKernel kernel_;
  const CoupledKernel coupled_kernel_;
  std::optional<Recurrent> recurrent_;
  std::optional<SynapseList> list_;  // in its place, with one stripe
  std::deque<Tensor> dynamics_;
  std::vector<SlabOfNeurons> neurons_;
  HugeBuffer<float> history_;
  Buffer<float> values_, states_, ddynamics_;
};

}  // namespace spikepod
