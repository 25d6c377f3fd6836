// A convolution's dense products, for a strip whose input is busy. On a picture of that input,
// each of the three is a matrix product in registers.
#pragma once

#include "picture.hpp"

namespace spikepod {

// Some rows or terms of a product, as offsets into two arrays.
struct Offsets {
  const uint32_t *scalars, *vectors;
  size_t count;
};

// c[rows.vectors[m] + n] += Σ over k of a[rows.scalars[m] + terms.scalars[k]] · b[terms.vectors[k]
// + n], for each n in `kCount` vectors. Rows of c may overlap.
template <int kCount>
__attribute__((noinline)) void multiply_columns(float* c, const float* a, const float* b,
                                                Offsets rows, Offsets terms) {
  constexpr size_t kRows = 6;
  for (size_t first = 0; first < rows.count; first += kRows) {
    const float* row[kRows];
    SPIKEPOD_UNROLL for (size_t m = 0; m < kRows; ++m) {
      row[m] = a + rows.scalars[std::min(first + m, rows.count - 1)];
    }
    Vec total[kRows][kCount] = {};
    for (size_t k = 0; k < terms.count; ++k) {
      const size_t at = terms.scalars[k];
      Vec term[kCount];
      SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) {
        term[q] = load(b + terms.vectors[k] + q * kLanes);
      }
      SPIKEPOD_UNROLL for (size_t m = 0; m < kRows; ++m) {
        SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) total[m][q] += row[m][at] * term[q];
      }
    }
    SPIKEPOD_UNROLL for (size_t m = 0; m < kRows; ++m) {
      if (first + m >= rows.count) break;
      float* out = c + rows.vectors[first + m];
      SPIKEPOD_UNROLL for (int q = 0; q < kCount; ++q) {
        store(out + q * kLanes, load(out + q * kLanes) + total[m][q]);
      }
    }
  }
}

// The same for each n below `width`, with as many terms at a time as keep b in the L1 cache.
inline void multiply(float* c, const float* a, const float* b, Offsets rows, Offsets terms,
                     size_t width) {
  const size_t most = ceil_div(terms.count, ceil_div(terms.count, 160));
  for (size_t k = 0; k < terms.count; k += most) {
    const Offsets some = {terms.scalars + k, terms.vectors + k, std::min(most, terms.count - k)};
    size_t n = 0;
    for (; n + kLanes < width; n += 2 * kLanes) multiply_columns<2>(c + n, a, b + n, rows, some);
    if (n < width) multiply_columns<1>(c + n, a, b + n, rows, some);
  }
}

class Patches {
 public:
  Patches(const ConvSettings& conv, const Strips& strips, const Picture& picture)
      : conv_(conv), strips_(strips), picture_(picture) {}

  void reserve(Memory& memory) {
    memory.reserve(offsets_, 2 * (pixels(strips_.rows) + conv_.taps() + conv_.channels));
  }

  // weight_at(channel, ky, kx) is where that tap's weights to all channels lie in the layer's.
  template <class WeightAt>
  void lay_out(WeightAt weight_at) {
    uint32_t* next = offsets_.data();
    const auto table = [&next](size_t count, auto offsets_of) {
      for (size_t i = 0; i < count; ++i) std::tie(next[i], next[count + i]) = offsets_of(i);
      next += 2 * count;
      return Offsets{next - 2 * count, next - count, count};
    };
    const size_t width = conv_.x.outputs, sources = conv_.sources, run = conv_.x.kernel * sources;
    pixels_ = table(pixels(strips_.rows), [&](size_t i) {
      const size_t y = i / width, x = i % width;
      return std::pair(picture_.corner(y, x), y * strips_.pitch + x * strips_.lanes);
    });
    taps_ = table(conv_.taps(), [&](size_t i) {
      return std::pair(i / run * picture_.pitch + i % run,
                       weight_at(i % sources, i / run, i % run / sources));
    });
    channels_ = table(conv_.channels, [&](size_t i) { return std::pair(i, i * picture_.span); });
  }

  // These three are the products of stamps.hpp, for all the rows that a strip hears at one step.
  void add_currents(float* tile, float gain, const float* weights, const MapSignal& x, Strip strip,
                    int step, StripScratch& scratch) const {
    multiply(tile, spread(gain, x, strip, step, scratch), weights, pixels_of(strip), taps_,
             strips_.lanes);
  }

  void add_weight_gradient(float* dweights, const float* tile, float factor, const MapSignal& x,
                           Strip strip, int step, StripScratch& scratch) const {
    multiply(dweights, spread(factor, x, strip, step, scratch), tile, taps_, pixels_of(strip),
             strips_.lanes);
  }

  // `weights` line up with the picture's spans.
  void add_value_gradient(const float* tile, float factor, const float* weights, const MapSignal& x,
                          Strip strip, int step, StripScratch& scratch) const {
    float* picture = scratch.picture.clear(picture_.size(strip.rows()));
    const Offsets pixels = {pixels_.vectors, pixels_.scalars, pixels_of(strip).count};
    for (int ky = 0; ky < conv_.y.kernel; ++ky) {
      multiply(picture + ky * picture_.pitch, tile, weights + ky * picture_.kernel_row_size(),
               pixels, channels_, picture_.span);
    }
    picture_.hand_over(picture, factor, x, strip, step);
  }

 private:
  size_t pixels(int rows) const { return size_t(rows) * conv_.x.outputs; }
  Offsets pixels_of(Strip strip) const {
    return {pixels_.scalars, pixels_.vectors, pixels(strip.rows())};
  }

  const float* spread(float factor, const MapSignal& x, Strip strip, int step,
                      StripScratch& scratch) const {
    float* picture = scratch.picture.clear(picture_.size(strip.rows()));
    picture_.add_spikes(picture, factor, x, strip, step);
    return picture;
  }

  const ConvSettings& conv_;
  const Strips& strips_;
  const Picture& picture_;
  Buffer<uint32_t> offsets_;
  Offsets pixels_ = {}, taps_ = {}, channels_ = {};
};

}  // namespace spikepod
