// What a connection with delays remembers from one wave or pass to the next: all that it heard in
// the last `longest` steps. Steps here count from the wave's first, and have the lag applied.
#pragma once

#include "../runtime/tensor.hpp"
#include "../spike_lists.hpp"

namespace spikepod {

// floor(delay + 0.5), and within the range whatever the tensor holds.
inline int32_t whole_steps(float delay, float longest) {
  const float within = delay > 0 ? (delay < longest ? delay : longest) : 0;
  return (int32_t(2 * within) + 1) >> 1;
}

// Fills `steps` + 1 rows with (dI[t + 1] − dI[t − 1]) / 2, from a sample's rows of dI and the zeros
// after them. `out` may be `tile`.
template <int kCount>
inline void central_differences(float* out, const float* tile, int steps) {
  Vec before[kCount] = {}, here[kCount];
  SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) here[q] = 0.5f * load(tile + q * kLanes);
  for (int t = 0; t <= steps; ++t, out += kSlab) {
    const float* next = tile + size_t(std::min(t + 1, steps)) * kSlab;
    SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) {
      const Vec after = 0.5f * load(next + q * kLanes);
      store(out + q * kLanes, after - before[q]);
      before[q] = std::exchange(here[q], after);
    }
  }
}

struct Heard {
  int32_t step, sender;
  float value;
};

class DelayLine {
 public:
  // `slot` is its place in a `Carried`'s lines.
  DelayLine(const ConnectionSettings& connection, int layer, int slot)
      : longest(connection.delay->longest),
        senders_(connection.senders),
        layer_(layer),
        slot_(slot) {}

  const int longest;

  void reserve(Memory& memory, const Pass& pass) {
    memory.reserve_each(samples_, pass.wave.samples, [](Sample&) {});
  }

  // What came before the wave, oldest first.
  const std::vector<Heard>& before(int sample) const { return samples_[sample].before; }

  void begin(const Pass& pass, int sample) {
    Sample& own = samples_[sample];
    own.before.swap(own.after);
    own.after.clear();
    own.first.clear();
    if (pass.wave.first_step > 0) return;
    own.before.clear();
    const float* line = carried(pass, sample);
    for (int step = -longest; line && step < 0; ++step, line += senders_) {
      for (int sender = 0; sender < senders_; ++sender) {
        if (line[sender] != 0) own.before.push_back({step, sender, line[sender]});
      }
    }
  }

  // each(t, visit) calls visit(sender, value) on the entries of the wave's step t.
  template <class Each>
  void end(const Pass& pass, int sample, int lag, Each each) {
    const Wave& wave = pass.wave;
    const int steps = wave.steps(sample);
    float* line = carried(pass, sample);
    if (!line && wave.first_step + steps >= pass.batch.length(wave.first_sample + sample)) return;
    Sample& own = samples_[sample];
    if (lag && pass.training) {
      each(0, [&](int sender, float value) { own.first.push_back({0, sender, value}); });
    }
    for (const Heard& old : own.before) {
      if (old.step < steps - longest) continue;
      own.after.push_back({old.step - steps, old.sender, old.value});
    }
    for (int t = std::max(0, steps - longest); t < steps; ++t) {
      each(t, [&](int sender, float value) { own.after.push_back({t - steps, sender, value}); });
    }
    if (!line) return;
    std::fill_n(line, size_t(longest) * senders_, 0);
    for (const Heard& x : own.after)
      line[size_t(x.step + longest) * senders_ + x.sender] += x.value;
  }
  void end(const Pass& pass, int sample, const Signal& x) {
    const Rows rows = x.rows[sample];
    end(pass, sample, x.lag, [&](int t, auto visit) {
      for (int64_t k = rows.start[t]; k < rows.start[t + 1]; ++k) {
        visit(rows.index[k], x.scale * (rows.value ? rows.value[k] : 1));
      }
    });
  }

  // Calls visit(heard) on what was sent before a training pass, and so is in no column.
  template <class Visit>
  void for_each_carried(int sample, Visit visit) const {
    for (const Heard& heard : samples_[sample].before) visit(heard);
    for (const Heard& heard : samples_[sample].first) visit(heard);
  }

 private:
  struct alignas(64) Sample {
    std::vector<Heard> before, after;
    std::vector<Heard> first;  // under a lag, the entries of step 0
  };

  float* carried(const Pass& pass, int sample) const {
    if (pass.carried.empty()) return nullptr;
    const size_t row = pass.wave.first_sample + sample;
    return pass.carried[layer_].lines[slot_] + row * longest * senders_;
  }

  const int senders_, layer_, slot_;
  std::vector<Sample> samples_;
};

}  // namespace spikepod
