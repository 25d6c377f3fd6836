// One sample's lists, regrouped for a very active layer: first every step's spikes from the lowest
// senders, then those from the next. A band's weights then stay in the L1 cache, where a row costs
// no more than it would in a dense product.
#pragma once

#include <numeric>

#include "../spike_lists.hpp"

namespace spikepod {

class Bands {
 public:
  int count() const { return count_; }
  Rows operator[](int band) const {
    return {start_.data() + size_t(band) * steps_, index_.data(),
            valued_ ? value_.data() : nullptr};
  }

  void reserve(Memory& memory, int steps, int senders, int band_senders, size_t entries,
               bool valued) {
    memory.reserve(start_, ceil_div(senders, band_senders) * steps + 2);
    memory.reserve(index_, entries);
    memory.reserve(value_, valued ? entries : 0);
  }

  void regroup(Rows x, int steps, int senders, int band_senders) {
    const Divider band_of(band_senders);
    count_ = band_of(senders - 1) + 1;
    steps_ = steps;
    valued_ = x.value;
    Memory memory(Memory::kAllocate);
    reserve(memory, steps, senders, band_senders, x.entries(steps), valued_);
    const size_t lists = size_t(count_) * steps;
    int64_t* start = start_.clear(lists + 2);
    int32_t* index = index_.data();
    float* value = value_.data();
    for (int t = 0; t < steps; ++t) {
      for (int64_t k = x.start[t], end = x.start[t + 1]; k < end; ++k) {
        ++start[size_t(band_of(x.index[k])) * steps + t + 2];
      }
    }
    std::partial_sum(start, start + lists + 2, start);
    for (int t = 0; t < steps; ++t) {
      for (int64_t k = x.start[t], end = x.start[t + 1]; k < end; ++k) {
        const int64_t at = start[size_t(band_of(x.index[k])) * steps + t + 1]++;
        index[at] = x.index[k];
        if (x.value) value[at] = x.value[k];
      }
    }
  }

 private:
  int count_ = 0, steps_ = 0;
  bool valued_ = false;
  Buffer<int64_t> start_;
  Buffer<int32_t> index_;
  Buffer<float> value_;
};

}  // namespace spikepod
