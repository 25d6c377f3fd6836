// Stands in for the readout where the output is what the last hidden layer sends, of the shape
// (samples, steps, senders).
#pragma once

#include "spike_lists.hpp"

namespace spikepod {

class Outlet {
 public:
  explicit Outlet(Signal& x) : x_(x) {}

  // The output comes cleared.
  void forward(const Pass& pass) const {
    pass.run(pass.wave.samples, [&](int sample, Scratch&) {
      const Rows rows = x_.rows[sample];
      for (int t = 0; t < pass.wave.steps(sample); ++t) {
        float* row = pass.output + place(pass, sample, t);
        for (int64_t k = rows.start[t]; k < rows.start[t + 1]; ++k) {
          row[rows.index[k]] += x_.scale * (rows.value ? rows.value[k] : 1);
        }
      }
    });
  }

  // Gives each listed entry that dropout let through its ∂L/∂s, all in the first share.
  void backward(const Pass& pass) const {
    const Wave& wave = pass.wave;
    pass.run(wave.blocks, [&](int block, Scratch&) {
      std::vector<size_t> places;  // of each row of the block
      for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
        for (int t = 0; t <= wave.steps(sample); ++t) places.push_back(place(pass, sample, t));
      }
      for (int slab = 0; slab < x_.slabs(); ++slab) {
        const Columns& columns = x_.at(block, slab);
        const float* doutput = pass.doutput + slab * kSlab;
        float* dspike = columns.dspike(0);
        std::fill_n(dspike, x_.shares * columns.padded_size(), 0);
        for (int list = 0; list < columns.lists(); ++list) {
          for (size_t k = columns.begin(list, kSpike); k < columns.begin(list, kMaskedNear); ++k) {
            dspike[k] = doutput[places[columns.cells()[k] / kSlab] + columns.cells()[k] % kSlab];
          }
        }
      }
    });
  }

 private:
  size_t place(const Pass& pass, int sample, int t) const {
    const Wave& wave = pass.wave;
    return (size_t(wave.first_sample + sample) * pass.batch.steps + wave.first_step + t) *
           x_.senders;
  }

  Signal& x_;
};

}  // namespace spikepod
