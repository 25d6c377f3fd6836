// Stands in for the readout where the output is what the last hidden layer sends, of the shape
// (samples, steps, senders).
#pragma once

#include "spike_lists.hpp"

namespace spikepod {

class Outlet {
 public:
  explicit Outlet(Signal& x) : x_(x) {}

  // The output comes cleared. In training, a listed neuron that does not spike gets −0.
  void forward(const Pass& pass) const {
    if (pass.training) {
      for_each_listed(pass, kNear,
                      [&](const Columns&, size_t, size_t at) { pass.output[at] = -0.0f; });
    }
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

  // All of ∂L/∂s goes in the first share.
  void backward(const Pass& pass) const {
    pass.run(pass.wave.blocks * x_.slabs(), [&](int k, Scratch&) {
      std::fill_n(x_.columns[k].dspike(0), x_.shares * x_.columns[k].padded_size(), 0);
    });
    for_each_listed(pass, kSpike, [&](const Columns& columns, size_t k, size_t at) {
      columns.dspike(0)[k] = pass.doutput[at];
    });
  }

 private:
  // Calls visit(columns, position, place in the output) on the entries from the kind `first` on,
  // but for those that dropout hides.
  template <class Visit>
  void for_each_listed(const Pass& pass, Entry first, Visit visit) const {
    const Wave& wave = pass.wave;
    pass.run(wave.blocks, [&](int block, Scratch&) {
      std::vector<size_t> places;  // of each row of the block
      for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
        for (int t = 0; t <= wave.steps(sample); ++t) places.push_back(place(pass, sample, t));
      }
      for (int slab = 0; slab < x_.slabs(); ++slab) {
        const Columns& columns = x_.at(block, slab);
        for (int list = 0; list < columns.lists(); ++list) {
          for (size_t k = columns.begin(list, first); k < columns.begin(list, kMaskedNear); ++k) {
            const uint32_t cell = columns.cells()[k];
            visit(columns, k, places[cell / kSlab] + slab * kSlab + cell % kSlab);
          }
        }
      }
    });
  }

  size_t place(const Pass& pass, int sample, int t) const {
    const size_t row = size_t(pass.wave.first_sample + sample) * pass.batch.steps;
    return (row + pass.wave.first_step + t) * x_.senders;
  }

  Signal& x_;
};

}  // namespace spikepod
