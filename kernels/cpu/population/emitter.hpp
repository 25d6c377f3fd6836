// Turns a population's words of spike bits into the lists that the next layer reads.
#pragma once

#include "listed.hpp"

namespace spikepod {

class Emitter {
 public:
  // Each is a word for each slab, sample and step. `sent` are the spikes that found a slot.
  enum Set { kFired, kSent, kListed };

  Emitter(const Settings& settings, int index)
      : settings_(settings),
        population_(settings.layers[index].population),
        index_(index),
        size_(population_.size),
        slabs_(slabs_for(size_)),
        cutoff_(population_.dropout * 0x1p32),
        capped_(population_.slots < size_ && !settings.tuning.lifts_caps) {
    const LayerSettings& next = settings.layers[index + 1];
    signal.senders = size_;
    signal.lag = next.connection.lag;
    signal.shares = Split(settings, index + 1).shares;
    signal.expected_spikes = within_cap(settings.expected.fired);
  }

  Signal signal;
  SpikeCounts counts;
  bool capped() const { return capped_; }
  bool fixed() const { return settings_.tuning.fixed_activity; }
  float firing_rate(int sample) const {
    return double(lists_[sample].fired) / wave_->steps(sample) / size_;
  }

  void reserve(Memory& memory, const Pass& pass) {
    const Wave& wave = pass.wave;
    const double listed = within_cap(settings_.expected.listed);
    signal.reserve(memory, pass, settings_.tuning, listed, true);
    for (Set set : {kFired, capped_ ? kSent : kFired, kListed}) {
      memory.reserve(bits_[set], slabs_ * wave.rows());
    }
    memory.reserve(last_sent_, size_t(wave.samples) * slabs_);
    memory.reserve_each(lists_, wave.samples, [&](Lists& lists) {
      memory.reserve(lists.start, wave.longest + 1);
      memory.reserve(lists.index, (signal.expected_spikes * wave.longest + 1) * size_);
    });
    if (!pass.training) return;
    memory.reserve_each(listed_, size_t(wave.samples) * slabs_, [&](Listed& own) {
      own.reserve(memory, listed * wave.longest * width_of(size_, 0));
    });
  }

  void begin_wave(const Pass& pass) {
    wave_ = &pass.wave;
    masks_ = pass.training && cutoff_;
    seed_ = pass.seed;
    first_place_ = pass.share.first + wave_->first_sample;
    signal.scale = masks_ ? 1 / (1 - population_.dropout) : 1;
    if (wave_->first_step > 0) return;
    last_sent_.clear(size_t(wave_->samples) * slabs_);
    for_each_carried(pass,
                     [](Bits& word, int lane, float sent) { word |= Bits{sent != 0} << lane; });
  }

  // The word of a sample's first step. The one before it holds the step before.
  Bits* bits(Set set, int slab, int sample) const {
    const auto& words = bits_[set == kSent && !capped_ ? kFired : set];
    return &words[slab * wave_->rows() + wave_->row(sample) + 1];
  }
  void begin_sample(int slab, int sample, Bits fired_before) {
    bits(kFired, slab, sample)[-1] = fired_before;
    bits(kSent, slab, sample)[-1] = last_sent_[size_t(sample) * slabs_ + slab];
  }

  // One sample's words of a set: [slab][step].
  struct Words {
    Bits* first;
    size_t stride;
    int slabs;
    size_t usual;  // the bits in 64 words, which only sets the pace

    Bits* operator[](int slab) const { return first + slab * stride; }

    // Writes the neurons of one step to `out`, which needs `room` for the layer, and counts them.
    SPIKEPOD_INLINE int list(int t, int32_t* out) const {
      return with_burst(usual, 64, [&](auto burst) __attribute__((always_inline)) {
        int32_t* end = out;
        for (int slab = 0; slab < slabs; ++slab) {
          end = append_bits<burst>((*this)[slab][t], slab * kSlab, end);
        }
        return int(end - out);
      });
    }

    // The same for `steps` from `from` on, where most words are zero, with `start` after its first.
    // It lists the other words, and then from the end replaces each by its bits.
    void list_few(int from, int steps, int64_t* start, uint32_t* out) const {
      const Words own = {first + from, stride, slabs};
      size_t count = 0, bits = 0;
      for (int t = 0; t < steps; start[++t] = bits) {
        for (size_t k = t, end = own.slabs * own.stride; k < end; k += own.stride) {
          const Bits word = own.first[k];
          out[count] = k, count += word != 0, bits += __builtin_popcountll(word);
        }
      }
      while (count-- > 0) {
        const uint32_t k = out[count], lowest = k / uint32_t(own.stride) * kSlab;
        Bits word = own.first[k];
        uint32_t* next = out + (bits -= __builtin_popcountll(word));
        for (; word; word &= word - 1) *next++ = lowest + lowest_bit(word);
      }
    }
  };
  Words words(Set set, int sample) const {
    return {bits(set, 0, sample), wave_->rows(), slabs_, usual_[set == kListed]};
  }
  size_t room() const { return size_ + std::max(kLanes, kLongestBurst); }

  // Deals out one step's slots: spikes first, then near neurons, lowest index first.
  void apply_cap(int sample, int t) {
    if (fixed()) return fill_slots(sample, t, 0, slabs_);
    int free = population_.slots;
    const auto take = [&free](Bits wanted) {
      if (free == 0) return Bits{0};
      for (int extra = __builtin_popcountll(wanted) - free; extra > 0; --extra) {
        wanted ^= Bits{1} << (63 - __builtin_clzll(wanted));
      }
      free -= __builtin_popcountll(wanted);
      return wanted;
    };
    for (int s = 0; s < slabs_; ++s) bits(kSent, s, sample)[t] = take(bits(kFired, s, sample)[t]);
    for (int s = 0; s < slabs_; ++s) {
      Bits& listed = bits(kListed, s, sample)[t];
      listed = bits(kSent, s, sample)[t] | take(listed & ~bits(kFired, s, sample)[t]);
    }
  }

  // Fixed activity: one pseudo-random spike in each of `slots` equal stretches of the layer. This
  // fills the slabs first … end − 1.
  void fill_slots(int sample, int t, int first, int end) {
    for (int slab = first; slab < end; ++slab) bits(kSent, slab, sample)[t] = 0;
    const unsigned key = spikepod::draw(key_of(sample), t);
    const uint64_t stretch = (uint64_t(size_) << 16) / population_.slots;
    const uint64_t lowest = uint64_t(first) * kSlab, beyond = uint64_t(end) * kSlab;
    for (int slot = (lowest << 16) / stretch; slot < population_.slots; ++slot) {
      const uint64_t low = slot * stretch >> 16, high = (slot + 1) * stretch >> 16;
      const uint64_t neuron = low + ((high - low) * spikepod::draw(key, slot) >> 32);
      if (neuron >= beyond) break;
      if (neuron >= lowest) bits(kSent, neuron / kSlab, sample)[t] |= Bits{1} << neuron % kSlab;
    }
    for (int slab = first; slab < end; ++slab) {
      bits(kFired, slab, sample)[t] = bits(kListed, slab, sample)[t] = bits(kSent, slab, sample)[t];
    }
  }

  // Keeps one sample's listed entries, with their surrogates.
  void collect(const float* membranes, int slab, int sample) {
    Listed& own = listed_[size_t(slab) * wave_->samples + sample];
    own.collect(bits(kListed, slab, sample), bits(kSent, slab, sample), membranes,
                wave_->steps(sample));
    if (masks_) own.drop_out(key_of(sample), cutoff_, size_, slab * kSlab);
    const ReadoutUnits shared = settings_.readout;
    const float threshold = population_.threshold;
    for (float *v = own.slopes.data(), *end = v + own.count; v < end; v += kLanes) {
      store(v, surrogate(shared.surrogate, shared.slope, load(v) - threshold));
    }
  }
  const Listed& listed(int slab, int sample) const {
    return listed_[size_t(slab) * wave_->samples + sample];
  }

  // Builds the lists by step and by sender, and counts.
  void end_wave(const Pass& pass) {
    const int samples = wave_->samples, blocks = wave_->blocks;
    const int sorts = pass.training ? slabs_ * blocks : 0;
    // The entries hold every spike, and lately came at under one in two words. Sorting replaces
    // them, so rows that are built from them take a phase before it.
    const bool few =
        pass.training && pass.grad_threshold <= 1 && !capped_ && !signal.lag && usual_[true] < 32;
    if (few) pass.run(samples, [&](int sample, Scratch&) { rows_from_entries(sample); });
    const int rows = few ? 0 : samples, tasks = std::max(rows, sorts);
    pass.run(tasks, [&](int task, Scratch& scratch) {
      for (int k = start_of(task, tasks, sorts); k < start_of(task + 1, tasks, sorts); ++k) {
        sort(k / blocks, k % blocks, scratch);
      }
      for (int k = start_of(task, tasks, rows); k < start_of(task + 1, tasks, rows); ++k) {
        build_rows(k);
      }
    });
    size_t sent = 0, listed = 0;
    for (int sample = 0; sample < samples; ++sample) {
      counts.fired += lists_[sample].fired;
      counts.dropped += lists_[sample].fired - lists_[sample].sent;
      sent += lists_[sample].sent;
    }
    for (int k = 0; k < sorts; ++k) listed += signal.columns[k].size();
    counts.listed += listed;
    usual_[false] = 64 * sent / (slabs_ * wave_->rows());
    if (pass.training) usual_[true] = 64 * listed / (slabs_ * wave_->rows());
    for_each_carried(pass, [](Bits word, int lane, float& sent) { sent = word >> lane & 1; });
  }

  // Marks the wave's spikes in an array of the shape (samples, steps, size).
  void draw(const Pass& pass, bool* raster) const {
    std::vector<int32_t> fired(room());
    for (int sample = 0; sample < wave_->samples; ++sample) {
      size_t row = size_t(wave_->first_sample + sample) * pass.batch.steps + wave_->first_step;
      for (int t = 0; t < wave_->steps(sample); ++t, ++row) {
        for (int k = words(kFired, sample).list(t, fired.data()); k-- > 0;) {
          raster[row * size_ + fired[k]] = true;
        }
      }
    }
  }

 private:
  struct alignas(64) Lists {
    Buffer<int64_t> start;
    Buffer<int32_t> index;
    int64_t fired = 0, sent = 0;
  };

  double within_cap(double share) const {
    return std::min(share, double(population_.slots) / size_);
  }

  // Calls visit(word of `last_sent_`, lane, carried) on each neuron of each sample of the wave.
  template <class Visit>
  void for_each_carried(const Pass& pass, Visit visit) {
    if (pass.carried.empty()) return;
    float* carried = pass.carried[index_].sent + size_t(wave_->first_sample) * size_;
    for (size_t sample = 0; sample < size_t(wave_->samples); ++sample) {
      for (int i = 0; i < size_; ++i) {
        visit(last_sent_[sample * slabs_ + i / kSlab], i % kSlab, *carried++);
      }
    }
  }

  int64_t count_bits(Set set, int sample) const {
    int64_t total = 0;
    for (int slab = 0, steps = wave_->steps(sample); slab < slabs_; ++slab) {
      const Bits* words = bits(set, slab, sample);
      for (int t = 0; t < steps; ++t) total += __builtin_popcountll(words[t]);
    }
    return total;
  }

  unsigned key_of(int sample) const { return dropout_key(seed_, index_, first_place_ + sample); }

  // Sorts a block's listed entries by sender.
  void sort(int slab, int block, Scratch& scratch) {
    Columns& columns = signal.at(block, slab);
    const auto for_each_sample = [&](auto visit) {
      for (int sample = wave_->begin(block); sample < wave_->end(block); ++sample) {
        visit(listed(slab, sample), wave_->row(block, sample) * kSlab);
      }
    };
    size_t count = 0;
    for_each_sample([&](const Listed& own, uint32_t) { count += own.count; });
    const size_t rows = wave_->rows(block);
    columns.clear(rows, settings_.tuning.rows_a_band(count, rows, width_of(size_, slab)));
    uint32_t* ranks = scratch.ranks.resize(count);
    for_each_sample([&](const Listed& own, uint32_t first) {
      columns.count_all(own.places.data(), own.count, first, ranks);
      ranks += own.count;
    });
    columns.allocate(signal.shares, false);
    ranks -= count;
    for_each_sample([&](const Listed& own, uint32_t first) {
      columns.place_all(own.places.data(), own.count, first, ranks);
      ranks += own.count;
    });
  }

  // Takes out the spikes that dropout hides. The lists come a vector after their place.
  void drop_out(Lists& lists, int steps, unsigned key) const {
    uint32_t *const first = reinterpret_cast<uint32_t*>(lists.index.data()), *kept = first;
    int64_t* start = lists.start.data();
    const unsigned cutoff = cutoff_, size = size_;
    unsigned first_draw = -signal.lag * size;
    for (int64_t t = 0, begin = 0; t < steps; ++t, first_draw += size) {
      const int64_t end = start[t + 1];
      do {
        const IndexVec neurons = load(first + kLanes + begin);
        const int count = std::min<int64_t>(kLanes, end - begin);
        const Flags passes = at_least(draw_each(key, first_draw + neurons), cutoff);
        append(kept, passes & ((1u << count) - 1), neurons);
        begin += count;
      } while (begin < end);
      start[t + 1] = kept - first;
    }
  }

  void build_rows(int sample) {
    Lists& lists = lists_[sample];
    lists.fired = count_bits(kFired, sample);
    lists.sent = capped_ ? count_bits(kSent, sample) : lists.fired;
    int64_t* start = lists.start.data();
    int32_t* index = lists.index.resize(lists.sent + room() + kLanes);
    const int steps = wave_->steps(sample), lag = signal.lag;
    Words sent = words(kSent, sample);
    sent.usual = 64 * lists.sent / (size_t(slabs_) * (steps + 1));
    start[0] = 0;
    int32_t* list = masks_ ? index + kLanes : index;
    if (3 * lists.sent < int64_t{slabs_} * steps) {
      sent.list_few(-lag, steps, start, reinterpret_cast<uint32_t*>(list));
    } else {
      for (int t = 0; t < steps; ++t) start[t + 1] = start[t] + sent.list(t - lag, list + start[t]);
    }
    if (masks_) drop_out(lists, steps, key_of(sample));
    end_rows(sample);
  }

  // The same by a counting sort of the listed entries, with no cap or lag. An entry that the next
  // layer does not hear goes to a spare place.
  void rows_from_entries(int sample) {
    Lists& lists = lists_[sample];
    const int steps = wave_->steps(sample);
    int64_t *const start = lists.start.data(), fired = 0;
    for (int slab = 0; slab < slabs_; ++slab) {
      const uint32_t* entries = listed(slab, sample).places.data();
      prefetch_line(entries), prefetch_line(entries + 16);
    }
    std::fill_n(start, steps + 1, 0);
    for (int slab = 0; slab < slabs_; ++slab) {
      const Listed& own = listed(slab, sample);
      for (const uint32_t *entry = own.places.data(), *end = entry + own.count; entry < end;
           ++entry) {
        start[*entry / (kSlab * kEntryKinds)] += *entry % kEntryKinds == kSpike;
        fired += *entry % kEntryKinds <= kSpike;
      }
    }
    std::partial_sum(start, start + steps + 1, start);
    lists.sent = lists.fired = fired;
    const int64_t spare = start[steps];
    int32_t* const index = lists.index.resize(fired + room() + kLanes);
    for (int slab = slabs_; slab-- > 0;) {
      const Listed& own = listed(slab, sample);
      for (const uint32_t *first = own.places.data(), *entry = first + own.count;
           entry-- > first;) {
        const uint32_t cell = *entry / kEntryKinds;
        const int64_t heard = *entry % kEntryKinds == kSpike, at = start[cell / kSlab] -= heard;
        index[spare + (-heard & (at - spare))] = slab * kSlab + cell % kSlab;
      }
    }
    end_rows(sample);
  }

  void end_rows(int sample) {
    const int steps = wave_->steps(sample);
    signal.rows[sample] = {lists_[sample].start.data(), lists_[sample].index.data(), nullptr};
    for (int slab = 0; slab < slabs_; ++slab) {
      last_sent_[size_t(sample) * slabs_ + slab] = bits(kSent, slab, sample)[steps - 1];
    }
  }

  const Settings& settings_;
  const PopulationSettings& population_;
  const int index_, size_, slabs_;
  const unsigned cutoff_;
  const bool capped_;
  const Wave* wave_ = nullptr;
  bool masks_ = false;  // some spikes from the next layer, by dropout
  unsigned seed_ = 0;
  int first_place_ = 0;  // of the wave in the whole batch
  HugeBuffer<Bits> bits_[3];
  Buffer<Bits> last_sent_;
  std::vector<Lists> lists_;
  std::vector<Listed> listed_;  // [slab][sample]
  size_t usual_[2] = {};        // spikes, and entries in training, lately: see `Words`
};

}  // namespace spikepod
