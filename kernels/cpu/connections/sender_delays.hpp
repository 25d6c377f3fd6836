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

  void reserve(Memory& memory, int steps, int longest, size_t entries, bool valued) {
    memory.reserve(start_, steps + longest + 1);
    memory.reserve(index_, entries);
    memory.reserve(value_, valued ? entries : 0);
  }

  // The products multiply every entry by `scale`, which those from `before` have in them already.
  void regroup(Rows x, int steps, float scale, const SenderDelays& delays, int sample,
               Scratch& scratch) {
    const std::vector<Heard>& before = delays.line.before(sample);
    const int32_t* late = delays.steps();
    valued_ = x.value;
    for (const Heard& heard : before) valued_ |= heard.value != scale;
    Memory memory(Memory::kAllocate);
    reserve(memory, steps, delays.line.longest, x.entries(steps) + before.size(), valued_);
    const size_t lists = steps + delays.line.longest;
    int64_t* start = start_.clear(lists + 1);
    int32_t* index = index_.data();
    float* value = valued_ ? value_.data() : nullptr;
    const size_t entries = x.entries(steps);
    const int32_t* senders = x.index + x.start[0];
    // For each entry: its step, and then its place in the list of the step that it arrives at.
    int32_t* arrivals = scratch.arrivals.resize(2 * entries + kBurst + before.size());
    int32_t* places = arrivals + entries + kBurst;
    for (int t = 0; t < steps; ++t) {
      int32_t* next = arrivals + (x.start[t] - x.start[0]);
      do {
        next = std::fill_n(next, kBurst, t);
      } while (next < arrivals + (x.start[t + 1] - x.start[0]));
    }
    const auto for_each_before = [&](auto visit) {
      for (size_t k = 0; k < before.size(); ++k) {
        if (const int t = before[k].step + late[before[k].sender]; t >= 0) visit(t, k);
      }
    };
    for_each_before([=](int t, size_t k) { places[entries + k] = start[t + 1]++; });
    for (size_t k = 0; k < entries; ++k) {
      const int32_t t = arrivals[k] + late[senders[k]];
      arrivals[k] = t;
      places[k] = start[t + 1]++;
    }
    std::partial_sum(start, start + lists + 1, start);
    for (size_t k = 0; k < entries; ++k) index[start[arrivals[k]] + places[k]] = senders[k];
    for (size_t k = 0; value && k < entries; ++k) {
      value[start[arrivals[k]] + places[k]] = x.value ? x.value[x.start[0] + k] : 1;
    }
    for_each_before([&](int t, size_t k) {
      const int64_t at = start[t] + places[entries + k];
      index[at] = before[k].sender;
      if (value) value[at] = before[k].value / scale;
    });
  }

 private:
  // Steps are written this many at a time, since a loop over each list would mispredict its end.
  static constexpr int kBurst = 32;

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
