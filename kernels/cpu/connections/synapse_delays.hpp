// A dense connection with a delay for each synapse: a spike scatters into the steps ahead. It works
// on a sample's tile with margins, so that no arrival needs a test for the sample's ends.
#pragma once

#include "connection.hpp"
#include "delay_line.hpp"
#include "entries_by_row.hpp"
#include "synapses.hpp"

namespace spikepod {

class SynapseDelays : public Connection {
 public:
  SynapseDelays(const ConnectionSettings& connection, const Split& split, const Tuning& tuning,
                int layer)
      : tuning_(tuning),
        split_(split),
        weight_(connection.weight, split, connection.senders),
        delay_(*connection.delay, split, connection.senders),
        line_(connection, layer, 0),
        margin_(size_t(line_.longest + 1) * kSlab) {}

  void list_tensors(Tensors& tensors) override {
    tensors.push_back(&weight_);
    tensors.push_back(&delay_);
  }

  void reserve(Memory& memory, const Pass& pass, const Signal& x) override {
    const Wave& wave = pass.wave;
    line_.reserve(memory, pass);
    memory.reserve(cells_, split_.slabs * weight_.slab_size());
    memory.reserve_each(pass.scratch, tuning_.threads, [&](Scratch& scratch) {
      const size_t size = size_t(wave.longest) * kSlab + 2 * margin_;
      memory.reserve(scratch.padded, size);
      if (pass.training) memory.reserve(scratch.differences, size);
    });
    if (!pass.training) return;
    memory.reserve_each(blocks_, wave.blocks,
                        [&](EntriesByRow& block) { block.reserve(memory, wave, x); });
  }

  void begin_forward(const Pass& pass, const Signal& x) override {
    pass.run(split_.slabs, [&](int slab, Scratch&) {
      const float *delays = delay_.value(slab), longest = line_.longest;
      int32_t* cells = &cells_[slab * weight_.slab_size()];
      for (int sender = 0; sender < x.senders; ++sender, cells += kSlab, delays += kSlab) {
        for (int i = 0; i < kSlab; ++i) cells[i] = whole_steps(delays[i], longest) * kSlab + i;
      }
    });
    pass.run(pass.wave.samples, [&](int sample, Scratch&) {
      line_.begin(pass, sample);
      line_.end(pass, sample, x);
    });
  }

  void forward(float* tile, const float* bias, const Pass& pass, const Signal& x, int slab,
               int sample, Scratch& scratch) const override {
    const size_t steps = pass.wave.steps(sample);
    float* first = scratch.padded.clear(steps * kSlab + 2 * margin_) + margin_;
    const Rows rows = x.rows[sample];
    weight_.with_rows(slab, [&](auto* weights) {
      for (const Heard& heard : line_.before(sample)) {
        synapses(weights, slab, heard.sender).send(first + heard.step * kSlab, heard.value);
      }
      for (size_t t = 0; t < steps; ++t) {
        for (int64_t k = rows.start[t]; k < rows.start[t + 1]; ++k) {
          const float value = x.scale * (rows.value ? rows.value[k] : 1);
          synapses(weights, slab, rows.index[k]).send(first + t * kSlab, value);
        }
      }
    });
    for (size_t i = 0; i < steps * kSlab; i += kLanes) {
      store(tile + i, load(first + i) + load(bias + i % kSlab));
    }
  }

  void begin_backward(const Pass& pass, Signal& x) override {
    pass.run(pass.wave.blocks,
             [&](int block, Scratch&) { blocks_[block].sort(pass.wave, x, block); });
  }

  void backward(const float* tile, const Pass& pass, Signal& x, Tile at,
                Scratch& scratch) override {
    const Wave& wave = pass.wave;
    const int slab = at.slab, block = at.block, copy = at.copy, share = split_.share_of(slab);
    const Columns* columns = &x.at(block, 0);
    for (int from = 0; x.shares && slab == split_.first_slab(share) && from < x.slabs(); ++from) {
      std::fill_n(columns[from].dspike(share), columns[from].padded_size(), 0);
    }
    float* dweights = weight_.gradient(slab, copy);
    float* ddelays = delay_.param.trained ? delay_.gradient(slab, copy) : nullptr;
    weight_.with_rows(slab, [&](auto* weights) {
      const float *dcurrents = scratch.padded.data() + margin_,
                  *differences = scratch.differences.data() + margin_;
      const auto spike = [&](ptrdiff_t t, size_t sender, float value) {
        const auto own = synapses(weights, slab, sender);
        if (ddelays) own.add_weighted(ddelays + sender * kSlab, differences + t * kSlab, value);
        return own.spike_gradient(dweights + sender * kSlab, dcurrents + t * kSlab, value);
      };
      const auto hand_down = [&](const Listed& entry, Vec dot) {
        if (x.shares) columns[entry.sender / kSlab].dspike(share)[entry.position] += sum(dot);
      };
      for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
        const size_t first = wave.row(block, sample), steps = wave.steps(sample);
        pad(tile + first * kSlab, steps, scratch);
        line_.for_each_carried(sample, [&](Heard old) { spike(old.step, old.sender, old.value); });
        for (size_t t = x.lag; t < steps + x.lag; ++t) {
          const EntriesByRow::Row entries = blocks_[block][first + t - x.lag];
          for (const Listed* one = entries.spikes; one < entries.near; ++one) {
            hand_down(*one, spike(t, one->sender, one->value));
          }
          for (const Listed* one = entries.near; one < entries.end; ++one) {
            const auto own = synapses(weights, slab, one->sender);
            hand_down(*one, own.near_gradient(dcurrents + t * kSlab));
          }
        }
      }
    });
  }

 private:
  using Listed = EntriesByRow::Listed;

  template <class Weight>
  Synapses<Weight> synapses(const Weight* weights, int slab, size_t sender) const {
    return {&cells_[slab * weight_.slab_size() + sender * kSlab], weights + sender * kSlab,
            split_.width(slab)};
  }

  // Copies a sample's ∂L/∂I between margins of zeros, and its central differences likewise.
  void pad(const float* tile, size_t steps, Scratch& scratch) const {
    float* padded = std::fill_n(scratch.padded.data(), margin_, 0);
    std::fill_n(std::copy_n(tile, steps * kSlab, padded), margin_, 0);
    if (!delay_.param.trained) return;
    float* differences = std::fill_n(scratch.differences.data(), margin_, 0);
    std::fill_n(differences + steps * kSlab, margin_, 0);
    central_differences<kVectors>(differences - kSlab, padded - kSlab, steps + 1);
  }

  const Tuning& tuning_;
  const Split split_;
  Tensor weight_, delay_;
  DelayLine line_;
  const size_t margin_;        // in floats
  HugeBuffer<int32_t> cells_;  // of the synapses, laid out as the weights are
  std::vector<EntriesByRow> blocks_;
};

}  // namespace spikepod
