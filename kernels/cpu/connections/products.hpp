// The three sparse products, each for one slab of receiving neurons. Nearly all of a training step
// is spent here, reading one 64-float row from the L2 cache for each entry of a spike list.
//
//   forward    I[row]      = Σ over the row's spikes    W[sender]
//   backward   dW[sender] += Σ over the sender's spikes dI[row]
//              ds[entry]  += W[sender] · dI[row]        for spikes and near neurons
#pragma once

#include <type_traits>

#include "../spike_lists.hpp"

namespace spikepod {

// Calls use(n), with n a constant: the vectors that cover `width` lanes, in quarters of a slab.
template <class Use>
inline void with_vectors(int width, Use&& use) {
  constexpr int kQuarter = kVectors / 4;
  if (width > 48) return use(std::integral_constant<int, 4 * kQuarter>{});
  if (width > 32) return use(std::integral_constant<int, 3 * kQuarter>{});
  if (width > 16) return use(std::integral_constant<int, 2 * kQuarter>{});
  use(std::integral_constant<int, kQuarter>{});
}

// W and dW stream from the L3 cache or memory, a row for each sender.
constexpr int kRowsAhead = 4;
template <int kCount, class Weight>
SPIKEPOD_SIMD void prefetch_row(const Weight* row) {
  SPIKEPOD_UNROLL for (size_t i = 0; i < kCount * kLanes; i += 64 / sizeof(Weight))
      __builtin_prefetch(row + i);
}

// total += Σ value · W[sender], over some entries of a list.
template <int kCount, class Weight>
SPIKEPOD_SIMD void add_rows(Vec* total, const Weight* weights, const int32_t* index,
                            const float* value, int64_t begin, int64_t end) {
  if (value) {
    for (int64_t k = begin; k < end; ++k) {
      const Weight* row = weights + size_t(index[k]) * kSlab;
      SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) total[q] +=
          value[k] * load(row + q * kLanes);
    }
  } else {
    for (int64_t k = begin; k < end; ++k) {
      const Weight* row = weights + size_t(index[k]) * kSlab;
      SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) total[q] += load(row + q * kLanes);
    }
  }
}

// tile[t] = scale · W x[t] + base[t · base_stride], for the steps of one sample.
template <int kCount, class Weight>
__attribute__((noinline)) void gather_currents(float* tile, const float* base, int base_stride,
                                               const Weight* weights, float scale, Rows x,
                                               int steps) {
  for (int t = 0; t < steps; ++t, tile += kSlab, base += base_stride) {
    Vec total[kVectors] = {};
    add_rows<kCount>(total, weights, x.index, x.value, x.start[t], x.start[t + 1]);
    SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
      store(tile + q * kLanes, scale * total[q] + load(base + q * kLanes));
    }
  }
}

// dots[k] += W[index[k]] · row, lane by lane: each of `dots` is a vector, to be summed at the end.
// If `first`, they start from zero.
template <int kCount, class Weight>
SPIKEPOD_SIMD void add_dots(float* dots, bool first, const Weight* weights, const float* row,
                            const int32_t* index, int count) {
  Vec d[kCount];
  SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) d[q] = load(row + q * kLanes);
  for (int k = 0; k < count; ++k, dots += kLanes) {
    const Weight* w = weights + size_t(index[k]) * kSlab;
    Vec dot[2] = {first ? Vec{} : load(dots)};
    SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) dot[q % 2] += d[q] * load(w + q * kLanes);
    store(dots, dot[0] + dot[1]);
  }
}

// The same, where each sender reads the row `late` after it, or else the row `last` after it.
template <int kCount, class Weight>
SPIKEPOD_SIMD void add_late_dots(float* dots, bool first, const Weight* weights, const float* row,
                                 const int32_t* index, int count, const int32_t* late, int last) {
  for (int k = 0; k < count; ++k) {
    add_dots<kCount>(dots + k * kLanes, first, weights,
                     row + std::min(late[index[k]], last) * kSlab, index + k, 1);
  }
}

// dW[sender] += scale · Σ value · dI[row], over each sender's spikes from the kind `first` on.
// `cells` are x's own, or those that delays move its entries to.
template <int kCount>
__attribute__((noinline)) void weight_gradient(float* dweights, const float* tile, float scale,
                                               const Columns& x, const uint32_t* cells, int senders,
                                               Entry first, bool valued) {
  const float* values = x.data();
  for (int list = 0, lists = x.lists(); list < lists; ++list) {
    const int sender = list % kSlab;
    if (sender >= senders) continue;
    float* dw = dweights + sender * kSlab;
    prefetch_row<kCount>(dw + kRowsAhead * kSlab);
    const size_t begin = x.begin(list, first), end = x.begin(list, kNear);
    if (begin == end) continue;
    Vec total[kCount] = {};
    for (size_t k = begin; valued && k < end; ++k) {
      const float* row = tile + (cells[k] - sender);
      SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) total[q] +=
          values[k] * load(row + q * kLanes);
    }
    for (size_t k = begin; !valued && k < end; ++k) {
      const float* row = tile + (cells[k] - sender);
      SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) total[q] += load(row + q * kLanes);
    }
    SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) {
      store(dw + q * kLanes, load(dw + q * kLanes) + scale * total[q]);
    }
  }
}

// dW[index[k]] += scale · row, for spikes that all arrive at one step.
inline void add_to_rows(float* dweights, const int32_t* index, int count, float scale,
                        const float* row) {
  for (int k = 0; k < count; ++k) {
    float* dw = dweights + size_t(index[k]) * kSlab;
    for (int i = 0; i < kSlab; i += kLanes) store(dw + i, load(dw + i) + scale * load(row + i));
  }
}

// Sums across lanes would leave each entry waiting on a long chain of shuffles, so the products
// park whole vectors here, and they are added to ∂L/∂s four at a time.
class DotQueue {
 public:
  DotQueue(float* room, float* dspike) : room_(room), next_(room), dspike_(dspike) {}
  // The floats that it needs for lists of up to `longest` entries.
  static size_t room(size_t longest) { return (kBatch + longest + 3) * kLanes; }

  void push(Vec dot) {
    store(next_, dot);
    next_ += kLanes;
  }
  void skip(size_t entries) {
    while (entries--) push(Vec{});
  }
  void flush_if_long() {
    if (next_ >= room_ + kBatch * kLanes) flush();
  }
  void flush() {
    const size_t count = (next_ - room_) / kLanes;
    skip(3);
    for (size_t k = 0; k < count; k += 4) add_four_sums(dspike_ + k, room_ + k * kLanes);
    dspike_ += count;
    next_ = room_;
  }

 private:
  static constexpr int kBatch = 32;
  float *const room_, *next_, *dspike_;
};

// Both backward products in one walk, which reads each row of dI once for the two.
template <int kCount, class Weight>
__attribute__((noinline)) void both_gradients(float* dweights, DotQueue dots, const Weight* weights,
                                              const float* tile, float scale, const Columns& x,
                                              const uint32_t* cells, int senders) {
  for (int list = 0, lists = x.lists(); list < lists; ++list) {
    const int sender = list % kSlab;
    if (sender >= senders) continue;
    float* dw = dweights + sender * kSlab;
    prefetch_row<kCount>(weights + (sender + kRowsAhead) * kSlab);
    prefetch_row<kCount>(dw + kRowsAhead * kSlab);
    size_t k = x.begin(list, kSpike);
    const size_t spikes_end = x.begin(list, kNear), end = x.begin(list, kMaskedNear);
    if (x.begin(list, kMaskedSpike) == x.begin(list + 1, kMaskedSpike)) continue;
    dots.skip(k - x.begin(list, kMaskedSpike));
    Vec w[kCount], total[kCount] = {};
    SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) w[q] =
        load(weights + sender * kSlab + q * kLanes);
    for (; k < spikes_end; ++k) {
      const float* row = tile + (cells[k] - sender);
      Vec dot[2] = {};
      SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) {
        const Vec d = load_once(row + q * kLanes);
        total[q] += d;
        dot[q % 2] = q < 2 ? w[q] * d : dot[q % 2] + w[q] * d;
      }
      dots.push(dot[0] + dot[1]);
    }
    SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) {
      store(dw + q * kLanes, load(dw + q * kLanes) + scale * total[q]);
    }
    for (; k < end; ++k) {
      const float* row = tile + (cells[k] - sender);
      Vec dot[2] = {};
      SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) dot[q % 2] += w[q] * load(row + q * kLanes);
      dots.push(dot[0] + dot[1]);
    }
    dots.skip(x.begin(list + 1, kMaskedSpike) - end);
    dots.flush_if_long();
  }
  dots.flush();
}

}  // namespace spikepod
