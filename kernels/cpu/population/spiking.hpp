// A hidden population.
//
// As a rule its slabs are independent: a task takes one slab through whole samples, and that slab's
// weights stay in the L2 cache. A recurrent matrix or a cap couples the slabs at every step. Then
// the connection still goes slab by slab, and a task takes all slabs of a sample through time.
#pragma once

#include <deque>

#include "coupled.hpp"
#include "leaky_sweep.hpp"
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
    if (LeakySweep::suits(population_)) leaky_.emplace(population_);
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
    const size_t slabs = split.slabs;
    out.reserve(memory, pass);
    if (recurrent_) recurrent_->reserve(memory);
    if (delays()) delays()->reserve(memory, pass, out.signal);
    if (list_) list_->reserve(memory, pass, settings_.tuning);
    memory.reserve(states_, wave.samples * slabs * state_size());
    if (coupled()) reserve_wave_tiles(memory, wave);
    memory.reserve(values_, slabs * kernel_.values * kSlab);
    memory.reserve(history_, slabs * wave.rows() * history_row(pass));
    if (learns(pass)) memory.reserve(ddynamics_, ddynamics_size(wave));
    memory.reserve_each(pass.scratch, settings_.tuning.threads, [&](Scratch& scratch) {
      memory.reserve(scratch.list, out.room());
      if (list_) memory.reserve(scratch.cursors, split.neurons);
      if (delays()) memory.reserve(scratch.ring, ArrivalRing::room(split.neurons, *delays()));
      if (!coupled()) memory.reserve(scratch.tile, size_t(wave.longest) * kSlab);
      if (!pass.training) return;
      memory.reserve(scratch.carry, (full() ? slabs : 1) * carry_size());
      if (full()) {
        memory.reserve(scratch.product, out.room());
        memory.reserve(scratch.ends, slabs);
        memory.reserve(scratch.dspikes, out.signal.expected_listed * wave.longest * split.neurons);
      } else {
        memory.reserve(scratch.tile, (rounds() ? wave.longest + 1 : wave.largest_block) * kSlab);
        if (feeds_back()) memory.reserve(scratch.slopes, size_t(wave.longest) * kSlab);
      }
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
      // Slabs that are alike share their values, of which a wide layer's would crowd the cache.
      const bool alike = std::equal(values, values + kernel_.values * kSlab, values_.data());
      neurons.values = alike ? values_.data() : values;
      neurons.self = recurrent_ && !full() ? recurrent_->weight.value(slab) : nullptr;
      neurons.threshold = population_.threshold;
      neurons.present = ~Bits{0} >> (kSlab - split.width(slab));
    }
    out.begin_wave(pass);
    if (recurrent_) recurrent_->begin_forward(pass);
    if (delays()) delays()->begin_forward();
    if (list_) list_->begin_forward(pass);
    if (wave.first_step > 0) return;
    states_.clear(size_t(wave.samples) * split.slabs * state_size());
    for_each_carried(pass, [](float& own, float carried) { own = carried; });
  }

  float* currents(const Pass& pass, int slab, int sample, Scratch& scratch) override {
    if (coupled()) return wave_tile(pass.wave, slab, sample);
    if (pass.training) prefetch_entries(slab, sample, 1);
    return scratch.tile.data();
  }

  bool sums_currents(const Pass& pass, int slab) const override {
    return leaky_ && !coupled() && !recurrent_ && !history_slots(pass) &&
           split.width(slab) > 3 * kSlab / 4;
  }

  void advance(const Pass& pass, int slab, int sample, const Arriving* arriving,
               Scratch& scratch) override {
    if (coupled()) return;
    scratch.work.read += size_t(pass.wave.steps(sample)) * kSlab * sizeof(float);
    begin_sample(pass, slab, sample);
    float* before = history(pass, slab, sample);
    const ForwardSweep sweep = {state(slab, sample),
                                scratch.tile.data(),
                                before ? before + history_row(pass) : nullptr,
                                history_slots(pass),
                                out.bits(Emitter::kFired, slab, sample),
                                out.bits(Emitter::kListed, slab, sample),
                                pass.grad_threshold * population_.threshold,
                                pass.wave.steps(sample)};
    arriving ? (*leaky_)(neurons_[slab], sweep, bias.value(slab), *arriving)
             : kernel_.sweep(neurons_[slab], sweep);
    for (int t = 0; out.fixed() && t < pass.wave.steps(sample); ++t) {
      out.fill_slots(sample, t, slab, slab + 1);
    }
    end_sample(pass, scratch.tile.data(), slab, sample);
  }

  void end_forward(const Pass& pass) override {
    if (coupled()) {
      pass.run(pass.wave.samples,
               [&](int sample, Scratch& scratch) { forward_sample(pass, sample, scratch); });
    }
    out.end_wave(pass);
    for_each_carried(pass, [](float own, float& carried) { carried = own; });
  }

  void begin_backward(const Pass& pass) override {
    const Wave& wave = pass.wave;
    if (learns(pass)) ddynamics_.clear(ddynamics_size(wave));
    if (!full()) return;
    if (out.signal.shares > 1) {
      pass.run(wave.blocks * split.slabs, [&](int task, Scratch& scratch) {
        sum_shares(task % split.slabs, task / split.slabs, scratch);
      });
    }
    if (list_) {
      return list_->backward(pass, [&](int block, float* dweights, Scratch& scratch) {
        for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
          backward_sample(pass, sample, scratch, dweights);
        }
      });
    }
    if (delays()) delays()->begin_backward(pass, out.signal);
    pass.run(wave.samples,
             [&](int sample, Scratch& scratch) { backward_sample(pass, sample, scratch); });
  }

  const float* dcurrents(const Pass& pass, Tile at, Scratch& scratch) override {
    const Wave& wave = pass.wave;
    const int slab = at.slab, block = at.block, copy = at.copy;
    const float* tile =
        full() ? Population::dcurrents(pass, at, scratch) : backward_slab(pass, at, scratch);
    if (recurrent_) recurrent_->add_gradient(tile, pass, out.signal, slab, block, copy, scratch);
    for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
      if (!recurrent_ || delays() || pass.carried.empty()) break;
      const int count = out.words(Emitter::kSent, sample).list(-1, scratch.list.data());
      recurrent_->add_carried_gradient(tile + wave.row(block, sample) * kSlab, slab, copy,
                                       scratch.list.data(), count);
    }
    for (int sample = wave.begin(block); learns(pass) && sample < wave.end(block); ++sample) {
      for (size_t k = 0; k < dynamics_.size(); ++k) {
        const float* own = ddynamics(slab, sample) + k * kSlab;
        float* total = dynamics_[k].gradient(slab, copy);
        for (int i = 0; i < split.width(slab); ++i) total[i] += own[i];
      }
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
  bool rounds() const { return settings_.layers[index_].connection.weight.fixed && !recurrent_; }
  bool feeds_back() const { return recurrent_ || list_ || kernel_.spike_feeds_back; }
  bool learns(const Pass& pass) const {
    return pass.training && !dynamics_.empty() && dynamics_.front().param.trained;
  }

  size_t state_size() const { return kernel_.states * kSlab; }
  size_t carry_size() const { return state_size() + kSlab; }
  float* state(int slab, int sample) const {
    return &states_[(size_t(sample) * split.slabs + slab) * state_size()];
  }
  size_t ddynamics_size(const Wave& wave) const {
    return size_t(wave.samples) * split.slabs * dynamics_.size() * kSlab;
  }
  float* ddynamics(int slab, int sample) const {
    return &ddynamics_[(size_t(sample) * split.slabs + slab) * dynamics_.size() * kSlab];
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

  // Its words and entries lie apart from every other's, and the backward pass reads them in
  // reverse.
  void prefetch_lists(const Pass& pass, int slab, int sample) const {
    for (Emitter::Set set : {Emitter::kFired, Emitter::kListed}) {
      prefetch_bytes(out.bits(set, slab, sample) - 1, (pass.wave.steps(sample) + 8) * sizeof(Bits));
    }
    if (pass.training) prefetch_entries(slab, sample, 1);
  }
  // A sweep from sample to sample, in that `direction`, finds the words in a row and needs no more.
  void prefetch_entries(int slab, int sample, int direction) const {
    __builtin_prefetch(&out.listed(slab, sample) + direction);
    out.listed(slab, sample).prefetch();
  }

  // The sample's potentials are in the tile.
  void end_sample(const Pass& pass, const float* tile, int slab, int sample) {
    if (population_.written) check_finite(pass, tile, slab, sample);
    if (pass.training) out.collect(tile, slab, sample);
    for (int t = 0; !pass.membranes.empty() && t < pass.wave.steps(sample); ++t, tile += kSlab) {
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

  void forward_sample(const Pass& pass, int sample, Scratch& scratch) {
    for (int slab = 0; slab < split.slabs; ++slab) {
      prefetch_lists(pass, slab, sample);
      begin_sample(pass, slab, sample);
    }
    CoupledSample own = coupled_sample(pass, sample, scratch);
    std::optional<ArrivalRing> ring;
    if (delays()) {
      delays()->line.begin(pass, sample);
      own.ring = &ring.emplace(scratch.ring.data(), split.neurons, *delays(), sample);
    }
    const BySlab states = {state(0, sample), state_size()};
    const float floor = pass.grad_threshold * population_.threshold;
    list_ ? sparse_forward(own, *list_, states, floor, scratch)
          : coupled_kernel_.forward(own, states, floor);
    for (int slab = 0; slab < split.slabs; ++slab) end_sample(pass, own.tile[slab], slab, sample);
    if (!delays()) return;
    delays()->line.end(pass, sample, 1, [&](int t, auto visit) {
      const int count = out.words(Emitter::kSent, sample).list(t - 1, own.list);
      for (int k = 0; k < count; ++k) visit(own.list[k], 1);
    });
  }

  RatePull pull_on(const Pass& pass, int sample) const {
    const float weight =
        settings_.rate_penalty / pass.share.whole / pass.wave.steps(sample) / split.neurons;
    return rate_pull(weight, out.firing_rate(sample), settings_.target_rate, population_.threshold);
  }

  void sum_shares(int slab, int block, Scratch& scratch) {
    const Columns& columns = out.signal.at(block, slab);
    columns.total_dspike(out.signal.shares);
    scratch.work.merged += (out.signal.shares - 1) * columns.size() * sizeof(float);
  }

  // A sample at a time, so that its rows stay in the L1 cache from the first write to the last.
  // The last comes first, which makes one backward walk of the words and of the tile.
  const float* backward_slab(const Pass& pass, Tile at, Scratch& scratch) {
    const int slab = at.slab, block = at.block, copy = at.copy;
    const Wave& wave = pass.wave;
    float *tile = scratch.tile.data(), *slopes = feeds_back() ? scratch.slopes.data() : nullptr;
    float unused[kSlab] = {};
    const Columns& columns = out.signal.at(block, slab);
    const float scale = out.signal.scale, *dspike = columns.dspike(0);
    const uint32_t* cells = columns.cells();
    prefetch_lists(pass, slab, wave.end(block) - 1);
    prefetch_bytes(cells, columns.size() * sizeof *cells);
    sum_shares(slab, block, scratch);
    for (int sample = wave.end(block); sample-- > wave.begin(block);) {
      const size_t first = wave.row(block, sample) * kSlab;
      float* const own = rounds() ? tile : tile + first;
      const RatePull pull = pull_on(pass, sample);
      const Listed& listed = out.listed(slab, sample);
      if (sample > wave.begin(block)) prefetch_entries(slab, sample - 1, -1);
      const uint32_t* places = listed.places.data();
      const float* slope = listed.slopes.data();
      for (size_t k = 0, count = listed.count; k < count; ++k) {
        const size_t place = places[k], cell = cells[place] - first;
        own[cell] = slope[k] * (scale * dspike[place] + pull.dspike);
        if (slopes) slopes[cell] = slope[k];
      }
      BackwardSweep sweep = {scratch.carry.clear(carry_size()), own, slopes};
      sweep.wake = pull.dcurrent;
      sweep.steps = wave.steps(sample);
      sweep.history = history(pass, slab, sample);
      sweep.fired = out.bits(Emitter::kFired, slab, sample) - 1;
      sweep.listed = out.bits(Emitter::kListed, slab, sample);
      sweep.dbias = bias.param.trained ? bias.gradient(slab, copy) : unused;
      sweep.dparameters = learns(pass) ? ddynamics(slab, sample) : nullptr;
      kernel_.sweep_back(neurons_[slab], sweep);
      std::fill_n(sweep.tile + size_t(sweep.steps) * kSlab, kSlab, 0);
      if (rounds()) store_rows(&scratch.rounded[first], own, sweep.steps + 1);
    }
    scratch.work.read += wave.rows(block) * kSlab * sizeof(float);
    return rounds() ? nullptr : tile;
  }

  // `dweights` is for a list of synapses.
  void backward_sample(const Pass& pass, int sample, Scratch& scratch, float* dweights = nullptr) {
    const CoupledSample own = coupled_sample(pass, sample, scratch);
    const RatePull pull = pull_on(pass, sample);
    size_t entries = 0;
    for (int slab = 0; slab < split.slabs; ++slab) entries += out.listed(slab, sample).count;
    float* next = scratch.dspikes.resize(entries + kLanes);
    for (int slab = 0, block = pass.wave.block_of(sample); slab < split.slabs; ++slab) {
      const Listed& listed = out.listed(slab, sample);
      prefetch_lists(pass, slab, sample);
      prefetch_bytes(listed.slopes.data(), listed.count * sizeof(float));
      const float scale = out.signal.scale, *dspike = out.signal.at(block, slab).dspike(0);
      for (size_t k = 0; k < listed.count; ++k) {
        *next++ = scale * dspike[listed.places[k]] + pull.dspike;
      }
      scratch.ends[slab] = {next, listed.slopes.data() + listed.count};
      std::fill_n(own.tile[slab] + size_t(own.steps) * kSlab, kSlab, 0);
    }
    CoupledBackward backward = {scratch.ends.data(),
                                nullptr,
                                {scratch.carry.clear(split.slabs * carry_size()), carry_size()}};
    if (learns(pass)) backward.dparameters = {ddynamics(0, sample), dynamics_.size() * kSlab};
    backward.wake = pull.dcurrent;
    list_ ? sparse_backward(own, *list_, backward, scratch, dweights)
          : coupled_kernel_.backward(own, backward, scratch.product.data());
  }

  const PopulationSettings& population_;
  const NeuronKernel kernel_;
  const CoupledKernel coupled_kernel_;
  std::optional<LeakySweep> leaky_;
  std::optional<Recurrent> recurrent_;
  std::optional<SynapseList> list_;  // in its place, with one stripe
  std::deque<Tensor> dynamics_;
  std::vector<SlabOfNeurons> neurons_;
  HugeBuffer<float> history_;
  Buffer<float> values_, states_, ddynamics_;
};

}  // namespace spikepod
