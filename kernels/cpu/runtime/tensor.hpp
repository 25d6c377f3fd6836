// A tensor in the kernels' layout, with its gradient and the optimiser's state.
#pragma once

#include <limits>
#include <numeric>

#include "split.hpp"

namespace spikepod {

// [slab][sender][64]: a sender's weights to one slab of neurons are one row. A vector has one
// sender. Lanes past the last neuron hold zeros, and so does the gradient after an update.
class Tensor {
 public:
  enum Field { kValue, kGradient, kMean, kSquare, kFields };

  Tensor(const ParamSettings& param, const Split& split, int senders)
      : param(param),
        neurons(split.neurons),
        senders(senders),
        slabs(split.slabs),
        copies_(split.copies),
        squares_(slabs) {}

  const ParamSettings param;
  const int neurons, senders, slabs;
  bool updates_itself = false;  // in the backward pass of this step
  uint64_t revision = 1;        // rises whenever its values may have changed

  // Each field takes memory only from its first use.
  void reserve(Memory& memory, Field field) {
    memory.reserve_zeros(fields_[field], size() * (field == kGradient ? copies_ : 1));
    if (field == kValue && param.half) memory.reserve_zeros(half_, size());
    if (field == kValue && param.bits) memory.reserve_zeros(rounded_, size());
  }
  void release(Field field) { fields_[field] = {}; }
  void clear_gradient() {
    if (fields_[kGradient].data()) fields_[kGradient].clear(size() * copies_);
  }

  size_t slab_size() const { return size_t(senders) * kSlab; }
  size_t size() const { return slabs * slab_size(); }
  const float* value(int slab) const { return fields_[kValue].data() + slab * slab_size(); }
  float* gradient(int slab, int copy) const {
    return fields_[kGradient].data() + copy * size() + slab * slab_size();
  }

  // Calls use(rows) with the slab's working copy: what products read in place of the master.
  template <class Use>
  void with_rows(int slab, Use&& use) const {
    const size_t first = slab * slab_size();
    if (param.half) return use(const_cast<const Half*>(half_.data()) + first);
    use(param.bits ? rounded_.data() + first : value(slab));
  }

  // These two convert one slab from and to [neuron][sender].
  void write(Field field, int slab, const float* from) {
    float* rows = fields_[field].data() + slab * slab_size();
    for_each_cell(slab, [&](size_t inner, size_t outer) { rows[inner] = from[outer]; });
    if (field == kValue && param.bits) round_to_bits(slab);
    if (field != kValue || !param.half) return;
    for (size_t i = slab * slab_size(); i < (slab + 1) * slab_size(); i += kLanes) {
      store_half(&half_[i], load(&fields_[kValue][i]));
    }
  }
  void read(Field field, int slab, float* to) const {
    const float* rows = fields_[field].data() + slab * slab_size();
    for_each_cell(slab, [&](size_t inner, size_t outer) { to[outer] = rows[inner]; });
  }

  // Moves the slab's whole gradient into copy 0.
  void merge_copies(int slab) {
    float* total = gradient(slab, 0);
    for (int copy = 1; copy < copies_; ++copy) {
      float* other = gradient(slab, copy);
      for (size_t i = 0; i < slab_size(); i += kLanes) {
        store(total + i, load(total + i) + load(other + i));
        store(other + i, Vec{});
      }
    }
  }

  // Takes a merged gradient into the coordinates that the optimiser steps in.
  void stretch_gradient(int slab) {
    if (!param.dynamics.kind) return;
    for (int i = 0; i < kSlab; ++i) gradient(slab, 0)[i] *= param.dynamics.stretch(value(slab)[i]);
  }

  // The sum that `measure_gradient` or `apply` last found.
  double gradient_squares() const { return std::accumulate(squares_.begin(), squares_.end(), 0.0); }

  void measure_gradient(int slab) {
    if (param.frozen) return;
    if (param.pruned) clear_absent(gradient(slab, 0), slab);
    double total = 0;
    for (const float *row = gradient(slab, 0), *end = row + slab_size(); row < end; row += kSlab) {
      Vec squares = {};
      SPIKEPOD_UNROLL for (int i = 0; i < kSlab; i += kLanes) squares +=
          load(row + i) * load(row + i);
      total += sum(squares);
    }
    squares_[slab] = total;
  }

  // Steps one slab against `gradient`, and clears that.
  void apply(const Update update, int slab, float* gradient) {
    if (param.frozen) return void(std::fill_n(gradient, slab_size(), 0.0f));
    if (param.pruned) clear_absent(gradient, slab);
    if (param.pruned && update.adam) clear_absent(&fields_[kMean][slab * slab_size()], slab);
    const size_t first = slab * slab_size();
    float* w = &fields_[kValue][first];
    float* means = update.adam ? &fields_[kMean][first] : w;
    float* squares = update.adam ? &fields_[kSquare][first] : w;
    Half* half = param.half ? &half_[first] : nullptr;
    const Dynamics dynamics = param.dynamics;
    const float longest = param.longest, pace = param.pace;
    const size_t width = width_of(neurons, slab);
    double total = 0;
    for (size_t row = 0; row < slab_size(); row += kSlab) {
      Vec norm = {};
      for (size_t i = row; i < row + width; i += kLanes) {
        const Vec g = load(gradient + i);
        norm += g * g;
        store(gradient + i, Vec{});
        Vec x = load(w + i), m = load(means + i), v = load(squares + i);
        if (longest > 0) {
          x += pace * update.displacement(g, m, v);
          x = when(above(x, Vec{}), select(above(x, splat(longest)), splat(longest), x));
        } else if (dynamics.kind) {
          const Vec dy = update.displacement(g, m, v);
          for (int k = 0; k < kLanes; ++k) x[k] = dynamics.move<double>(x[k], dy[k]);
        } else {
          x = update.step(x, g, m, v);
        }
        if (update.adam) store(means + i, m), store(squares + i, v);
        store(w + i, x);
        if (half) store_half(half + i, x);
      }
      total += sum(norm);
    }
    squares_[slab] = total;
    if (param.bits) round_to_bits(slab);
  }

 private:
  // The same operations as `rounded` in the engine's model/transforms.py.
  void round_to_bits(int slab) {
    const float *master = value(slab), largest_integer = (1 << (param.bits - 1)) - 1;
    float* rounded = rounded_.data() + slab * slab_size();
    Vec scales[kVectors] = {};
    for (size_t row = 0; row < slab_size(); row += kSlab) {
      SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
        scales[q] = larger(magnitude(load(master + row + q * kLanes)), scales[q]);
      }
    }
    const Vec least = splat(std::numeric_limits<float>::min());
    for (Vec& scale : scales) scale = larger(scale / largest_integer, least);
    const float lift = 0x1.8p23f;  // adding it pushes out every bit after the point
    for (size_t row = 0; row < slab_size(); row += kSlab) {
      SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
        const size_t i = row + q * kLanes;
        store(rounded + i, ((load(master + i) / scales[q] + lift) - lift) * scales[q]);
      }
    }
  }

  // With no gradient and no momentum, a zero stays zero under every optimiser.
  void clear_absent(float* field, int slab) const {
    for (size_t i = 0; i < slab_size(); i += kLanes) {
      store(field + i, when(above(magnitude(load(value(slab) + i)), Vec{}), load(field + i)));
    }
  }

  // In squares of 16, so that both layouts are walked a cache line at a time.
  template <class Visit>
  void for_each_cell(int slab, Visit visit) const {
    const int width = width_of(neurons, slab);
    for (int first = 0; first < senders; first += 16) {
      const size_t last = std::min(first + 16, senders);
      for (int lane = 0; lane < width; ++lane) {
        const size_t outer = size_t(slab * kSlab + lane) * senders;
        for (size_t s = first; s < last; ++s) visit(s * kSlab + lane, outer + s);
      }
    }
  }

  const int copies_;
  std::vector<double> squares_;
  HugeBuffer<float> fields_[kFields];
  HugeBuffer<Half> half_;
  HugeBuffer<float> rounded_;
};

using Tensors = std::vector<Tensor*>;

}  // namespace spikepod
