// I = conv2d(x, W), for one strip at one step. Its products follow the spikes, unless there are so
// many that dense ones are faster.
#pragma once

#include "../runtime/tensor.hpp"
#include "patches.hpp"
#include "stamps.hpp"

namespace spikepod {

class Convolution {
 public:
  Convolution(const LayerSettings& layer, const Strips& strips, const Tuning& tuning)
      : conv_(*layer.conv),
        strips_(strips),
        tuning_(tuning),
        lag_(layer.connection.lag),
        length_(conv_.x.reach() * strips.lanes),
        kernels_(StampKernels::for_length(length_)),
        weight_(layer.connection.weight, Split(conv_.channels), conv_.taps()),
        patches_(conv_, strips) {}

  void list_tensors(Tensors& tensors) { tensors.push_back(&weight_); }

  // The backward pass has `copies` tasks, each with a gradient of its own.
  void reserve(Memory& memory, const Pass& pass, const MapSignal& x, int copies) {
    memory.reserve(columns_, conv_.x.inputs);
    memory.reserve_zeros(weights_, size());
    if (pass.training) memory.reserve_zeros(dweights_, copies * size());
    patches_.reserve(memory, pass, x);
  }
  void reserve(Memory& memory, StripScratch& scratch) const { patches_.reserve(memory, scratch); }

  void lay_out() {
    const ConvAxis& axis = conv_.x;
    for (int x = 0; x < axis.inputs; ++x) {
      const int last = (x + axis.padding) / axis.stride, phase = (x + axis.padding) % axis.stride;
      columns_[x] = {int32_t((last + 1 - axis.reach()) * int(strips_.lanes)),
                     uint32_t(std::min(phase, axis.kernel) * phase_size())};
    }
    patches_.lay_out([this](int source, int ky, int kx) { return weight_at(source, ky, kx); });
  }

  // Copies the tensor into the order of the stamps.
  void begin_forward(const Pass& pass, const MapSignal& x) {
    for_each_tap(pass, [&](int tap, int source, int ky, int kx) {
      float* to = &weights_[weight_at(source, ky, kx)];
      for (size_t i = 0; i < strips_.lanes; i += kLanes) {
        weight_.with_rows(i / kSlab, [&](auto* rows) {
          store(to + i, load(rows + size_t(tap) * kSlab + i % kSlab));
        });
      }
      if (pass.training && x.wants_gradient) patches_.transpose(source, ky, kx, to);
    });
  }

  // Adds what arrives at step t to the tile.
  void forward(float* tile, const MapSignal& x, Strip strip, int t, StripScratch& scratch) const {
    if (busy(x, strip, t, &Run::spikes_end)) {
      return patches_.add_currents(tile, weights_.data(), x, strip, t - lag_, scratch);
    }
    const MapLists& lists = x.samples[strip.sample];
    for_each_row(tile, 1, nullptr, x, strip, t, &Run::spikes_end,
                 [&](const Stamps& stamps, Run run) {
                   kernels_.currents(stamps, lists, run.begin, run.spikes_end);
                 });
  }

  // Step t's ∂L/∂I is `factor` times the tile. Adds to one copy of the weights' gradient, and to
  // x's.
  void backward(float* tile, float factor, const MapSignal& x, Strip strip, int t, int copy,
                StripScratch& scratch) const {
    float* dweights = &dweights_[copy * size()];
    const bool dense_dw = busy(x, strip, t, &Run::spikes_end);
    const bool dense_dx = x.wants_gradient && busy(x, strip, t, &Run::end);
    if (dense_dx) patches_.add_value_gradient(tile, factor, x, strip, t - lag_, scratch);
    if (dense_dw)
      return patches_.add_weight_gradient(dweights, tile, factor, x, strip, t - lag_, scratch);
    const MapLists& lists = x.samples[strip.sample];
    const bool both = x.wants_gradient && !dense_dx;
    for_each_row(tile, factor, dweights, x, strip, t, &Run::end,
                 [&](const Stamps& stamps, Run run) {
                   if (!both)
                     return kernels_.weight_gradient(stamps, lists, run.begin, run.spikes_end);
                   kernels_.both_gradients(stamps, lists, run.begin, run.spikes_end);
                   kernels_.value_gradient(stamps, lists, run.spikes_end, run.end);
                 });
  }

  // Moves the copies into the tensor's gradient, always in the same order.
  void end_backward(const Pass& pass, int copies) {
    if (!weight_.param.trained) return;
    for_each_tap(pass, [&](int tap, int source, int ky, int kx) {
      for (int copy = 0; copy < copies; ++copy) {
        float* from = &dweights_[copy * size() + weight_at(source, ky, kx)];
        for (size_t i = 0; i < strips_.lanes; i += kLanes) {
          float* to = weight_.gradient(i / kSlab, 0) + size_t(tap) * kSlab + i % kSlab;
          store(to, load(to) + load(from + i));
          store(from + i, Vec{});
        }
      }
    });
  }

 private:
  // The weights are [phase][source][ky][stamp's run], where a sender's phase is its padded x modulo
  // the stride. A run holds the kernel's columns of that phase, from the right, and zeros where
  // there are none. Senders that the kernel steps over share one phase of zeros.
  size_t source_size() const { return conv_.y.kernel * length_; }
  size_t phase_size() const { return conv_.sources * source_size(); }
  size_t size() const {
    return round_up(std::min(conv_.x.stride, conv_.x.kernel + 1) * phase_size(), kSlab);
  }
  size_t weight_at(int source, int ky, int kx) const {
    const ConvAxis& x = conv_.x;
    return kx % x.stride * phase_size() + source * source_size() + ky * length_ +
           (x.reach() - 1 - kx / x.stride) * strips_.lanes;
  }

  // Calls visit(the tensor's sender, source, ky, kx) on each tap, on all threads.
  template <class Visit>
  void for_each_tap(const Pass& pass, Visit visit) const {
    constexpr int kTogether = 16;  // sources: a cache line of the transposed weights
    pass.run(ceil_div(conv_.sources, kTogether), [&](int task, Scratch&) {
      const int first = task * kTogether, end = std::min(conv_.sources, first + kTogether);
      for (int ky = 0; ky < conv_.y.kernel; ++ky) {
        for (int kx = 0; kx < conv_.x.kernel; ++kx) {
          for (int source = first; source < end; ++source) {
            visit((source * conv_.y.kernel + ky) * conv_.x.kernel + kx, source, ky, kx);
          }
        }
      }
    });
  }

  // Whether a dense product beats one over each run's entries up to `end`.
  bool busy(const MapSignal& x, Strip strip, int t, uint32_t Run::* end) const {
    const Run* runs = x.samples[strip.sample].runs[t - lag_];
    const int first = conv_.y.first_heard(strip.first), last = conv_.y.end_heard(strip.end);
    size_t entries = 0;
    for (int y = first; y < last; ++y) entries += runs[y].*end - runs[y].begin;
    return entries > 0 && entries > tuning_.dense_share * (last - first) * x.width * x.channels;
  }

  // Calls visit(stamps, run) on each row of senders that has entries before `end` for the strip.
  template <class Visit>
  void for_each_row(float* tile, float factor, float* dweights, const MapSignal& x, Strip strip,
                    int t, uint32_t Run::* end, Visit visit) const {
    const ConvAxis axis = conv_.y;
    const Divider by_stride = by_stride_;
    const Run* runs = x.samples[strip.sample].runs[t - lag_];
    Stamps stamps = {columns_.data(),       x.shift, length_, source_size(), strips_.pitch,
                     axis.stride * length_, factor};
    for (int y = axis.first_heard(strip.first), last = axis.end_heard(strip.end); y < last; ++y) {
      if (runs[y].begin == runs[y].*end) continue;
      const int lowest = std::min<int>(strip.end - 1, by_stride(y + axis.padding));
      const int ky = y + axis.padding - lowest * axis.stride;
      if (ky >= axis.kernel) continue;
      stamps.rows = 1 + std::min<int>(lowest - strip.first, by_stride(axis.kernel - 1 - ky));
      stamps.tile = tile + (lowest - strip.first) * strips_.pitch;
      stamps.weights = &weights_[ky * length_];
      if (dweights) stamps.dweights = dweights + ky * length_;
      visit(stamps, runs[y]);
    }
  }

  const ConvSettings& conv_;
  const Strips& strips_;
  const Tuning& tuning_;
  const int lag_;
  const size_t length_;  // of a stamp's run
  const Divider by_stride_{uint32_t(conv_.y.stride)};
  const StampKernels kernels_;
  Tensor weight_;
  Patches patches_;
  Buffer<StampColumn> columns_;
  Buffer<float> weights_, dweights_;
};

}  // namespace spikepod
