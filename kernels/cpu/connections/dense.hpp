// Every sender reaches every neuron: I = W x. Each sender may have a delay.
#pragma once

#include "bands.hpp"
#include "connection.hpp"
#include "products.hpp"
#include "sender_delays.hpp"

namespace spikepod {

class Dense : public Connection {
 public:
  Dense(const ConnectionSettings& connection, const Split& split, const Tuning& tuning, int layer)
      : tuning_(tuning), split_(split), weight_(connection.weight, split, connection.senders) {
    if (connection.delay) delays_.emplace(connection, split, tuning, layer, 0);
  }

  void list_tensors(Tensors& tensors) override {
    tensors.push_back(&weight_);
    if (delays_) tensors.push_back(&delays_->tensor);
  }

  void reserve(Memory& memory, const Pass& pass, const Signal& x) override {
    const Wave& wave = pass.wave;
    const size_t entries = x.expected_spikes * x.senders * wave.longest;
    if (delays_) {
      delays_->reserve(memory, pass, x);
      memory.reserve_each(arrivals_, wave.samples, [&](Arrivals& arrivals) {
        arrivals.reserve(memory, wave.longest, entries, x.valued);
      });
      memory.reserve_each(pass.scratch, tuning_.threads, [&](Scratch& scratch) {
        Arrivals::reserve(memory, scratch, *delays_, wave.longest, x.valued);
      });
    }
    if (x.senders > tuning_.band_rows && x.expected_spikes > tuning_.busy_share) {
      memory.reserve_each(bands_, wave.samples, [&](Bands& bands) {
        bands.reserve(memory, wave.longest, x.senders, tuning_.band_rows, entries, x.valued);
      });
    }
    if (!pass.training) return;
    weight_.updates_itself = pass.update && split_.copies == 1;
    memory.reserve_each(pass.scratch, tuning_.threads, [&](Scratch& scratch) {
      memory.reserve(scratch.product, DotQueue::room(wave.largest_block));
      if (weight_.updates_itself) memory.reserve_zeros(scratch.gradient, weight_.slab_size());
    });
  }

  void begin_forward(const Pass& pass, const Signal& x) override {
    const Wave& wave = pass.wave;
    if (delays_) delay(pass, x);
    double spikes = 0;
    for (int sample = 0; sample < wave.samples; ++sample) {
      spikes += rows(x, sample).entries(wave.steps(sample));
    }
    reads_all_rows_ = spikes > 2.0 * x.senders;
    busy_ = x.senders > tuning_.band_rows &&
            spikes > tuning_.busy_share * double(wave.rows() - wave.samples) * x.senders;
    if (!busy_) return;
    bands_.resize(std::max<size_t>(bands_.size(), wave.samples));
    pass.run(wave.samples, [&](int sample, Scratch&) {
      bands_[sample].regroup(rows(x, sample), wave.steps(sample), x.senders, tuning_.band_rows);
    });
  }

  // Memory hands over rows much sooner in order than in the order of the spikes.
  void prefetch(int slab) const override {
    if (!reads_all_rows_) return;
    weight_.with_rows(slab, [&](auto* weights) {
      const size_t line = 64 / sizeof *weights,
                   rows = std::min(weight_.senders, tuning_.block_rows);
      for (size_t row = 0; row < rows; ++row) {
        for (int i = 0; i < split_.width(slab); i += line)
          __builtin_prefetch(weights + row * kSlab + i, 0, 2);
        asm volatile("");  // or GCC drops a loop that only prefetches
      }
    });
  }

  void forward(float* tile, const float* bias, const Pass& pass, const Signal& x, int slab,
               int sample, Scratch&) const override {
    const int steps = pass.wave.steps(sample);
    weight_.with_rows(slab, [&](auto* weights) {
      with_vectors(split_.width(slab), [&](auto n) {
        const Rows first = busy_ ? bands_[sample][0] : rows(x, sample);
        gather_currents<n>(tile, bias, 0, weights, x.scale, first, steps);
        for (int band = 1; busy_ && band < bands_[sample].count(); ++band) {
          gather_currents<n>(tile, tile, kSlab, weights, x.scale, bands_[sample][band], steps);
        }
      });
    });
  }

  void begin_backward(const Pass& pass, Signal& x) override {
    if (delays_) delays_->begin_backward(pass, x);
  }

  void backward(const float* tile, const Pass& pass, Signal& x, int slab, int block, int copy,
                Scratch& scratch) override {
    float* dweights =
        weight_.updates_itself ? scratch.gradient.data() : weight_.gradient(slab, copy);
    const float* arrivals = delays_ ? tile : tile + x.lag * kSlab;
    weight_.with_rows(slab, [&](auto* weights) {
      with_vectors(split_.width(slab), [&](auto n) {
        for (int from = 0; from < x.slabs(); ++from) {
          const Columns& columns = x.at(block, from);
          const uint32_t* cells = delays_ ? delays_->cells(block, from) : columns.cells();
          const size_t first = size_t(from) * kSlab * kSlab;
          const int senders = width_of(x.senders, from);
          if (!x.shares || x.valued) {
            weight_gradient<n>(dweights + first, arrivals, x.scale, columns, cells, senders, kSpike,
                               x.valued);
          }
          if (!x.shares) continue;
          float* dspike = columns.dspike(slab % split_.shares);
          if (slab < split_.shares) std::fill_n(dspike, columns.padded_size(), 0);
          both_gradients<n>(dweights + first, {scratch.product.data(), dspike}, weights + first,
                            arrivals, x.valued ? 0 : x.scale, columns, cells, senders);
        }
        if (!delays_) return;
        delays_->backward<n>(tile, pass, x, kSpike, x.scale, weights, dweights, slab, block, copy,
                             scratch);
      });
    });
    if (delays_ || !x.lag || pass.carried.empty()) return;
    // Spikes from before the pass are in no column.
    for (int sample = pass.wave.begin(block); sample < pass.wave.end(block); ++sample) {
      const Rows rows = x.rows[sample];
      for (size_t k = 0; k < rows.entries(1); ++k) {
        add_to_rows(dweights, rows.index + k, 1, x.scale * (rows.value ? rows.value[k] : 1),
                    tile + pass.wave.row(block, sample) * kSlab);
      }
    }
  }

  void end_backward(const Pass& pass, int slab, Scratch& scratch) override {
    if (weight_.updates_itself) weight_.apply(*pass.update, slab, scratch.gradient.data());
  }

  void finish_backward(const Pass&, Signal&) override {
    if (delays_) delays_->end_backward();
  }

 private:
  // What arrives at each step.
  Rows rows(const Signal& x, int sample) const {
    return delays_ ? arrivals_[sample].rows() : x.rows[sample];
  }

  void delay(const Pass& pass, const Signal& x) {
    delays_->begin_forward();
    pass.run(pass.wave.samples, [&](int sample, Scratch& scratch) {
      delays_->line.begin(pass, sample);
      arrivals_[sample].regroup(x.rows[sample], pass.wave.steps(sample), x.scale, *delays_, sample,
                                scratch);
      delays_->line.end(pass, sample, x);
    });
  }

  const Tuning& tuning_;
  const Split split_;
  Tensor weight_;
  bool busy_ = false, reads_all_rows_ = false;
  std::vector<Bands> bands_;
  std::optional<SenderDelays> delays_;
  std::vector<Arrivals> arrivals_;
};

}  // namespace spikepod
