// The two products that lie inside a recurrent layer's time loop. Each takes four senders at a time
// through every slab, so that a step mispredicts the end of its list once, and not once a slab. The
// last four are filled up with repeats that count for nothing.
#pragma once

#include "../population/coupled_steps.hpp"
#include "products.hpp"

namespace spikepod {

// R, or one step's row of the tiles: each slab's part lies `stride` after the last's.
template <class Weight>
using Matrix = BySlabOf<const Weight>;

// Calls visit(slab, n) on each slab, with n the constant number of its vectors.
template <int kLast, class Visit>
SPIKEPOD_SIMD void for_each_slab(int slabs, Visit visit) {
  for (int slab = 0; slab + 1 < slabs; ++slab) visit(slab, std::integral_constant<int, kVectors>{});
  visit(slabs - 1, std::integral_constant<int, kLast>{});
}

// row += Σ R[sender], over the senders that were heard.
template <int kLast, class Weight>
void add_heard(BySlab row, Matrix<Weight> weights, int slabs, const int32_t* heard, int count) {
  static const float kWindow[] = {1, 1, 1, 1, 0, 0, 0};
  for (int k = 0; k < count; k += 4) {
    const int left = std::min(4, count - k);
    size_t rows[4];
    Vec counts[4];
    SPIKEPOD_UNROLL for (int i = 0; i < 4; ++i) {
      rows[i] = size_t(heard[k + std::min(i, left - 1)]) * kSlab;
      counts[i] = splat(kWindow[4 - left + i]);
    }
    for_each_slab<kLast>(slabs, [&](int slab, auto n) __attribute__((always_inline)) {
      const Weight* w = weights[slab];
      float* own = row[slab];
      SPIKEPOD_UNROLL for (int q = 0; q < decltype(n)::value; ++q) {
        const Vec first = part(w + rows[0], q) + counts[1] * part(w + rows[1], q);
        const Vec second = part(own, q) + counts[2] * part(w + rows[2], q);
        store(own + q * kLanes, first + (second + counts[3] * part(w + rows[3], q)));
      }
    });
  }
}

// dots[k] = R[listed[k]] · row. Under delays each sender reads the row `late` after that, or else
// the one `last` after it. Up to three more of `dots` are overwritten.
template <int kLast, bool kDelayed, class Weight>
void find_dots(float* dots, Matrix<float> row, Matrix<Weight> weights, int slabs,
               const int32_t* listed, int count, const int32_t* late, int last) {
  for (int k = 0; k < count; k += 4) {
    size_t rows[4], later[4];
    SPIKEPOD_UNROLL for (int i = 0; i < 4; ++i) {
      const size_t sender = listed[std::min(k + i, count - 1)];
      rows[i] = sender * kSlab;
      later[i] = kDelayed ? size_t(std::min(late[sender], last)) * kSlab : 0;
    }
    Vec four[4] = {};
    for_each_slab<kLast>(slabs, [&](int slab, auto n) __attribute__((always_inline)) {
      SPIKEPOD_UNROLL for (int q = 0; q < decltype(n)::value; ++q) {
        SPIKEPOD_UNROLL for (int i = 0; i < 4; ++i) {
          four[i] += part(row[slab] + later[i], q) * part(weights[slab] + rows[i], q);
        }
      }
    });
    *reinterpret_cast<Quad*>(dots + k) = four_sums(four);
  }
}

}  // namespace spikepod
