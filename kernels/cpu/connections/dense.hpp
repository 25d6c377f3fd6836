// Every sender reaches every neuron: I = W x. Each sender may have a delay.
#pragma once

#include <cmath>

#include "bands.hpp"
#include "connection.hpp"
#include "products.hpp"
#include "sender_delays.hpp"

namespace spikepod {

class Dense : public Connection {
 public:
  Dense(const ConnectionSettings& connection, const Split& split, const Tuning& tuning, int layer)
      : tuning_(tuning), split_(split), weight_(connection.weight, split, connection.senders) {
    weight_.may_defer = true;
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
    weight_.stage = stage(pass);
    memory.reserve_each(pass.scratch, tuning_.threads, [&](Scratch& scratch) {
      if (weight_.param.fixed) memory.reserve(scratch.rounded, wave.largest_block * kSlab);
      if (weight_.stage != Tensor::kApplied) return;
      memory.reserve_zeros(scratch.gradient, weight_.slab_size());
    });
  }

  void begin_forward(const Pass& pass, const Signal& x) override {
    const Wave& wave = pass.wave;
    if (delays_) delay(pass, x);
    for (Scratch& scratch : pass.scratch) scratch.fetched = nullptr;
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
  void fetch(int slab, Scratch& scratch) override {
    if (std::exchange(scratch.fetched, weight_.value(slab)) == weight_.value(slab)) return;
    weight_.catch_up(slab, scratch.work);
    if (!reads_all_rows_) return;
    scratch.work.read += weight_.senders * row_bytes(slab);
    with_any_rows(slab, [&](auto weights) {
      const int rows = std::min(weight_.senders, tuning_.block_rows), width = split_.width(slab);
      for (int row = 0; row < rows; ++row) {
        touch_bytes(weights[row], width * sizeof *weights.first);
      }
    });
  }

  void forward(float* tile, const float* bias, const Pass& pass, const Signal& x, int slab,
               int sample, Scratch& scratch) const override {
    const int steps = pass.wave.steps(sample);
    scratch.work.read += rows(x, sample).entries(steps) * row_bytes(slab);
    with_any_rows(slab, [&](auto weights) {
      with_vectors(split_.width(slab), [&](auto n) {
        const Rows first = busy_ ? bands_[sample][0] : rows(x, sample);
        gather_currents<n>(tile, bias, 0, weights, x.scale, first, steps, busy_);
        for (int band = 1; busy_ && band < bands_[sample].count(); ++band) {
          gather_currents<n>(tile, tile, kSlab, weights, x.scale, bands_[sample][band], steps,
                             true);
        }
      });
    });
  }

  std::optional<Arriving> arriving(const Pass& pass, const Signal& x, int slab, int sample,
                                   Scratch& scratch) const override {
    Arriving own = {{}, {}, rows(x, sample), x.scale};
    with_any_rows(slab, [&](auto weights) {
      if constexpr (std::is_same_v<decltype(weights), SlabRows<float>>) own.floats = weights;
      if constexpr (std::is_same_v<decltype(weights), SlabRows<Fixed>>) own.fixed = weights;
    });
    if (busy_ || !(own.floats.first || (own.fixed.first && !own.rows.value))) return {};
    scratch.work.read += own.rows.entries(pass.wave.steps(sample)) * row_bytes(slab);
    return own;
  }

  void begin_backward(const Pass& pass, Signal& x) override {
    if (delays_) delays_->begin_backward(pass, x);
  }

  void backward(const float* tile, const Pass& pass, Signal& x, Tile at,
                Scratch& scratch) override {
    const int slab = at.slab, block = at.block;
    // Only `products` can overwrite a stale gradient, and only the tensor's own.
    if (delays_ || x.by_rows || weight_.stage == Tensor::kApplied)
      weight_.settle(slab, scratch.work);
    float* dweights = weight_.stage == Tensor::kApplied ? scratch.gradient.data()
                                                        : weight_.gradient(slab, at.copy);
    with_vectors(split_.width(slab), [&](auto n) {
      if (weight_.param.fixed) {
        Twin* rounded = scratch.rounded.data();
        if (tile) store_rows<n>(rounded, tile, pass.wave.rows(block));
        return products<n>(dweights, weight_.fixed_rows(slab), rounded, x, at, scratch.work);
      }
      weight_.with_rows(slab, [&](auto* weights) {
        if (x.by_rows) return products_by_row<n>(dweights, weights, tile, pass.wave, x, block);
        products<n>(dweights, SlabRows{weights}, tile, x, at, scratch.work);
        if (!delays_) return;
        delays_->backward<n>(tile, pass, x, kSpike, x.scale, weights, dweights, slab, block,
                             at.copy, scratch);
      });
    });
    if (delays_ || x.by_rows || !x.lag || pass.carried.empty()) return;
    // Spikes from before the pass are in no column.
    for (int sample = pass.wave.begin(block); sample < pass.wave.end(block); ++sample) {
      const Rows rows = x.rows[sample];
      float row[kSlab] = {};
      const size_t first = pass.wave.row(block, sample) * kSlab;
      for (int q = 0; q * kLanes < split_.width(slab); ++q) {
        store(row + q * kLanes,
              weight_.param.fixed ? part(&scratch.rounded[first], q) : part(tile + first, q));
      }
      for (size_t k = 0; k < rows.entries(1); ++k) {
        const int from = rows.index[k] / kSlab;
        if (from < first_sender_slab(x, at.range) || from >= first_sender_slab(x, at.range + 1))
          continue;
        add_to_rows(dweights, rows.index + k, 1, x.scale * (rows.value ? rows.value[k] : 1), row);
      }
    }
  }

  void end_backward(const Pass& pass, int slab, Scratch& scratch) override {
    if (weight_.stage == Tensor::kMeasured) weight_.measure(slab, scratch.work);
    if (weight_.stage != Tensor::kApplied) return;
    weight_.apply(*pass.update, slab, scratch.gradient.data(), scratch.work);
  }

  void finish_backward(const Pass&, Signal&) override {
    if (delays_) delays_->end_backward();
  }

 private:
  // A task that has a slab to itself can take its update as far as a clip allows.
  Tensor::Stage stage(const Pass& pass) const {
    if (!pass.update || split_.tasks_a_slab() > 1) return Tensor::kGathered;
    const bool at_once = pass.wave.first_sample == 0 && !std::isfinite(pass.update->clip);
    return at_once ? Tensor::kApplied : Tensor::kMeasured;
  }

  template <class Use>
  void with_any_rows(int slab, Use&& use) const {
    if (weight_.param.fixed) return use(weight_.fixed_rows(slab));
    weight_.with_rows(slab, [&](auto* weights) { use(SlabRows{weights}); });
  }
  size_t row_bytes(int slab) const { return split_.width(slab) * (weight_.param.fixed ? 2 : 4); }
  int first_sender_slab(const Signal& x, int range) const {
    return start_of(range, split_.ranges, x.slabs());
  }

  template <int kCount, class Weight, class Cell>
  void products(float* dweights, SlabRows<Weight> weights, const Cell* tile, Signal& x, Tile at,
                Work& work) {
    const bool stale = weight_.settle_but_for_clearing(at.slab, work);
    const Cell* arrivals = delays_ ? tile : tile + x.lag * kSlab;
    const int share = split_.share_of(at.slab), end = first_sender_slab(x, at.range + 1);
    for (int from = first_sender_slab(x, at.range); from < end; ++from) {
      const Columns& columns = x.at(at.block, from);
      const uint32_t* cells = delays_ ? delays_->cells(at.block, from) : columns.cells();
      const size_t first = size_t(from) * kSlab * kSlab;
      const int senders = width_of(x.senders, from);
      work.read += (columns.size() + columns.lists() * (x.shares ? 2 : 1)) * row_bytes(at.slab);
      if (!x.shares || x.valued) {
        weight_gradient<kCount>(dweights + first, arrivals, x.scale, columns, cells, senders,
                                kSpike, x.valued, stale);
      }
      if (!x.shares) continue;
      float* dspike = columns.dspike(share);
      if (at.slab == split_.first_slab(share)) std::fill_n(dspike, columns.padded_size(), 0);
      both_gradients<kCount>(dweights + first, dspike, weights.from(from * kSlab), arrivals,
                             x.valued ? 0 : x.scale, columns, cells, senders, stale && !x.valued);
    }
  }

  template <int kCount, class Weight>
  static void products_by_row(float* dweights, const Weight* weights, const float* tile,
                              const Wave& wave, const Signal& x, int block) {
    for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
      const float* own = tile + wave.row(block, sample) * kSlab;
      const ListedRows& listed = x.listed_rows[sample];
      gradients_by_row<kCount, true>(dweights, listed.dspikes, weights, own, x.rows[sample],
                                     wave.steps(sample));
      gradients_by_row<kCount, false>(nullptr, listed.dnear, weights, own, listed.near,
                                      wave.steps(sample));
    }
  }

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
