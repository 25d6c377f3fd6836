// I = W x, where W is a list of synapses. A sender reaches few slabs, so the products do not go
// slab by slab: they take a stripe of the whole wave's tiles at a time, before or after the layer's
// own tasks, whose tiles are copies of those.
#pragma once

#include "../population/population.hpp"
#include "connection.hpp"
#include "entries_by_row.hpp"
#include "synapse_list.hpp"

namespace spikepod {

class Sparse : public Connection {
 public:
  // Stripes are as narrow as leaves their lists long, so that a row and the lists stay in a cache.
  Sparse(const ConnectionSettings& connection, Population& population, const Tuning& tuning)
      : tuning_(tuning),
        population_(population),
        list_(connection, population.split.neurons,
              ceil_div(size_t(tuning.list_length) * connection.senders,
                       size_t(connection.fan_in) * kSlab)) {}

  void list_tensors(Tensors& tensors) override { list_.list_tensors(tensors); }

  void reserve(Memory& memory, const Pass& pass, const Signal& x) override {
    list_.reserve(memory, pass, tuning_);
    population_.reserve_wave_tiles(memory, pass.wave);
    if (!pass.training) return;
    memory.reserve_each(blocks_, pass.wave.blocks,
                        [&](EntriesByRow& block) { block.reserve(memory, pass.wave, x); });
  }

  void begin_forward(const Pass& pass, const Signal& x) override {
    const Wave& wave = pass.wave;
    list_.begin_forward(pass);
    pass.run(list_.stripes * wave.blocks, [&](int task, Scratch& scratch) {
      const int stripe = task / wave.blocks, block = task % wave.blocks;
      for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
        send(wave, x, stripe, sample, scratch.row.clear(list_.row_size()));
      }
    });
  }

  void forward(float* tile, const float*, const Pass& pass, const Signal&, int slab, int sample,
               Scratch&) const override {
    const float* own = population_.wave_tile(pass.wave, slab, sample);
    if (tile != own) std::copy_n(own, size_t(pass.wave.steps(sample)) * kSlab, tile);
  }

  void begin_backward(const Pass&, Signal&) override {}

  void backward(const float* tile, const Pass& pass, Signal&, Tile at, Scratch&) override {
    float* own = population_.wave_tile(pass.wave, at.slab, pass.wave.begin(at.block));
    if (tile != own) std::copy_n(tile, pass.wave.rows(at.block) * kSlab, own);
  }

  // All of ∂L/∂s goes in the first share.
  void finish_backward(const Pass& pass, Signal& x) override {
    const Wave& wave = pass.wave;
    list_.backward(pass, [&](int block, float* dweights, Scratch& scratch) {
      blocks_[block].sort(wave, x, block);
      for (int from = 0; from < x.slabs(); ++from) {
        const Columns& columns = x.at(block, from);
        std::fill_n(columns.dspike(0), x.shares * columns.padded_size(), 0);
      }
      float* row = scratch.row.clear(list_.row_size());
      for (int stripe = 0; stripe < list_.stripes; ++stripe) {
        for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
          hand_down(pass, x, stripe, block, sample, row, dweights);
        }
      }
    });
  }

 private:
  // `row` comes and leaves as zeros.
  void send(const Wave& wave, const Signal& x, int stripe, int sample, float* row) const {
    const Stripe lists = list_[stripe];
    const Rows rows = x.rows[sample];
    const int first = list_.first_slab(stripe), end = list_.first_slab(stripe + 1);
    for (size_t t = 0; t < size_t(wave.steps(sample)); ++t) {
      const int32_t* heard = rows.index + rows.start[t];
      const float* values = rows.value ? rows.value + rows.start[t] : nullptr;
      lists.for_each(
          rows.start[t + 1] - rows.start[t], [=](int k) { return heard[k]; }, nullptr,
          [&](int k, int sender) { lists.send(sender, row, x.scale * (values ? values[k] : 1)); });
      for (int slab = first; slab < end; ++slab) {
        float* tile = population_.wave_tile(wave, slab, sample) + t * kSlab;
        float* own = row + (slab - first) * kSlab;
        const float* bias = population_.bias.value(slab);
        prefetch_bytes(tile + kSlab, kSlab * sizeof(float));
        SPIKEPOD_UNROLL for (int i = 0; i < kSlab; i += kLanes) {
          store(tile + i, load(own + i) + load(bias + i));
          store(own + i, Vec{});
        }
      }
    }
  }

  // From one sample's ∂L/∂I in a stripe, to `dweights` and to x's ∂L/∂s.
  void hand_down(const Pass& pass, Signal& x, int stripe, int block, int sample, float* row,
                 float* dweights) const {
    using Listed = EntriesByRow::Listed;
    const Wave& wave = pass.wave;
    const Stripe lists = list_[stripe];
    const Columns* columns = &x.at(block, 0);
    const int first = list_.first_slab(stripe), end = list_.first_slab(stripe + 1);
    const auto fetch = [&](size_t t) {
      for (int slab = first; slab < end; ++slab) {
        const float* tile = population_.wave_tile(wave, slab, sample) + t * kSlab;
        prefetch_bytes(tile + kSlab, kSlab * sizeof(float));
        copy_slab(row + (slab - first) * kSlab, tile);
      }
    };
    const auto spike = [&](size_t sender, float value) {
      return lists.spike_gradient(sender, row, value, dweights);
    };
    const auto visit = [&](const Listed* one, const Listed* last, float* dw, auto dot_of) {
      lists.for_each(
          last - one, [=](int k) { return one[k].sender; }, dw,
          [&](int k, size_t sender) {
            const Vec dot = dot_of(sender, one[k].value);
            if (x.shares) columns[sender / kSlab].dspike(0)[one[k].position] += sum(dot);
          });
    };
    if (x.lag && !pass.carried.empty()) {  // spikes from before the pass are in no column
      const Rows rows = x.rows[sample];
      fetch(0);
      for (int64_t k = rows.start[0]; k < rows.start[1]; ++k) {
        spike(rows.index[k], x.scale * (rows.value ? rows.value[k] : 1));
      }
    }
    for (int t = x.lag; t < wave.steps(sample); ++t) {
      const EntriesByRow::Row entries = blocks_[block][wave.row(block, sample) + t - x.lag];
      if (entries.spikes == entries.end) continue;
      fetch(t);
      visit(entries.spikes, entries.near, dweights, spike);
      visit(entries.near, entries.end, nullptr,
            [&](size_t sender, float) { return lists.near_gradient(sender, row); });
    }
  }

  const Tuning& tuning_;
  Population& population_;
  SynapseList list_;
  std::vector<EntriesByRow> blocks_;
};

}  // namespace spikepod
