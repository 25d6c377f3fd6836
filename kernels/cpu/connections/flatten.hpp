// Hands the last convolution's entries to a dense layer, and their gradients back.
#pragma once

#include "../map_lists.hpp"

namespace spikepod {

class Flatten {
 public:
  Flatten(MapSignal& from, Signal& to, const Tuning& tuning)
      : from_(from), to_(to), tuning_(tuning) {}

  void reserve(Memory& memory, const Pass& pass) {
    const size_t entries = from_.expected_entries(pass.wave);
    to_.reserve(memory, pass, tuning_, from_.expected);
    memory.reserve_each(samples_, pass.wave.samples, [&](Lists& lists) {
      memory.reserve(lists.start, pass.wave.longest + 1);
      memory.reserve(lists.index, entries);
      memory.reserve(lists.value, entries);
      if (pass.training) memory.reserve(lists.positions, entries);
    });
  }

  // Builds one sample's lists by step.
  void list(const Wave& wave, int sample) {
    Lists& lists = samples_[sample];
    const MapLists& maps = from_.samples[sample];
    int32_t* index = lists.index.resize(maps.size);
    float* value = lists.value.resize(maps.size);
    int64_t count = lists.start[0] = 0;
    for (int t = 0; t < wave.steps(sample); ++t) {
      for (int y = 0; y < from_.height; ++y) {
        const Run run = maps.runs[t - to_.lag][y];
        for (uint32_t k = run.begin; k < run.spikes_end; ++k, ++count) {
          index[count] = from_.sender(y, maps.places[k]);
          value[count] = maps.values[k];
        }
      }
      lists.start[t + 1] = count;
    }
    to_.rows[sample] = {lists.start.data(), index, value};
  }

  // Builds one block's lists by sender.
  void sort(const Wave& wave, int block) {
    double entries = 0;
    for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
      entries += from_.samples[sample].size;
      samples_[sample].positions.resize(from_.samples[sample].size);
    }
    to_.sort(wave, block, tuning_, entries, [&](auto visit) {
      for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
        const float* values = from_.samples[sample].values.data();
        uint32_t* positions = samples_[sample].positions.data();
        for (uint32_t t = 0, row = wave.row(block, sample); int(t) < wave.steps(sample); ++t) {
          from_.for_each_entry(sample, t, [&](uint32_t k, uint32_t sender, bool spike) {
            positions[k] = visit(row + t, sender, spike ? kSpike : kNear, spike ? values[k] : 0);
          });
        }
      }
    });
  }

  void backward(const Wave& wave, int block) {
    const Columns* columns = &to_.at(block, 0);
    for (int slab = 0; slab < to_.slabs(); ++slab) columns[slab].total_dspike(to_.shares);
    for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
      float* gradients = from_.samples[sample].gradients.data();
      const uint32_t* positions = samples_[sample].positions.data();
      for (int t = 0; t < wave.steps(sample); ++t) {
        from_.for_each_entry(sample, t, [&](uint32_t k, uint32_t sender, bool) {
          gradients[k] = columns[sender / kSlab].dspike(0)[positions[k]];
        });
      }
    }
  }

 private:
  struct alignas(64) Lists {
    Buffer<int64_t> start;
    Buffer<int32_t> index;
    Buffer<float> value;
    Buffer<uint32_t> positions;  // of each entry, in its columns
  };

  MapSignal& from_;
  Signal& to_;
  const Tuning& tuning_;
  std::vector<Lists> samples_;
};

}  // namespace spikepod
