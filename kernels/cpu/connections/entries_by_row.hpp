// A block's listed entries in the order of their rows, for backward passes over lists of synapses.
#pragma once

#include "../spike_lists.hpp"

namespace spikepod {

// Each row has a list of spikes, then one of near neurons. Those that dropout hides are in neither.
class alignas(64) EntriesByRow {
 public:
  struct Listed {
    uint32_t sender, position;  // in its columns
    float value;
  };
  struct Row {
    const Listed *spikes, *near, *end;
  };

  Row operator[](size_t row) const {
    const uint32_t* start = &start_[2 * row];
    return {entries_.data() + start[0], entries_.data() + start[1], entries_.data() + start[2]};
  }

  void reserve(Memory& memory, const Wave& wave, const Signal& x) {
    memory.reserve(start_, 2 * wave.largest_block + 2);
    memory.reserve(entries_, x.expected_listed * wave.largest_block * x.senders);
  }

  void sort(const Wave& wave, Signal& x, int block) {
    const size_t lists = 2 * wave.rows(block);
    uint32_t* start = start_.clear(lists + 2);
    const auto for_each_entry = [&](auto visit) {
      for (int from = 0; from < x.slabs(); ++from) {
        const Columns& columns = x.at(block, from);
        for (int list = 0; list < columns.lists(); ++list) {
          const uint32_t near = columns.begin(list, kNear), end = columns.begin(list, kMaskedNear);
          for (uint32_t k = columns.begin(list, kSpike); k < end; ++k) {
            const float value = x.scale * (x.valued ? columns.data()[k] : 1);
            visit(columns.cells()[k] / kSlab * 2 + (k >= near),
                  Listed{uint32_t(from * kSlab + list % kSlab), k, value});
          }
        }
      }
    };
    for_each_entry([=](uint32_t list, Listed) { ++start[list + 2]; });
    std::partial_sum(start, start + lists + 2, start);
    Listed* entries = entries_.resize(start[lists + 1]);
    for_each_entry([=](uint32_t list, Listed entry) { entries[start[list + 1]++] = entry; });
  }

 private:
  Buffer<uint32_t> start_;
  Buffer<Listed> entries_;
};

}  // namespace spikepod
