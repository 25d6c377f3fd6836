// A convolution's dense products, for a strip whose input is busy. The input is spread out as a
// picture, [row][x][channel] with its padding, and all three are one matrix product in registers.
#pragma once

#include "../map_lists.hpp"
#include "../runtime/strips.hpp"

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
  Patches(const ConvSettings& conv, const Strips& strips)
      : conv_(conv),
        strips_(strips),
        pitch_(size_t(conv.x.inputs + 2 * conv.x.padding) * conv.sources),
        span_(round_up(conv.x.kernel * conv.sources, kLanes)) {}

  void reserve(Memory& memory, const Pass& pass, const MapSignal& x) {
    memory.reserve(offsets_, 2 * (pixels(strips_.rows) + conv_.taps() + conv_.channels));
    if (pass.training && x.wants_gradient) {
      memory.reserve_zeros(transposed_, conv_.y.kernel * conv_.channels * span_);
    }
  }
  void reserve(Memory& memory, StripScratch& scratch) const {
    memory.reserve(scratch.picture, picture_size(strips_.rows));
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
      return std::pair(y * conv_.y.stride * pitch_ + x * conv_.x.stride * sources,
                       y * strips_.pitch + x * strips_.lanes);
    });
    taps_ = table(conv_.taps(), [&](size_t i) {
      return std::pair(i / run * pitch_ + i % run,
                       weight_at(i % sources, i / run, i % run / sources));
    });
    channels_ = table(conv_.channels, [&](size_t i) { return std::pair(i, i * span_); });
  }

  // Keeps one tap's weights as `add_value_gradient` reads them: [ky][to][kx][from].
  void transpose(int source, int ky, int kx, const float* weights) {
    float* to = &transposed_[ky * conv_.channels * span_ + kx * conv_.sources + source];
    for (int channel = 0; channel < conv_.channels; ++channel)
      to[channel * span_] = weights[channel];
  }

  // These three are the products of stamps.hpp, for all the rows that a strip hears at one step.
  void add_currents(float* tile, const float* weights, const MapSignal& x, Strip strip, int step,
                    StripScratch& scratch) const {
    multiply(tile, spread(1, x, strip, step, scratch), weights, pixels_of(strip), taps_,
             strips_.lanes);
  }

  void add_weight_gradient(float* dweights, const float* tile, float factor, const MapSignal& x,
                           Strip strip, int step, StripScratch& scratch) const {
    multiply(dweights, spread(factor, x, strip, step, scratch), tile, taps_, pixels_of(strip),
             strips_.lanes);
  }

  void add_value_gradient(const float* tile, float factor, const MapSignal& x, Strip strip,
                          int step, StripScratch& scratch) const {
    float* picture = scratch.picture.clear(picture_size(strip.rows()));
    const Offsets pixels = {pixels_.vectors, pixels_.scalars, pixels_of(strip).count};
    for (int ky = 0; ky < conv_.y.kernel; ++ky) {
      multiply(picture + ky * pitch_, tile, &transposed_[ky * conv_.channels * span_], pixels,
               channels_, span_);
    }
    float* gradients = x.samples[strip.sample].gradients.data();
    for_each_entry(x, strip, step, &Run::end,
                   [=](uint32_t k, size_t at) { gradients[k] += factor * picture[at]; });
  }

 private:
  size_t pixels(int rows) const { return size_t(rows) * conv_.x.outputs; }
  Offsets pixels_of(Strip strip) const {
    return {pixels_.scalars, pixels_.vectors, pixels(strip.rows())};
  }
  size_t picture_size(int rows) const {
    return (size_t(rows - 1) * conv_.y.stride + conv_.y.kernel) * pitch_ + kLanes;
  }

  // Calls visit(entry, its place in the picture) on each run's entries up to `end`.
  template <class Visit>
  void for_each_entry(const MapSignal& x, Strip strip, int step, uint32_t Run::* end,
                      Visit visit) const {
    const MapLists& lists = x.samples[strip.sample];
    const uint32_t* places = lists.places.data();
    const ConvAxis& axis = conv_.y;
    const size_t sources = conv_.sources;
    for (int y = axis.first_heard(strip.first); y < axis.end_heard(strip.end); ++y) {
      const size_t row =
          (y + axis.padding - strip.first * axis.stride) * pitch_ + conv_.x.padding * sources;
      const Run run = lists.runs[step][y];
      for (uint32_t k = run.begin; k < run.*end; ++k) {
        visit(k, row + x.x_of(places[k]) * sources + x.channel_of(places[k]));
      }
    }
  }

  const float* spread(float factor, const MapSignal& x, Strip strip, int step,
                      StripScratch& scratch) const {
    float* picture = scratch.picture.clear(picture_size(strip.rows()));
    const float* values = x.samples[strip.sample].values.data();
    for_each_entry(x, strip, step, &Run::spikes_end,
                   [=](uint32_t k, size_t at) { picture[at] = factor * values[k]; });
    return picture;
  }

  const ConvSettings& conv_;
  const Strips& strips_;
  const size_t pitch_, span_;  // of a row of the picture, and of a kernel's part of it
  Buffer<uint32_t> offsets_;
  Offsets pixels_ = {}, taps_ = {}, channels_ = {};
  Buffer<float> transposed_;
};

}  // namespace spikepod
