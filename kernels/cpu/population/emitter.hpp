// Turns a population's words of spike bits into the lists that the next layer reads.
#pragma once

#include "../spike_lists.hpp"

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
        capped_(population_.slots < size_ || settings.tuning.fixed_activity) {
    const LayerSettings& next = settings.layers[index + 1];
    signal.senders = size_;
    signal.lag = next.connection.lag;
    signal.shares = Split(next.population.size, settings).shares;
    signal.expected_spikes = within_cap(settings.expected.fired);
  }

  Signal signal;
  SpikeCounts counts;
  bool capped() const { return capped_; }
  float firing_rate(int sample) const {
    return double(lists_[sample].fired) / wave_->steps(sample) / size_;
  }

  void reserve(Memory& memory, const Pass& pass) {
    const Wave& wave = pass.wave;
    const double listed = within_cap(settings_.expected.listed);
    signal.reserve(memory, pass, settings_.tuning, listed);
    for (Set set : {kFired, capped_ ? kSent : kFired, kListed}) {
      memory.reserve(bits_[set], slabs_ * wave.rows());
    }
    memory.reserve(last_sent_, size_t(wave.samples) * slabs_);
    memory.reserve_each(lists_, wave.samples, [&](Lists& lists) {
      memory.reserve(lists.start, wave.longest + 1);
      memory.reserve(lists.index, (signal.expected_spikes * wave.longest + 1) * size_);
    });
    if (!pass.training) return;
    memory.reserve_each(pass.scratch, settings_.tuning.threads, [&](Scratch& scratch) {
      const size_t entries = listed * wave.largest_block * width_of(size_, 0);
      memory.reserve(scratch.cells, entries);
      memory.reserve(scratch.membranes, entries);
      memory.reserve(scratch.kinds, entries);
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

    Bits* operator[](int slab) const { return first + slab * stride; }

    // Writes the neurons of one step to `out`, which needs three places to spare, and counts them.
    int list(int t, int32_t* out) const {
      int32_t* end = out;
      for (int slab = 0; slab < slabs; ++slab)
        end = append_bits((*this)[slab][t], slab * kSlab, end);
      return end - out;
    }
  };
  Words words(Set set, int sample) const { return {bits(set, 0, sample), wave_->rows(), slabs_}; }

  // Deals out one step's slots: spikes first, then near neurons, lowest index first.
  void apply_cap(int sample, int t) {
    if (settings_.tuning.fixed_activity) return fill_slots(sample, t);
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

  // Gathers one sample's listed entries. A thread calls it for each sample of a block in turn, and
  // after the last they go into the signal.
  void collect(const float* membranes, int slab, int block, int sample, Scratch& scratch) {
    const Bits *listed = bits(kListed, slab, sample), *sent = bits(kSent, slab, sample);
    const int steps = wave_->steps(sample);
    const size_t count = sample == wave_->begin(block) ? 0 : scratch.collected;
    size_t end = count;
    for (int t = 0; t < steps; ++t) end += __builtin_popcountll(listed[t]);
    uint32_t* cells = scratch.cells.grow(end + 3, count);
    float* v = scratch.membranes.grow(end, count);
    uint8_t* kinds = scratch.kinds.grow(end, count);
    uint32_t* next = cells + count;
    for (int t = 0; t < steps; ++t) next = append_bits(listed[t], t * kSlab, next);
    const uint32_t first = wave_->row(block, sample) * kSlab;
    const unsigned key = dropout_key(seed_, index_, first_place_ + sample);
    // Two loops, so that the compiler can draw for a vector of entries at a time.
    const unsigned cutoff = cutoff_, size = size_, lowest = slab * kSlab;
    if (!masks_) std::fill(kinds + count, kinds + end, 0);
    for (size_t k = masks_ ? count : end; k < end; ++k) {
      kinds[k] = dropped_out(key, cutoff, cells[k] / kSlab, size, lowest + cells[k] % kSlab);
    }
    for (size_t k = count; k < end; ++k) {
      const uint32_t cell = cells[k], spike = sent[cell / kSlab] >> cell % kSlab & 1;
      v[k] = membranes[cell];
      cells[k] = cell + first;
      kinds[k] ^= kNear - spike;  // a branch would be a coin toss
    }
    scratch.collected = end;
    if (sample + 1 == wave_->end(block)) sort(scratch, slab, block);
  }

  // Builds the lists by step, and counts.
  void end_wave(const Pass& pass) {
    pass.run(wave_->samples, [&](int sample, Scratch&) { build_rows(sample); });
    for (int sample = 0; sample < wave_->samples; ++sample) {
      counts.fired += lists_[sample].fired;
      counts.dropped += lists_[sample].fired - lists_[sample].sent;
    }
    for (int i = 0; pass.training && i < wave_->blocks * slabs_; ++i) {
      counts.listed += signal.columns[i].size();
    }
    for_each_carried(pass, [](Bits word, int lane, float& sent) { sent = word >> lane & 1; });
  }

  // Marks the wave's spikes in an array of the shape (samples, steps, size).
  void draw(const Pass& pass, bool* raster) const {
    std::vector<int32_t> fired(size_ + 3);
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

  // Sorts a block's collected entries by sender, and keeps their surrogates.
  void sort(const Scratch& scratch, int slab, int block) {
    Columns& columns = signal.at(block, slab);
    const size_t rows = wave_->rows(block), count = scratch.collected;
    columns.clear(rows, settings_.tuning.rows_a_band(count, rows, width_of(size_, slab)));
    for (size_t k = 0; k < count; ++k) columns.count(scratch.cells[k], scratch.kinds[k]);
    columns.allocate(signal.shares);
    for (size_t k = 0; k < count; ++k) {
      columns.place(scratch.cells[k], scratch.kinds[k], scratch.membranes[k]);
    }
    const ReadoutUnits& shared = settings_.readout;
    for (float *v = columns.data(), *end = v + count; v < end; v += kLanes) {
      store(v, surrogate(shared.surrogate, shared.slope, load(v) - population_.threshold));
    }
  }

  void build_rows(int sample) {
    Lists& lists = lists_[sample];
    lists.fired = count_bits(kFired, sample);
    lists.sent = capped_ ? count_bits(kSent, sample) : lists.fired;
    int64_t* start = lists.start.data();
    int32_t* index = lists.index.resize(lists.sent + size_ + 3);
    const unsigned key = dropout_key(seed_, index_, first_place_ + sample);
    const int steps = wave_->steps(sample);
    const Words sent = words(kSent, sample);
    const bool masks = masks_;
    const unsigned cutoff = cutoff_, size = size_;
    start[0] = 0;
    for (int t = 0; t < steps; ++t) {
      int32_t* list = index + start[t];
      const int step = t - signal.lag, count = sent.list(step, list);
      int kept = masks ? 0 : count;
      for (int k = 0; masks && k < count; ++k) {
        list[kept] = list[k];
        kept += !dropped_out(key, cutoff, step, size, list[k]);
      }
      start[t + 1] = start[t] + kept;
    }
    signal.rows[sample] = {start, index, nullptr};
    for (int slab = 0; slab < slabs_; ++slab) {
      last_sent_[size_t(sample) * slabs_ + slab] = bits(kSent, slab, sample)[steps - 1];
    }
  }

  // Fixed activity: one pseudo-random spike in each of `slots` equal stretches of the layer.
  void fill_slots(int sample, int t) {
    for (int slab = 0; slab < slabs_; ++slab) bits(kSent, slab, sample)[t] = 0;
    const unsigned key = spikepod::draw(dropout_key(seed_, index_, sample), t);
    const uint64_t stretch = (uint64_t(size_) << 16) / population_.slots;
    for (int slot = 0; slot < population_.slots; ++slot) {
      const uint64_t low = slot * stretch >> 16, high = (slot + 1) * stretch >> 16;
      const int neuron = low + ((high - low) * spikepod::draw(key, slot) >> 32);
      bits(kSent, neuron / kSlab, sample)[t] |= Bits{1} << neuron % kSlab;
    }
    for (int slab = 0; slab < slabs_; ++slab) {
      bits(kFired, slab, sample)[t] = bits(kListed, slab, sample)[t] = bits(kSent, slab, sample)[t];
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
};

}  // namespace spikepod
