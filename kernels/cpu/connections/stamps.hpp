// A convolution's sparse products. An entry reaches a few rows of a tile, and in each of them one
// run of neighbouring floats: its stamp.
//
//   forward    I[stamp]    += value · W[channel]
//   backward   dW[channel] += value · dI[stamp]
//              dvalue      += W[channel] · dI[stamp]     for spikes and near neurons
//
// The channels of a pixel tend to fire together. They share a stamp, which stays in registers
// meanwhile.
#pragma once

#include <array>

#include "stamp_layout.hpp"

namespace spikepod {

// The last is for senders of very few channels, with a stride of 1.
enum Product {
  kCurrents = 1,
  kWeightGradient = 2,
  kValueGradient = 4,
  kWeightGradientByChannel = 8
};

// One block of the stamp of entry k, and of those after it that share that. Gives the next entry.
template <int kProducts, int kRows, int kCount>
SPIKEPOD_SIMD size_t stamp_block(const StampArrays& s, ptrdiff_t tile_row, ptrdiff_t weight_row,
                                 int first_row, const Placed& x, size_t k) {
  // Smaller blocks are loaded in less time than a mispredicted branch takes.
  constexpr bool kShared = kProducts != kWeightGradient && kRows * kCount >= 12;
  // A long row's sums start from zero, so as not to wait for the tile.
  constexpr bool kAddsLast = kProducts == kCurrents && kCount >= 12;
  const uint32_t cell = x.cells[k];
  float* rows[kRows];
  Vec held[kRows][kCount];
  SPIKEPOD_UNROLL for (int row = 0; row < kRows; ++row) {
    rows[row] =
        in_register(row ? rows[row - 1] + tile_row : s.tile + first_row * tile_row + int32_t(cell));
    SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) {
      held[row][q] = kAddsLast ? Vec{} : load(rows[row] + q * kLanes);
    }
  }
  do {
    const Vec value = kProducts == kValueGradient ? Vec{} : splat(x.values[k]);
    const size_t at = first_row * weight_row + x.weights[k];
    const float* w = kProducts == kWeightGradient ? nullptr : s.weights + at;
    float* dw = kProducts & kWeightGradient ? s.dweights + at : nullptr;
    Vec dots[3] = {};
    SPIKEPOD_UNROLL for (int row = 0; row < kRows; ++row) {
      if (kProducts != kWeightGradient) w = in_register(row ? w + weight_row : w);
      if (kProducts & kWeightGradient) dw = in_register(row ? dw + weight_row : dw);
      SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) {
        const int i = q * kLanes;
        if (kProducts & kCurrents) held[row][q] += value * load(w + i);
        if (kProducts & kValueGradient) dots[q % 3] += held[row][q] * load(w + i);
        if (kProducts & kWeightGradient) store(dw + i, load(dw + i) + value * held[row][q]);
      }
    }
    if (kProducts & kValueGradient) s.gradients[k] += s.factor * sum(dots[0] + dots[1] + dots[2]);
  } while (++k, kShared && x.cells[k] == cell);
  if (!(kProducts & kCurrents)) return k;
  SPIKEPOD_UNROLL for (int row = 0; row < kRows; ++row) {
    SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) {
      float* to = rows[row] + q * kLanes;
      store(to, kAddsLast ? load(to) + held[row][q] : held[row][q]);
    }
  }
  return k;
}

// Some rows of each entry's stamp, at which the arrays of `block` begin, `kHeld` at a time. The
// later turns at a stamp go round as often as the first, which the processor foresees.
template <int kProducts, int kRows, int kCount, int kHeld>
void stamp(const StampLayout& layout, const StampArrays& block, const Placed& x) {
  const StampArrays s = block;
  const ptrdiff_t tile_row = layout.tile_row, weight_row = layout.weight_row;
  for (size_t k = 0, next = 0, end = x.count; k < end; k = next) {
    SPIKEPOD_UNROLL for (int row = 0; row < kRows; row += kHeld) {
      next = stamp_block<kProducts, kHeld, kCount>(s, tile_row, weight_row, row, x, k);
    }
  }
}

// The same for dW alone, a channel at a time, so that dW is what stays in registers.
template <int kRows, int kCount>
void sum_stamps(const StampLayout& layout, const StampArrays& block, const Placed& x) {
  const ptrdiff_t tile_row = layout.tile_row;
  for (size_t left = x.count, weight = 0; left > 0; weight += layout.channel_step) {
    uint32_t cells[Placed::kMost + kLanes], *end = cells;
    float values[Placed::kMost + kLanes], *value = values;
    for (size_t k = 0; k < x.count; k += kLanes) {
      const Flags own =
          first_flags(x.count - k) & ~at_least(load(x.weights + k) ^ uint32_t(weight), 1);
      append(end, own, load(x.cells + k));
      append(value, own, load(x.values + k));
    }
    if (end == cells) continue;
    left -= end - cells;
    Vec held[kRows][kCount] = {};
    value = values;
    for (const uint32_t* cell = cells; cell < end; ++cell, ++value) {
      const float* from = block.tile + int32_t(*cell);
      SPIKEPOD_UNROLL for (int row = 0; row < kRows; ++row) {
        from = in_register(row ? from + tile_row : from);
        SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) held[row][q] +=
            *value * load(from + q * kLanes);
      }
    }
    SPIKEPOD_UNROLL for (int row = 0; row < kRows; ++row) {
      float* dw = block.dweights + weight + row * layout.weight_row;
      SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q)
          store(dw + q * kLanes, load(dw + q * kLanes) + held[row][q]);
    }
  }
}

// One product for stamps whose runs have `length` floats, cut into blocks that fit the registers.
template <int kProducts>
class Stamper {
 public:
  explicit Stamper(size_t length) : length_(length) {
    const size_t vectors = length / kLanes;
    if constexpr (!kMaskRegisters) {
      if (vectors % 12 == 0) choose<12>();
      if (vectors % 10 == 0 && !width_) choose<10>();
      if (width_) return;
    }
    if (vectors % 6 == 0) {
      choose<6>();
    } else if (vectors % 5 == 0) {
      choose<5>();
    } else if (vectors % 3 == 0) {
      choose<3>();
    } else {
      vectors % 2 == 0 ? choose<2>() : choose<1>();
    }
  }

  // Takes `rows` rows of the stamps of the entries, from those offsets on.
  void operator()(const StampLayout& layout, const StampArrays& s, int rows, uint32_t cell,
                  size_t weight, Span entries) const {
    Placed placed;
    for (size_t first = entries.begin; first < entries.end; first += placed.count) {
      placed.fill(layout, s, cell, first, entries.end, kProducts != kValueGradient);
      take(layout, s, rows, weight, first, placed);
    }
  }

  // The same for some that have been placed, of which the first has that number.
  void take(const StampLayout& layout, const StampArrays& s, int rows, size_t weight, size_t first,
            const Placed& placed) const {
    for (int row = 0; row < rows; row += most_rows_) {
      for (size_t i = 0; i < length_; i += width_) {
        const size_t at = weight + row * layout.weight_row + i;
        StampArrays block = {s.factor};
        block.tile = s.tile + row * layout.tile_row + i;
        if (kProducts & (kCurrents | kValueGradient)) block.weights = s.weights + at;
        if (kProducts & (kWeightGradient | kWeightGradientByChannel))
          block.dweights = s.dweights + at;
        if (kProducts & kValueGradient) block.gradients = s.gradients + first;
        kernels_[std::min(most_rows_, rows - row) - 1](layout, block, placed);
      }
    }
  }

 private:
  static constexpr int kRegisters = kMaskRegisters ? 25 : 12;

  // Where three rows of so many vectors overflow the registers, a stamp's rows take turns.
  static constexpr bool takes_turns(int count) {
    return kProducts != kWeightGradientByChannel && count > 5 && 3 * count > kRegisters;
  }
  static constexpr int most_rows(int count) {
    const int usual = count % 5 == 0 ? 5 : 3;
    return takes_turns(count) ? usual : std::min(usual, kRegisters / count);
  }

  template <int kCount, int kRows = most_rows(kCount)>
  void choose() {
    width_ = kCount * kLanes;
    most_rows_ = std::max(most_rows_, kRows);
    if constexpr (kProducts == kWeightGradientByChannel) {
      kernels_[kRows - 1] = sum_stamps<kRows, kCount>;
    } else {
      kernels_[kRows - 1] = stamp<kProducts, kRows, kCount, (takes_turns(kCount) ? 1 : kRows)>;
    }
    if constexpr (kRows > 1) choose<kCount, kRows - 1>();
  }

  size_t length_, width_ = 0;
  int most_rows_ = 0;
  std::array<void (*)(const StampLayout&, const StampArrays&, const Placed&), 5> kernels_ =
      {};  // by their rows
};

}  // namespace spikepod
