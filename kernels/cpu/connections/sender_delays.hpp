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
    memory.reserve_each(cells_, size_t(wave.blocks) * x.slabs(), [&](Buffer<uint32_t>& cells) {
      memory.reserve(cells, x.expected_listed * wave.largest_block * senders_ / x.slabs());
    });
    if (!tensor.param.trained) return;
    memory.reserve(parts_, parts() * senders_);
    memory.reserve_each(pass.scratch, threads_, [&](Scratch& own) {
      memory.reserve(own.differences, (wave.largest_block + 1) * kSlab);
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
      uint32_t* ends = &ends_[wave.row(wave.begin(block))];
      for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
        const uint32_t first = wave.row(block, sample), steps = wave.steps(sample);
        std::fill_n(ends + first, steps + 1, first + steps);
      }
      for (int from = 0; from < x.slabs(); ++from) {
        const Columns& columns = x.at(block, from);
        move(cells_[size_t(block) * x.slabs() + from].resize(columns.size()), columns.cells(),
             columns.size(), &steps_[from * kSlab], ends, lag_);
      }
    });
  }
  const uint32_t* cells(int block, int from) const {
    return cells_[size_t(block) * slabs_for(senders_) + from].data();
  }

  // From a block's tile of ∂L/∂I: the delays' gradient, and that of W from spikes in no column.
  // The connection hears x's spikes from the kind `first` on, each times `scale`.
  template <int kCount, class Weight>
  void backward(const float* tile, const Pass& pass, Signal& x, Entry first, float scale,
                const Weight* weights, float* dweights, int slab, int block, int copy,
                Scratch& scratch) const {
    const Wave& wave = pass.wave;
    float* ddelays =
        tensor.param.trained ? &parts_[(size_t(slab) * split_.copies + copy) * senders_] : nullptr;
    float* differences = scratch.differences.data();
    for (int sample = wave.begin(block); sample < wave.end(block); ++sample) {
      const size_t at = wave.row(block, sample) * kSlab;
      const int steps = wave.steps(sample);
      if (ddelays) central_differences<kCount>(differences + at, tile + at, steps);
      line.for_each_carried(sample, [&](const Heard& heard) {
        const int t = heard.step + steps_[heard.sender];
        if (t < -1 || t > steps) return;
        if (t >= 0) add_to_rows(dweights, &heard.sender, 1, heard.value, tile + at + t * kSlab);
        if (!ddelays) return;
        const float* row = t < 0 ? tile + at : differences + at + t * kSlab;
        Vec dot = {};
        for (int i = 0; i < kCount * kLanes; i += kLanes) {
          dot += load(row + i) * load(weights + size_t(heard.sender) * kSlab + i);
        }
        ddelays[heard.sender] += (t < 0 ? 0.5f : 1) * heard.value * sum(dot);
      });
    }
    if (!ddelays) return;
    const uint32_t lost = wave.rows(block);
    std::fill_n(differences + size_t(lost) * kSlab, kSlab, 0);
    const Differences rows = {differences, &ends_[wave.row(wave.begin(block))], lost};
    for (int from = 0; from < x.slabs(); ++from) {
      add_gradient<kCount>(ddelays, weights, rows, x.at(block, from), from, first, scale, x.valued);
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
  struct Differences {
    const float* tile;
    const uint32_t* ends;
    uint32_t lost;  // a row of zeros, since the row after a sample still has a difference
  };

  size_t parts() const { return size_t(split_.slabs) * split_.copies; }

  static void move(uint32_t* __restrict to, const uint32_t* cells, size_t count,
                   const int32_t* steps, const uint32_t* ends, int lag) {
    for (size_t k = 0; k < count; ++k) {
      const uint32_t row = cells[k] / kSlab, lane = cells[k] % kSlab;
      to[k] = std::min(row + lag + steps[lane], ends[row]) * kSlab + lane;
    }
  }

  template <int kCount, class Weight>
  __attribute__((noinline)) void add_gradient(float* ddelays, const Weight* weights,
                                              Differences rows, const Columns& x, int from,
                                              Entry first, float scale, bool valued) const {
    const uint32_t* cells = x.cells();
    const float* values = x.data();
    for (int list = 0, lists = x.lists(); list < lists; ++list) {
      const size_t begin = x.begin(list, first), end = x.begin(list, kNear);
      if (begin == end) continue;
      const size_t sender = from * kSlab + list % kSlab;
      const uint32_t late = lag_ + steps_[sender];
      const auto row_of = [&](size_t k) {
        const uint32_t sent = cells[k] / kSlab, row = sent + late;
        return rows.tile + size_t(row > rows.ends[sent] ? rows.lost : row) * kSlab;
      };
      Vec total[kCount] = {}, dot = {};
      for (size_t k = begin; valued && k < end; ++k) {
        const float* row = row_of(k);
        SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) total[q] +=
            values[k] * load(row + q * kLanes);
      }
      for (size_t k = begin; !valued && k < end; ++k) {
        const float* row = row_of(k);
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
  Buffer<uint32_t> ends_;  // for each row of a block, the row of zeros after its sample
  std::vector<Buffer<uint32_t>> cells_;
  Buffer<float> parts_;  // of the gradient: [slab][copy][sender]
};

// One sample's lists, regrouped by the step of arrival.
class alignas(64) Arrivals {
 public:
  Rows rows() const { return {start_.data(), index_.data(), valued_ ? value_.data() : nullptr}; }

  void reserve(Memory& memory, int steps, int longest, size_t entries, bool valued) {
    memory.reserve(start_, steps + longest + 2);
    memory.reserve(index_, entries);
    memory.reserve(value_, valued ? entries : 0);
  }

  // The products multiply every entry by `scale`, which those from `before` have in them already.
  void regroup(Rows x, int steps, float scale, const SenderDelays& delays, int sample) {
    const std::vector<Heard>& before = delays.line.before(sample);
    const int32_t* late = delays.steps();
    valued_ = x.value;
    for (const Heard& heard : before) valued_ |= heard.value != scale;
    Memory memory(Memory::kAllocate);
    reserve(memory, steps, delays.line.longest, x.entries(steps) + before.size(), valued_);
    const size_t lists = steps + delays.line.longest;
    int64_t* start = start_.clear(lists + 2);
    int32_t* index = index_.data();
    float* value = valued_ ? value_.data() : nullptr;
    const auto for_each_entry = [&](auto visit) {
      for (const Heard& heard : before) {
        const int t = heard.step + late[heard.sender];
        if (t >= 0) visit(t, heard.sender, heard.value / scale);
      }
      for (int t = 0; t < steps; ++t) {
        for (int64_t k = x.start[t], end = x.start[t + 1]; k < end; ++k) {
          visit(t + late[x.index[k]], x.index[k], x.value ? x.value[k] : 1);
        }
      }
    };
    for_each_entry([=](int t, int, float) { ++start[t + 2]; });
    std::partial_sum(start, start + lists + 2, start);
    for_each_entry([=](int t, int sender, float amount) {
      const int64_t at = start[t + 1]++;
      index[at] = sender;
      if (value) value[at] = amount;
    });
  }

 private:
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
