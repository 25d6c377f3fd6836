// The three sparse products, each for one slab of receiving neurons. Nearly all of a training step
// is spent here, reading one 64-float row from the L2 cache for each entry of a spike list.
//
//   forward    I[row]      = Σ over the row's spikes    W[sender]
//   backward   dW[sender] += Σ over the sender's spikes dI[row]
//              ds[entry]  += W[sender] · dI[row]        for spikes and near neurons
#pragma once

#include <type_traits>

#include "../runtime/row_types.hpp"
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

// The rows that entries name come from the L2 cache (see `kFetchesAhead`), unless they go in bands.
constexpr size_t kEntriesAhead = 8;
inline size_t entries_to_fetch(const Columns& x) { return x.lists() > kSlab ? 0 : x.size(); }

// A cell's row of a tile.
template <class Cell>
SPIKEPOD_SIMD const Cell* row_with(uint32_t cell, const Cell* tile) {
  return tile + cell / kSlab * kSlab;
}

// Calls add(k, row_of(k)) on some entries. Those below `fetched` are asked for ahead.
template <int kCount, class RowOf, class Add>
SPIKEPOD_SIMD void for_each_row(RowOf row_of, size_t begin, size_t end, size_t fetched, Add add) {
  if (kFetchesAhead && end + kEntriesAhead <= fetched) {
    for (size_t k = begin; k < end; ++k) {
      prefetch_row<kCount>(in_register(row_of(k + kEntriesAhead)));
      add(k, in_register(row_of(k)));
    }
  } else {
    for (size_t k = begin; k < end; ++k) add(k, kFetchesAhead ? in_register(row_of(k)) : row_of(k));
  }
}

// Calls use(q, the q-th vector of Σ row_of(k)), for each run of entries whose sum fits 16 bits.
template <int kCount, class RowOf, class Use>
SPIKEPOD_SIMD void sum_fixed_rows(RowOf row_of, size_t begin, size_t end, size_t fetched, Use use) {
  constexpr int kPairs = (kCount + 1) / 2;
  for (size_t stop; begin < end; begin = stop) {
    stop = std::min(end, begin + Fixed::kMostTerms);
    FixedPairs sums[kPairs] = {};
    for_each_row<kCount>(row_of, begin, stop, fetched,
                         [&](size_t, const Fixed* row) __attribute__((always_inline)) {
                           SPIKEPOD_UNROLL for (int q = 0; q < kPairs; ++q) sums[q] +=
                               reinterpret_cast<const FixedPairs*>(row)[q];
                         });
    SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) use(q, half_of(sums[q / 2], q % 2));
  }
}

// total += Σ value · row_of(k), over those entries.
template <int kCount, class RowOf>
SPIKEPOD_SIMD void add_rows(Vec* total, RowOf row_of, const float* value, size_t begin, size_t end,
                            size_t fetched) {
  if (value) {
    for_each_row<kCount>(
        row_of, begin, end, fetched, [=](size_t k, auto* row) __attribute__((always_inline)) {
          SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) total[q] += value[k] * part(row, q);
        });
  } else if constexpr (std::is_same_v<decltype(row_of(0)), const Fixed*>) {
    sum_fixed_rows<kCount>(row_of, begin, end, fetched,
                           [=](int q, Vec sum) __attribute__((always_inline)) { total[q] += sum; });
  } else {
    for_each_row<kCount>(
        row_of, begin, end, fetched, [=](size_t, auto* row) __attribute__((always_inline)) {
          SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) total[q] += part(row, q);
        });
  }
}

// tile[t] = scale · W x[t] + base[t · base_stride], for the steps of one sample.
template <int kCount, class Weight>
__attribute__((noinline)) void gather_currents(float* tile, const float* base, int base_stride,
                                               SlabRows<Weight> weights, float scale, Rows x,
                                               int steps, bool banded = false) {
  const auto row_of = [&](size_t k) { return weights[x.index[k]]; };
  const size_t fetched = banded ? 0 : x.start[steps];
  for (int t = 0; t < steps; ++t, tile += kSlab, base += base_stride) {
    Vec total[kVectors] = {};
    add_rows<kCount>(total, row_of, x.value, x.start[t], x.start[t + 1], fetched);
    SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
      store(tile + q * kLanes, scale * weights.value_of(total[q], q) + load(base + q * kLanes));
    }
  }
}

// dw += scale · total, or `=` if dw is `stale`.
template <int kCount>
SPIKEPOD_SIMD void add_to_row(float* dw, bool stale, float scale, const Vec* total) {
  if (stale) {
    SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) store(dw + q * kLanes, scale * total[q]);
  } else {
    SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q)
        store(dw + q * kLanes, part(dw, q) + scale * total[q]);
  }
}

// dW[sender] += scale · Σ value · dI[row], over each sender's spikes from the kind `first` on.
// `cells` are x's own, or those that delays move its entries to. A `stale` dW counts as zeros.
template <int kCount, class Cell>
__attribute__((noinline)) void weight_gradient(float* dweights, const Cell* tile, float scale,
                                               const Columns& x, const uint32_t* cells, int senders,
                                               Entry first, bool valued, bool stale = false) {
  const float* values = valued ? x.data() : nullptr;
  const size_t fetched = entries_to_fetch(x);
  for (int list = 0, lists = x.lists(); list < lists; ++list) {
    const int sender = list % kSlab;
    if (sender >= senders) continue;
    float* dw = dweights + sender * kSlab;
    prefetch_row<kCount>(dw + kRowsAhead * kSlab);
    const size_t begin = x.begin(list, first), end = x.begin(list, kNear);
    const bool replaces = stale && list < kSlab;
    if (begin == end && !replaces) continue;
    Vec total[kCount] = {};
    const auto row_of = [&](size_t k) { return row_with(cells[k], tile); };
    add_rows<kCount>(total, row_of, values, begin, end, fetched);
    add_to_row<kCount>(dw, replaces, scale, total);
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

// Adds the lanes of four vectors to as many of `out`, or fewer. If it `kLags`, half of that is left
// to the next call: where rows come as fast as they can be multiplied, additions that wait for
// their terms would hold up the next four's products.
template <bool kLags>
class DotSums {
 public:
  explicit DotSums(float* out) : out_(out), last_(out) {}

  __attribute__((always_inline)) void add(const Vec* four, size_t k, size_t count) {
    if (!kLags) return add_to(out_ + k, four_sums(four), count);
    finish();
    Vec* const halves = in_memory(halves_);
    halves[0] = add_alternate(four[0], four[1]), halves[1] = add_alternate(four[2], four[3]);
    last_ = out_ + k, count_ = count;
  }
  __attribute__((always_inline)) void finish() {
    if (!kLags) return;
    const Vec* const halves = in_memory(halves_);
    add_to(last_, four_sums(halves[0], halves[1]), count_);
  }

 private:
  SPIKEPOD_SIMD void add_to(float* out, Quad sums, size_t count) {
    *reinterpret_cast<Quad*>(out) += first_lanes(sums, count);
  }

  Vec halves_[2] = {};
  float *const out_, *last_;
  size_t count_ = 0;
};

// Both backward products in one walk, which reads each row of dI once for the two. It takes four
// entries at a time, so that they share the sums across lanes. A sender's last four are filled up
// with repeats that count for nothing, since a test for each would mispredict.
template <int kCount, class Weight, class Cell>
__attribute__((noinline)) void both_gradients(float* dweights, float* dspike,
                                              SlabRows<Weight> weights, const Cell* tile,
                                              float scale, const Columns& x, const uint32_t* cells,
                                              int senders, bool stale = false) {
  static const float kWindow[] = {1, 1, 1, 0, 0, 0};
  const size_t fetched = entries_to_fetch(x);
  DotSums<std::is_same_v<Cell, Twin>> sums(dspike);
  for (int list = 0, lists = x.lists(); list < lists; ++list) {
    const int sender = list % kSlab;
    if (sender >= senders) continue;
    float* dw = dweights + sender * kSlab;
    prefetch_row<kCount>(weights[sender + kRowsAhead]);
    prefetch_row<kCount>(dw + kRowsAhead * kSlab);
    size_t k = x.begin(list, kSpike);
    const size_t spikes_end = x.begin(list, kNear), end = x.begin(list, kMaskedNear);
    const bool replaces = stale && list < kSlab;
    if (k == end && !replaces) continue;
    Vec w[kCount], total[kCount];
    SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) {
      w[q] = weights.value_of(part(weights[sender], q), q), total[q] = Vec{};
    }
    // Calls also(i, q, that vector of the i-th entry's row).
    const auto four = [&](size_t count, auto also) __attribute__((always_inline)) {
      const Cell* rows[4];
      SPIKEPOD_UNROLL for (size_t i = 0; i < 4; ++i) {
        rows[i] = in_register(row_with(cells[k + std::min(i, count - 1)], tile));
      }
      if (kFetchesAhead && k + kEntriesAhead + 4 <= fetched) {
        SPIKEPOD_UNROLL for (size_t i = 0; i < 4; ++i) {
          prefetch_row<kCount>(in_register(row_with(cells[k + kEntriesAhead + i], tile)));
        }
      }
      const Vec* own = in_memory(w);
      Vec dots[4];
      SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) {
        SPIKEPOD_UNROLL for (size_t i = 0; i < 4; ++i) {
          bool first = q == 0;
          parts_once<kCount>(rows[i], q, [&](int at, Vec d) __attribute__((always_inline)) {
            dots[i] = by_now(std::exchange(first, false) ? own[at] * d : dots[i] + own[at] * d);
            also(i, at, d);
          });
        }
      }
      sums.add(dots, k, count);
      k += 4;
    };
    while (k + 4 <= spikes_end) {
      four(4, [&](int, int q, Vec d)
                  __attribute__((always_inline)) { total[q] = by_now(total[q] + d); });
    }
    if (k < end) {
      const float* spiked = kWindow + 3 - (spikes_end - k);
      four(std::min<size_t>(4, end - k), [&](int i, int q, Vec d) __attribute__((always_inline)) {
        if (i < 3) total[q] = by_now(total[q] + spiked[i] * d);
      });
    }
    add_to_row<kCount>(dw, replaces, scale, total);
    while (k < end) four(std::min<size_t>(4, end - k), [](int, int, Vec) {});
  }
  sums.finish();
}

// The backward products for one sample's lists by step, with dW if they are of spikes. Each entry
// reads a row of W and writes one of dW, which suits only short rows.
template <int kCount, bool kSpikes, class Weight>
__attribute__((noinline)) void gradients_by_row(float* dweights, float* dspike,
                                                const Weight* weights, const float* tile, Rows x,
                                                int steps) {
  for (int t = 0; t < steps; ++t, tile += kSlab) {
    Vec d[kCount];
    SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) d[q] = load(tile + q * kLanes);
    for (int64_t k = x.start[t], end = x.start[t + 1]; k < end; k += 4) {
      Vec dots[4] = {};
      SPIKEPOD_UNROLL for (int i = 0; i < 4; ++i) {
        // The last entry stands in for those past the end, whose `dspike` the next step writes.
        const size_t row = size_t(x.index[std::min(k + i, end - 1)]) * kSlab;
        SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) dots[i] += d[q] * part(weights + row, q);
      }
      *reinterpret_cast<Quad*>(dspike + k) = four_sums(dots);
    }
    for (int64_t k = x.start[t], end = x.start[t + 1]; kSpikes && k < end; ++k) {
      float* dw = dweights + size_t(x.index[k]) * kSlab;
      const float value = x.value[k];
      SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q)
          store(dw + q * kLanes, load(dw + q * kLanes) + value * d[q]);
    }
  }
}

}  // namespace spikepod
