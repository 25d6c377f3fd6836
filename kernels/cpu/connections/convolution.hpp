// I = conv2d(x, W), for one strip at one step. Its products follow the spikes, unless there are so
// many that dense ones are faster.
#pragma once

#include "../runtime/tensor.hpp"
#include "back_stamps.hpp"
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
        weight_(layer.connection.weight, Split(conv_.channels), conv_.taps()),
        picture_(conv_),
        patches_(conv_, strips, picture_),
        back_stamps_(conv_, picture_) {}

  void list_tensors(Tensors& tensors) { tensors.push_back(&weight_); }

  // The backward pass has `copies` tasks, each with a gradient of its own.
  void reserve(Memory& memory, const Pass& pass, const MapSignal& x, int copies) {
    memory.reserve_zeros(weights_, size());
    if (pass.training) memory.reserve(dweights_, copies * size());
    if (pass.training && x.wants_gradient)
      memory.reserve_zeros(transposed_, picture_.weights_size());
    patches_.reserve(memory);
    back_stamps_.reserve(memory, pass, copies);
  }
  void reserve(Memory& memory, StripScratch& scratch) const {
    memory.reserve(scratch.picture, picture_.size(strips_.rows));
  }

  void lay_out() {
    // Its cells are numbered in 31 bits.
    if (picture_.size(strips_.rows) >> 31)
      throw std::length_error("a convolution's padded input is too large");
    patches_.lay_out([this](int source, int ky, int kx) { return weight_at(source, ky, kx); });
  }

  // Copies the tensor into the order of the stamps, if it has changed.
  void begin_forward(const Pass& pass, const MapSignal& x) {
    const bool transposes = pass.training && x.wants_gradient;
    const auto wanted = std::pair(weight_.revision, transposes);
    if (std::exchange(copied_, wanted) == wanted) return;
    for_each_tap(pass, [&](int tap, int source, int ky, int kx) {
      float* to = &weights_[weight_at(source, ky, kx)];
      for (size_t i = 0; i < strips_.lanes; i += kLanes) {
        weight_.with_rows(i / kSlab, [&](auto* rows) {
          store(to + i, load(rows + size_t(tap) * kSlab + i % kSlab));
        });
      }
      if (!transposes) return;
      float* across = &transposed_[picture_.first_weight(source, ky, kx)];
      for (int i = 0; i < conv_.channels; ++i) across[i * picture_.span] = to[i];
    });
  }

  // Adds `gain` times what arrives at step t to the tile.
  void forward(float* tile, float gain, const MapSignal& x, Strip strip, int t,
               StripScratch& scratch) const {
    if (busy(x, strip, t).spikes) {
      return patches_.add_currents(tile, gain, weights_.data(), x, strip, t - lag_, scratch);
    }
    for_each_run(tile, gain, nullptr, x, strip, t,
                 [&](Run run, auto stamp) { stamp(currents_, run.spikes); });
  }

  void begin_backward(int copy) const {
    std::fill_n(&dweights_[copy * size()], size(), 0);
    std::fill_n(back_stamps_.dweights(copy), picture_.weights_size(), 0);
  }

  // Step t's ∂L/∂I is `factor` times the tile. Adds to one copy of the weights' gradient, and to
  // x's.
  void backward(float* tile, float factor, const MapSignal& x, Strip strip, int t, int copy,
                StripScratch& scratch) const {
    float* dweights = &dweights_[copy * size()];
    const Busy is_busy = busy(x, strip, t);
    const bool dense_dw = is_busy.spikes, dense_dx = x.wants_gradient && is_busy.entries;
    if (dense_dx)
      patches_.add_value_gradient(tile, factor, transposed_.data(), x, strip, t - lag_, scratch);
    if (dense_dw)
      return patches_.add_weight_gradient(dweights, tile, factor, x, strip, t - lag_, scratch);
    const bool both = x.wants_gradient && !dense_dx;
    const bool by_channel = conv_.sources <= 4 && conv_.x.stride == 1 && conv_.y.stride == 1;
    for_each_run(tile, factor, dweights, x, strip, t, [&](Run run, auto stamp) {
      if (!both && by_channel) return stamp(weight_gradient_by_channel_, run.spikes);
      if (!both) return stamp(weight_gradient_, run.spikes);
      stamp(both_gradients_, run.spikes);
      stamp(value_gradient_, run.near);
    });
  }

  // Whether a sample's backward products are cheaper from the changes of its `listed` neurons.
  // Listing a change costs about as much as two vectors in each row of its stamp.
  bool follows_changes(const MapSignal& x, int sample, int steps, size_t listed) const {
    const double entries =
        std::min<double>(x.samples[sample].size, tuning_.dense_share * x.senders() * steps);
    return tuning_.change_cost * listed * (picture_.span + 2 * kLanes) <
           entries * length_ / conv_.y.stride;
  }

  // In place of `backward`, for all the steps of a strip whose changes are in the scratch.
  void backward_from_changes(float beta, const MapSignal& x, Strip strip, int steps, int copy,
                             StripScratch& scratch) const {
    if (x.wants_gradient)
      back_stamps_.add_value_gradient(transposed_.data(), beta, x, strip, steps, lag_, scratch);
    back_stamps_.add_weight_gradient(copy, beta, x, strip, steps, lag_, scratch);
  }

  // Adds the copies to the tensor's gradient, always in the same order.
  void end_backward(const Pass& pass, int copies) {
    if (!weight_.param.trained) return;
    for_each_tap(pass, [&](int tap, int source, int ky, int kx) {
      for (int copy = 0; copy < copies; ++copy) {
        float* from = &dweights_[copy * size() + weight_at(source, ky, kx)];
        const float* across = back_stamps_.dweights(copy) + picture_.first_weight(source, ky, kx);
        for (int i = 0; i < conv_.channels; ++i) from[i] += across[i * picture_.span];
        for (size_t i = 0; i < strips_.lanes; i += kLanes) {
          float* to = weight_.gradient(i / kSlab, 0) + size_t(tap) * kSlab + i % kSlab;
          store(to, load(to) + load(from + i));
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

  // Whether a dense product beats one over the spikes, and one over all the entries.
  struct Busy {
    bool spikes, entries;
  };
  Busy busy(const MapSignal& x, Strip strip, int t) const {
    size_t spikes = 0, near = 0;
    picture_.for_each_run(x, strip, t - lag_,
                          [&](Run run) { spikes += run.spikes.size(), near += run.near.size(); });
    const int rows = std::max(0, conv_.y.end_heard(strip.end) - conv_.y.first_heard(strip.first));
    const float most = tuning_.dense_share * rows * x.width * x.channels;
    return {spikes > most, spikes + near > most};
  }

  // Calls visit(run, stamp) on the strip's senders, in runs whose stamps it cuts off alike. Then
  // stamp(stamper, span) takes a product over a part of the run.
  template <class Visit>
  void for_each_run(float* tile, float factor, float* dweights, const MapSignal& x, Strip strip,
                    int t, Visit visit) const {
    const ConvAxis axis = conv_.y;
    const ptrdiff_t pitch = strips_.pitch;
    const MapLists& lists = x.samples[strip.sample];
    const StampArrays arrays = {factor,
                                lists.places.data(),
                                lists.values.data(),
                                lists.gradients.data(),
                                tile,
                                weights_.data(),
                                dweights};
    const int left = (1 - conv_.x.reach()) * int(strips_.lanes);  // of a stamp, from its column
    for (int y = axis.first_heard(strip.first), last = axis.end_heard(strip.end), end; y < last;
         y = end) {
      const int lowest = std::min<int>(strip.end - 1, by_stride_(y + axis.padding));
      const int ky = y + axis.padding - lowest * axis.stride;
      end = y + 1;
      if (ky >= axis.kernel) continue;
      const int rows = 1 + std::min<int>(lowest - strip.first, by_stride_(axis.kernel - 1 - ky));
      if (axis.stride == 1 && rows == axis.kernel)
        end = std::min({last, strip.end - axis.padding, x.band_end(y)});
      visit(x.run(strip.sample, t - lag_, y, end), [&](const auto& stamper, Span span) {
        stamper(layout_, arrays, rows, left + (lowest - strip.first - y) * pitch, ky * length_,
                span);
      });
    }
  }

  const ConvSettings& conv_;
  const Strips& strips_;
  const Tuning& tuning_;
  const int lag_;
  const size_t length_;  // of a stamp's run
  const Divider by_stride_{uint32_t(conv_.y.stride)};
  // A stamp's next row lies above it.
  const StampLayout layout_ = {Places(conv_.sources, conv_.x.inputs),
                               uint32_t(conv_.x.padding),
                               uint32_t(conv_.x.stride),
                               uint32_t(conv_.x.kernel),
                               int32_t(strips_.pitch),
                               int32_t(strips_.lanes),
                               uint32_t(source_size()),
                               uint32_t(phase_size()),
                               -ptrdiff_t(strips_.pitch),
                               conv_.y.stride * length_};
  const Stamper<kCurrents> currents_{length_};
  const Stamper<kWeightGradient> weight_gradient_{length_};
  const Stamper<kWeightGradientByChannel> weight_gradient_by_channel_{length_};
  const Stamper<kValueGradient> value_gradient_{length_};
  const Stamper<kWeightGradient | kValueGradient> both_gradients_{length_};
  Tensor weight_;
  const Picture picture_;
  Patches patches_;
  BackStamps back_stamps_;
  std::optional<std::pair<decltype(Tensor::revision), bool>> copied_;  // and whether transposed
  Buffer<float> weights_, dweights_;
  Buffer<float> transposed_;  // the weights, lined up with the picture's spans
};

}  // namespace spikepod
