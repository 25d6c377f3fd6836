// The batch as the first layer's signal.
#pragma once

#include "source.hpp"

namespace spikepod {

// For the input's gradient, every input gets an entry, unless the batch lists those that want one.
class Input : public Source {
 public:
  explicit Input(const Settings& settings)
      : tuning_(settings.tuning), shares_(Split(settings, 0).shares) {
    signal.senders = settings.inputs();
    signal.expected_spikes = settings.expected.input;
  }

  void reserve(Memory& memory, const Pass& pass) override {
    signal.shares = pass.input_gradient ? shares_ : 0;
    all_ = signal.shares && !pass.input_is_listed;
    signal.valued = pass.batch.values || signal.shares;
    signal.reserve(memory, pass, tuning_, all_ ? 1 : signal.expected_spikes);
  }

  void forward(const Pass& pass) override {
    const Wave& wave = pass.wave;
    const Batch& batch = pass.batch;
    for (int sample = 0; sample < wave.samples; ++sample) {
      const size_t row = size_t(wave.first_sample + sample) * batch.steps + wave.first_step;
      signal.rows[sample] = {batch.offsets + row, batch.channels, batch.values};
    }
    if (!pass.training) return;
    // Only the backward pass reads the columns.
    pass.pool.add_chores(wave.blocks, [this, &pass](int block, int thread) {
      sort(pass.wave, block, pass.scratch[thread]);
    });
  }

  void write_gradient(const Pass& pass, float* dinput) override {
    const Wave& wave = pass.wave;
    pass.run(wave.blocks, [&](int block, Scratch&) {
      std::vector<size_t> batch_rows;  // of each row of the block
      for (size_t sample = wave.begin(block); sample < size_t(wave.end(block)); ++sample) {
        for (int t = 0; t <= wave.steps(sample); ++t) {
          batch_rows.push_back(sample * pass.batch.steps + t);
        }
      }
      for (int slab = 0; slab < signal.slabs(); ++slab) {
        const Columns& columns = signal.at(block, slab);
        const float* dx = columns.total_dspike(signal.shares);
        for (size_t k = 0; k < columns.size(); ++k) {
          const uint32_t row = columns.cells()[k] / kSlab, lane = columns.cells()[k] % kSlab;
          dinput[batch_rows[row] * signal.senders + slab * kSlab + lane] = dx[k];
        }
      }
    });
  }

 private:
  void sort(const Wave& wave, int block, Scratch& scratch) {
    size_t entries = 0;
    for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
      entries += signal.rows[sample].entries(wave.steps(sample));
    }
    if (all_) entries += wave.rows(block) * signal.senders;
    signal.sort(wave, block, tuning_, entries, scratch,
                [&](auto visit)
                    __attribute__((always_inline)) { for_each_entry(wave, block, visit); });
  }

  template <class Visit>
  SPIKEPOD_INLINE void for_each_entry(const Wave& wave, int block, Visit visit) const {
    std::vector<bool> active(all_ ? signal.senders : 0);
    uint32_t row = 0;
    for (int sample = wave.begin(block); sample < wave.end(block); ++sample, ++row) {
      const Rows x = signal.rows[sample];
      for (int t = 0, steps = wave.steps(sample); t < steps; ++t, ++row) {
        for (int64_t k = x.start[t], end = x.start[t + 1]; k < end; ++k) {
          visit(row, x.index[k], kSpike, x.value ? x.value[k] : 1);
        }
        if (active.empty()) continue;
        active.assign(signal.senders, false);
        for (int64_t k = x.start[t]; k < x.start[t + 1]; ++k) active[x.index[k]] = true;
        for (int channel = 0; channel < signal.senders; ++channel) {
          if (!active[channel]) visit(row, channel, kNear, 0);
        }
      }
    }
  }

  const Tuning& tuning_;
  const int shares_;
  bool all_ = false;  // every input gets an entry
};

}  // namespace spikepod
