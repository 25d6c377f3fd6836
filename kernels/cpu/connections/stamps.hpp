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

// One block of each entry's stamp, at which the arrays of `block` begin.
template <int kProducts, int kRows, int kCount>
void stamp(const StampLayout& layout, const StampArrays& block, const Placed& x) {
  const StampArrays s = block;
  const ptrdiff_t tile_row = layout.tile_row, weight_row = layout.weight_row;
  // Smaller blocks are loaded in less time than a mispredicted branch takes.
  constexpr bool kShared = kProducts != kWeightGradient && kRows * kCount >= 12;
  for (size_t k = 0, end = x.count; k < end;) {
    const uint32_t cell = x.cells[k];
    float* rows[kRows];
    Vec held[kRows][kCount];
    SPIKEPOD_UNROLL for (int row = 0; row < kRows; ++row) {
      rows[row] = in_register(row ? rows[row - 1] + tile_row : s.tile + int32_t(cell));
      SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) held[row][q] = load(rows[row] + q * kLanes);
    }
    do {
      const Vec value = kProducts == kValueGradient ? Vec{} : splat(x.values[k]);
      const float* w = kProducts == kWeightGradient ? nullptr : s.weights + x.weights[k];
      float* dw = kProducts & kWeightGradient ? s.dweights + x.weights[k] : nullptr;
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
    if (!(kProducts & kCurrents)) continue;
    SPIKEPOD_UNROLL for (int row = 0; row < kRows; ++row) {
      SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) store(rows[row] + q * kLanes, held[row][q]);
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
  }

 private:
  static constexpr int kRegisters = kMaskRegisters ? 25 : 12;

  template <int kCount, int kRows = std::min(kCount == 5 ? 5 : 3, kRegisters / kCount)>
  void choose() {
    width_ = kCount * kLanes;
    most_rows_ = std::max(most_rows_, kRows);
    if constexpr (kProducts == kWeightGradientByChannel) {
      kernels_[kRows - 1] = sum_stamps<kRows, kCount>;
    } else {
      kernels_[kRows - 1] = stamp<kProducts, kRows, kCount>;
    }
    if constexpr (kRows > 1) choose<kCount, kRows - 1>();
  }

  size_t length_, width_ = 0;
  int most_rows_ = 0;
  std::array<void (*)(const StampLayout&, const StampArrays&, const Placed&), 5> kernels_ =
      {};  // by their rows
};

}  // namespace spikepod
