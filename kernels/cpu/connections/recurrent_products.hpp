// The two products that lie inside a recurrent layer's time loop. Each takes four senders at a time
// through every slab, so that a step mispredicts the end of its list once, and not once a slab. The
// last four are filled up with repeats that count for nothing, so a list needs room for those.
#pragma once

#include "../population/coupled_steps.hpp"
#include "products.hpp"

namespace spikepod {

// The products for one R, chosen once so that a step only calls them.
class RecurrentProducts {
 public:
  RecurrentProducts() = default;
  // Each sender's weights lie in one piece, `stride` after the last's, and the last slab has
  // `kLast` vectors. `late` has each sender's delay, or is null.
  template <class Weight, int kLast>
  RecurrentProducts(const Weight* weights, size_t stride, int slabs,
                    std::integral_constant<int, kLast>, const int32_t* late)
      : add_(add_heard<kLast, Weight>),
        dots_(late ? find_dots<kLast, true, Weight> : find_dots<kLast, false, Weight>),
        weights_(weights),
        stride_(stride),
        slabs_(slabs),
        late_(late) {}

  // row += Σ R[sender], over the senders that were heard.
  void add(BySlab row, int32_t* heard, int count) const {
    if (count) add_(*this, row, filled_up(heard, count), count);
  }
  // out[k] = R[listed[k]] · row. Under delays each sender reads the row its delay after that, or
  // else the one `last` after it. Up to three more of `out` are overwritten.
  void dots(float* out, BySlab row, int32_t* listed, int count, int last) const {
    if (count) dots_(*this, out, row, filled_up(listed, count), count, last);
  }

 private:
  static const int32_t* filled_up(int32_t* list, int count) {
    std::fill_n(list + count, 4, int32_t{list[0]});
    return list;
  }

  // Calls visit(n, rows of R, rows of the tiles) on each slab, with n the constant number of its
  // vectors.
  template <int kLast, class Weight, int kRows, class Visit>
  SPIKEPOD_INLINE void for_each_slab(const int32_t* senders, float* (&rows)[kRows],
                                     size_t row_stride, Visit visit) const {
    const Weight* w[4];
    SPIKEPOD_UNROLL for (int i = 0; i < 4; ++i) {
      w[i] = in_register(static_cast<const Weight*>(weights_) + senders[i] * stride_);
    }
    for (int slab = slabs_; slab > 1; --slab) {
      SPIKEPOD_UNROLL for (int i = 0; kFetchesAhead && i < 4; ++i)
          prefetch_row<kVectors>(w[i] + kSlab);
      visit(std::integral_constant<int, kVectors>{}, w, rows);
      SPIKEPOD_UNROLL for (auto& own : w) own = in_register(own + kSlab);
      SPIKEPOD_UNROLL for (auto& own : rows) own = in_register(own + row_stride);
    }
    visit(std::integral_constant<int, kLast>{}, w, rows);
  }

  template <int kLast, class Weight>
  static void add_heard(const RecurrentProducts& chosen, BySlab row, const int32_t* heard,
                        int count) {
    static const float kWindow[] = {1, 1, 1, 1, 0, 0, 0};
    const RecurrentProducts r = chosen;
    for (; count > 0; count -= 4, heard += 4) {
      const float* real = kWindow + 4 - std::min(4, count);
      const Vec counts[] = {splat(real[1]), splat(real[2]), splat(real[3])};
      float* rows[] = {row.first};
      const auto add = [&](auto n, auto w, float** own) __attribute__((always_inline)) {
        SPIKEPOD_UNROLL for (int q = 0; q < decltype(n)::value; ++q) {
          const Vec first = part(w[0], q) + counts[0] * part(w[1], q);
          const Vec second = part(*own, q) + counts[1] * part(w[2], q);
          store(*own + q * kLanes, first + (second + counts[2] * part(w[3], q)));
        }
      };
      r.for_each_slab<kLast, Weight>(heard, rows, row.stride, add);
    }
  }

  template <int kLast, bool kDelayed, class Weight>
  static void find_dots(const RecurrentProducts& chosen, float* out, BySlab row,
                        const int32_t* listed, int count, int last) {
    const RecurrentProducts r = chosen;
    for (const int32_t* end = listed + count; listed < end; listed += 4, out += 4) {
      float* rows[kDelayed ? 4 : 1] = {row.first};
      SPIKEPOD_UNROLL for (int i = 0; kDelayed && i < 4; ++i) {
        rows[i] = row.first + size_t(std::min(r.late_[listed[i]], last)) * kSlab;
      }
      Vec four[4] = {};
      const auto add = [&](auto n, auto w, float** own) __attribute__((always_inline)) {
        SPIKEPOD_UNROLL for (int q = 0; q < decltype(n)::value; ++q) {
          SPIKEPOD_UNROLL for (int i = 0; i < 4; ++i) {
            four[i] += part(own[kDelayed ? i : 0], q) * part(w[i], q);
          }
        }
      };
      r.for_each_slab<kLast, Weight>(listed, rows, row.stride, add);
      *reinterpret_cast<Quad*>(out) = four_sums(four);
    }
  }

  void (*add_)(const RecurrentProducts&, BySlab, const int32_t*, int) = nullptr;
  void (*dots_)(const RecurrentProducts&, float*, BySlab, const int32_t*, int, int) = nullptr;
  const void* weights_ = nullptr;
  size_t stride_ = 0;
  int slabs_ = 0;
  const int32_t* late_ = nullptr;
};

}  // namespace spikepod
