// A delay for each sender only moves entries, so the products stay those of products.hpp. Forward
// they read lists by the step of arrival, and backward each entry's cell of arrival. One more sum
// of rows gives the delays' gradient:
//
//   dd[sender] += W[sender] · Σ over the sender's spikes (dI[row + 1] − dI[row − 1]) / 2
#pragma once

#include "delay_line.hpp"
#include "products.hpp"

namespace spikepod {

class SenderDelays {
 public:
  SenderDelays(const ConnectionSettings& connection, const Split& split, const Tuning& tuning,
               int layer, int slot)
      : tensor(*connection.delay, Split(connection.senders), 1),
        line(connection, layer, slot),
        split_(split),
        threads_(tuning.threads),
        senders_(connection.senders),
        lag_(connection.lag) {}

  Tensor tensor;
  DelayLine line;

  const int32_t* steps() const { return steps_.data(); }

  void reserve(Memory& memory, const Pass& pass, const Signal& x) {
    const Wave& wave = pass.wave;
    line.reserve(memory, pass);
    memory.reserve(steps_, senders_);
    if (!pass.training) return;
    memory.reserve(ends_, wave.rows());
    memory.reserve_each(moved_, size_t(wave.blocks) * x.slabs(), [&](Moved& moved) {
      const size_t entries = x.expected_listed * wave.largest_block * senders_ / x.slabs();
      memory.reserve(moved.cells, entries);
      memory.reserve(moved.differences, entries);
    });
    if (!tensor.param.trained) return;
    memory.reserve(parts_, parts() * senders_);
    memory.reserve_each(pass.scratch, threads_, [&](Scratch& own) {
      memory.reserve(own.tile, (wave.largest_block + 1) * kSlab);
    });
  }

  void begin_forward() {
    for (int j = 0; j < senders_; ++j) steps_[j] = whole_steps(tensor.value(0)[j], line.longest);
  }

  // Finds where each entry of x's columns arrives. What is lost goes to its sample's row of zeros.
  void begin_backward(const Pass& pass, Signal& x) {
    const Wave& wave = pass.wave;
    if (tensor.param.trained) parts_.clear(parts() * senders_);
    pass.run(wave.blocks, [&](int block, Scratch&) {
      // Samples of one length need no table, and so entries move a vector at a time.
      const int32_t each = wave.longest + 1, samples = wave.end(block) - wave.begin(block);
      if (wave.rows(block) == size_t(each) * samples && wave.rows(block) < kExactInFloats) {
        return move(wave, x, block, [each, inverse = 1.0f / each](int32_t row) {
          return int32_t((row + 0.5f) * inverse) * each + each - 1;
        });
      }
      int32_t* ends = &ends_[wave.row(wave.begin(block))];
      for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
        const int32_t first = wave.row(block, sample), steps = wave.steps(sample);
        std::fill_n(ends + first, steps + 1, first + steps);
      }
      move(wave, x, block, [ends](int32_t row) { return ends[row]; });
    });
  }
  const uint32_t* cells(int block, int from) const {
    return moved_[size_t(block) * slabs_for(senders_) + from].cells.data();
  }

  // From a block's tile of ∂L/∂I: the delays' gradient, and that of W from spikes in no column.
  // The connection hears x's spikes from the kind `first` on, each times `scale`.
  // The differences overwrite `scratch.tile`, which as a rule is `tile`: the L2 cache holds one
  // tile, and not two.
  template <int kCount, class Weight>
  void backward(const float* tile, const Pass& pass, Signal& x, Entry first, float scale,
                const Weight* weights, float* dweights, int slab, int block, int copy,
                Scratch& scratch) const {
    const Wave& wave = pass.wave;
    float* ddelays =
        tensor.param.trained ? &parts_[(size_t(slab) * split_.copies + copy) * senders_] : nullptr;
    float* differences = scratch.tile.data();
    for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
      const size_t at = wave.row(block, sample) * kSlab;
      const int steps = wave.steps(sample);
      line.for_each_carried(sample, [&](const Heard& heard) {
        const int t = heard.step + steps_[heard.sender];
        if (t < -1 || t > steps) return;
        if (t >= 0) add_to_rows(dweights, &heard.sender, 1, heard.value, tile + at + t * kSlab);
        if (!ddelays) return;
        const float* zeros = tile + at + size_t(steps) * kSlab;
        const float* after = t < steps ? tile + at + (t + 1) * kSlab : zeros;
        const float* before = t > 0 ? tile + at + (t - 1) * kSlab : zeros;
        Vec dot = {};
        for (int i = 0; i < kCount * kLanes; i += kLanes) {
          dot += (load(after + i) - load(before + i)) *
                 load(weights + size_t(heard.sender) * kSlab + i);
        }
        ddelays[heard.sender] += 0.5f * heard.value * sum(dot);
      });
      if (ddelays) central_differences<kCount>(differences + at, tile + at, steps);
    }
    if (!ddelays) return;
    std::fill_n(differences + wave.rows(block) * kSlab, kSlab, 0);
    for (int from = 0; from < x.slabs(); ++from) {
      const uint32_t* starts = moved_[size_t(block) * x.slabs() + from].differences.data();
      add_gradient<kCount>(ddelays + from * kSlab, weights + size_t(from) * kSlab * kSlab,
                           differences, starts, x.at(block, from), first, scale, x.valued);
    }
  }

  // Sums the tasks' parts, always in the same order.
  void end_backward() {
    for (size_t part = 0; tensor.param.trained && part < parts(); ++part) {
      float* gradient = tensor.gradient(0, 0);
      for (int j = 0; j < senders_; ++j) gradient[j] += parts_[part * senders_ + j];
    }
  }

 private:
  static constexpr size_t kExactInFloats = 1 << 20;  // rows

  // For each entry of some columns: its cell of arrival, and where its row of differences starts.
  // The row after a sample still has a difference, so what is lost reads one after the block.
  struct Moved {
    Buffer<uint32_t> cells, differences;
  };

  size_t parts() const { return size_t(split_.slabs) * split_.copies; }

  // end_of(row) is the row of zeros after that row's sample.
  template <class EndOf>
  void move(const Wave& wave, Signal& x, int block, EndOf end_of) {
    const int32_t lost = wave.rows(block);
    for (int from = 0; from < x.slabs(); ++from) {
      const Columns& columns = x.at(block, from);
      Moved& to = moved_[size_t(block) * x.slabs() + from];
      uint32_t* __restrict cells = to.cells.resize(columns.size());
      uint32_t* __restrict differences = to.differences.resize(columns.size());
      const uint32_t* __restrict sent = columns.cells();
      for (int list = 0, lists = columns.lists(); list < lists; ++list) {
        const size_t begin = columns.begin(list, 0), end = columns.begin(list + 1, 0);
        if (begin == end) continue;
        const int32_t sender = list % kSlab, late = lag_ + steps_[from * kSlab + sender];
        for (size_t k = begin; k < end; ++k) {
          const int32_t row = sent[k] / kSlab, arrival = row + late, last = end_of(row);
          cells[k] = std::min(arrival, last) * kSlab + sender;
          differences[k] = (arrival > last ? lost : arrival) * kSlab;
        }
      }
    }
  }

  template <int kCount, class Weight>
  __attribute__((noinline)) static void add_gradient(float* ddelays, const Weight* weights,
                                                     const float* differences,
                                                     const uint32_t* starts, const Columns& x,
                                                     Entry first, float scale, bool valued) {
    const float* values = x.data();
    for (int list = 0, lists = x.lists(); list < lists; ++list) {
      const size_t begin = x.begin(list, first), end = x.begin(list, kNear), sender = list % kSlab;
      if (begin == end) continue;
      Vec total[kCount] = {}, dot = {};
      for (size_t k = begin; valued && k < end; ++k) {
        const float* row = differences + starts[k];
        SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) total[q] +=
            values[k] * load(row + q * kLanes);
      }
      for (size_t k = begin; !valued && k < end; ++k) {
        const float* row = differences + starts[k];
        SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) total[q] += load(row + q * kLanes);
      }
      SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) dot +=
          total[q] * load(weights + sender * kSlab + q * kLanes);
      ddelays[sender] += scale * sum(dot);
    }
  }

  const Split split_;
  const int threads_, senders_, lag_;
  Buffer<int32_t> steps_;
  Buffer<int32_t> ends_;  // for each row of a block, the row of zeros after its sample
  std::vector<Moved> moved_;
  Buffer<float> parts_;  // of the gradient: [slab][copy][sender]
};

// One sample's lists, regrouped by the step of arrival.
class alignas(64) Arrivals {
 public:
  Rows rows() const { return {start_.data(), index_.data(), valued_ ? value_.data() : nullptr}; }

  void reserve(Memory& memory, int steps, size_t entries, bool valued) {
    memory.reserve(start_, steps + 1);
    memory.reserve(index_, entries + kBurst);
    memory.reserve(value_, valued ? entries + kBurst : 0);
  }
  static void reserve(Memory& memory, Scratch& scratch, const SenderDelays& delays, int steps,
                      bool valued) {
    const size_t buckets = delays.line.longest + 1;
    memory.reserve(scratch.bucket_ends, 2 * (steps + buckets));
    memory.reserve(scratch.waiting, buckets * bucket_size(delays));
    memory.reserve(scratch.waiting_values, valued ? buckets * bucket_size(delays) : 0);
  }

  // The products multiply every entry by `scale`, which those from `before` have in them already.
  void regroup(Rows x, int steps, float scale, const SenderDelays& delays, int sample,
               Scratch& scratch) {
    const std::vector<Heard>& before = delays.line.before(sample);
    valued_ = x.value;
    for (const Heard& heard : before) valued_ |= heard.value != scale;
    Memory memory(Memory::kAllocate);
    reserve(memory, steps, x.entries(steps) + before.size(), valued_);
    reserve(memory, scratch, delays, steps, valued_);
    valued_ ? deal<true>(x, steps, scale, delays, before, scratch)
            : deal<false>(x, steps, scale, delays, before, scratch);
  }

 private:
  // Lists are copied this many at a time, since a loop over each would mispredict its end.
  static constexpr int kBurst = 32;

  // A sender has one delay, so it arrives at most once at a step.
  static size_t bucket_size(const SenderDelays& delays) { return delays.tensor.neurons + kBurst; }

  // Entries wait in a ring of buckets, one for each of the next steps.
  template <bool kValued>
  void deal(Rows x, int steps, float scale, const SenderDelays& delays,
            const std::vector<Heard>& before, Scratch& scratch) {
    const int32_t* late = delays.steps();
    const size_t buckets = delays.line.longest + 1;
    size_t *first = scratch.bucket_ends.data(), *next = first + steps + buckets;
    int32_t* waiting = scratch.waiting.data();
    float* values = scratch.waiting_values.data();
    for (size_t t = 0; t < steps + buckets; ++t) {
      first[t] = next[t] = t < buckets ? t * bucket_size(delays) : first[t - buckets];
    }
    const auto put = [=](int t, int32_t sender, float value) {
      const size_t at = next[t + late[sender]]++;
      waiting[at] = sender;
      if (kValued) values[at] = value;
    };
    for (const Heard& heard : before) {
      if (heard.step + late[heard.sender] >= 0) put(heard.step, heard.sender, heard.value / scale);
    }
    int64_t* start = start_.data();
    start[0] = 0;
    for (int t = 0; t < steps; ++t) {
      for (int64_t k = x.start[t], end = x.start[t + 1]; k < end; ++k) {
        put(t, x.index[k], kValued && x.value ? x.value[k] : 1);
      }
      const int count = next[t] - first[t];
      int k = 0;
      do {
        std::memcpy(&index_[start[t] + k], waiting + first[t] + k, 4 * kBurst);
        if (kValued) std::memcpy(&value_[start[t] + k], values + first[t] + k, 4 * kBurst);
      } while ((k += kBurst) < count);
      start[t + 1] = start[t] + count;
    }
  }

  bool valued_ = false;
  Buffer<int64_t> start_;
  Buffer<int32_t> index_;
  Buffer<float> value_;
};

// For a recurrent connection, whose spikes are known only a step at a time: a ring of the senders
// that arrive at each of the next steps, as bits.
class ArrivalRing {
 public:
  static size_t room(int senders, const SenderDelays& delays) {
    return size_t(slabs_for(senders)) * (delays.line.longest + 1);
  }

  ArrivalRing(Bits* room, int senders, const SenderDelays& delays, int sample)
      : words_(room),
        late_(delays.steps()),
        slabs_(slabs_for(senders)),
        length_(delays.line.longest + 1) {
    std::fill_n(room, size_t(slabs_) * length_, 0);
    for (const Heard& heard : delays.line.before(sample)) {
      const int t = heard.step + late_[heard.sender];
      if (t >= 0) mark(t, heard.sender);
    }
  }

  // Takes the senders of the next step out of `list`, and leaves those that arrive at that step.
  int exchange(int32_t* list, int count) {
    for (int k = 0; k < count; ++k) {
      const int place = now_ + late_[list[k]];
      mark(place < length_ ? place : place - length_, list[k]);
    }
    int32_t* end = list;
    for (int slab = 0; slab < slabs_; ++slab) {
      end = append_bits(std::exchange(words_[size_t(now_) * slabs_ + slab], 0), slab * kSlab, end);
    }
    if (++now_ == length_) now_ = 0;
    return end - list;
  }

 private:
  void mark(size_t place, unsigned sender) {
    words_[place * slabs_ + sender / kSlab] |= Bits{1} << sender % kSlab;
  }

  Bits* words_;
  const int32_t* late_;
  int slabs_, length_, now_ = 0;
};

}  // namespace spikepod
