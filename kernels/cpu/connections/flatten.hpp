// Hands the last convolution's entries to a dense layer, and their gradients back.
#pragma once

#include "../map_lists.hpp"
#include "../runtime/packing.hpp"

namespace spikepod {

class Flatten {
 public:
  Flatten(MapSignal& from, Signal& to, const Tuning& tuning)
      : from_(from), to_(to), tuning_(tuning) {}

  void reserve(Memory& memory, const Pass& pass) {
    const size_t entries = from_.expected_entries(pass.wave);
    to_.reserve(memory, pass, tuning_, from_.expected);
    memory.reserve_each(samples_, pass.wave.samples, [&](Sample& own) {
      own.spikes.reserve(memory, pass, entries, to_.by_rows);
      memory.reserve(own.values, entries);
      if (pass.training) own.near.reserve(memory, pass, entries, to_.by_rows);
    });
  }

  // Builds one sample's lists by step.
  void list(const Pass& pass, int sample) {
    Sample& own = samples_[sample];
    const MapLists& maps = from_.samples[sample];
    float* values = own.values.resize(maps.size + kLanes);
    gather(own.spikes, pass, sample, &Run::spikes,
           [&](size_t at, uint32_t k) { store(values + at, load(&maps.values[k])); });
    to_.rows[sample] = own.spikes.rows(to_.lag, values);
    if (!pass.training) return;
    gather(own.near, pass, sample, &Run::near, [](size_t, uint32_t) {});
    if (!to_.by_rows) return;
    to_.listed_rows[sample] = {own.near.rows(to_.lag, nullptr), own.spikes.gradients.data(),
                               own.near.gradients.data()};
  }

  // Builds one block's lists by sender.
  void sort(const Wave& wave, int block, Scratch& scratch) {
    size_t entries = 0;
    for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
      entries += from_.samples[sample].size;
    }
    to_.sort(wave, block, tuning_, entries, scratch, [&](auto visit) {
      for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
        const Sample& own = samples_[sample];
        const auto visit_all = [&](const Lists& lists, Entry kind) {
          const uint32_t first_row = wave.row(block, sample);
          for (int64_t k = lists.start[1], end = lists.start[wave.steps(sample) + 1]; k < end;
               ++k) {
            lists.positions[k] = visit(first_row + lists.steps[k], lists.senders[k], kind,
                                       kind == kSpike ? own.values[k] : 0);
          }
        };
        visit_all(own.spikes, kSpike);
        visit_all(own.near, kNear);
      }
    });
  }

  // These two hand the gradients back to the maps.
  void from_columns(const Wave& wave, int block) {
    const Columns* columns = &to_.at(block, 0);
    std::vector<const float*> dspike(to_.slabs());
    for (int slab = 0; slab < to_.slabs(); ++slab)
      dspike[slab] = columns[slab].total_dspike(to_.shares);
    for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
      float* gradients = from_.samples[sample].gradients.data();
      for (const Lists* lists : {&samples_[sample].spikes, &samples_[sample].near}) {
        for (int64_t k = lists->start[1], end = lists->start[wave.steps(sample) + 1]; k < end;
             ++k) {
          gradients[lists->entries[k]] = dspike[lists->senders[k] / kSlab][lists->positions[k]];
        }
      }
    }
  }

  void from_rows(const Wave& wave, int sample) {
    float* gradients = from_.samples[sample].gradients.data();
    for (const Lists* lists : {&samples_[sample].spikes, &samples_[sample].near}) {
      for (int64_t k = lists->start[1], end = lists->start[wave.steps(sample) + 1 - to_.lag];
           k < end; ++k) {
        gradients[lists->entries[k]] = lists->gradients[k];
      }
    }
  }

 private:
  // One kind of a sample's entries. Step t has those from start[t + 1] on.
  struct Lists {
    Buffer<int64_t> start;
    Buffer<uint32_t> senders;
    // Only in training: each one's number in the maps' lists. Then its step and its number in its
    // columns, or else its gradient.
    Buffer<uint32_t> entries, steps, positions;
    Buffer<float> gradients;

    Rows rows(int lag, const float* values) const {
      return {&start[1 - lag], reinterpret_cast<const int32_t*>(senders.data()), values};
    }

    void reserve(Memory& memory, const Pass& pass, size_t size, bool by_rows) {
      memory.reserve(start, pass.wave.longest + 2);
      memory.reserve(senders, size + kLanes);
      if (!pass.training) return;
      memory.reserve(entries, size + kLanes);
      if (by_rows) return memory.reserve(gradients, size + kLanes);
      memory.reserve(steps, size + kLanes);
      memory.reserve(positions, size + kLanes);
    }
  };
  struct alignas(64) Sample {
    Lists spikes, near;
    Buffer<float> values;
  };

  // Joins one part of each run, a vector at a time, and calls also(its place, its first entry).
  template <class Also>
  void gather(Lists& lists, const Pass& pass, int sample, Span Run::* part, Also also) const {
    const MapLists& maps = from_.samples[sample];
    Memory memory(Memory::kAllocate);
    lists.reserve(memory, pass, maps.size, to_.by_rows);
    size_t size = lists.start[0] = 0;
    for (int t = -1; t < pass.wave.steps(sample); ++t) {
      from_.for_each_run(sample, t, 0, from_.height, [&](Run run) {
        const Span span = run.*part;
        for (uint32_t k = span.begin; k <= span.end; k += kLanes) {
          const size_t at = size + (k - span.begin);
          store(&lists.senders[at], from_.sender(load(&maps.places[k])));
          also(at, k);
          if (!pass.training) continue;
          if (!to_.by_rows) store(&lists.steps[at], IndexVec{} + uint32_t(t));
          store(&lists.entries[at], k + lane_numbers());
        }
        size += span.size();
      });
      lists.start[t + 2] = size;
    }
  }

  MapSignal& from_;
  Signal& to_;
  const Tuning& tuning_;
  std::vector<Sample> samples_;
};

}  // namespace spikepod
