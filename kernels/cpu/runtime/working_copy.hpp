// What products read in place of a tensor's master weights, laid out as those are. The engine's
// model/transforms.py has the same operations.
#pragma once

#include <limits>

#include "../settings.hpp"
#include "buffer.hpp"
#include "row_types.hpp"

namespace spikepod {

class WorkingCopy {
 public:
  explicit WorkingCopy(const ParamSettings& param)
      : half_(param.half), fixed_(param.fixed), bits_(param.bits) {}

  void reserve(Memory& memory, int slabs, size_t slab_size) {
    const size_t size = slabs * (slab_size_ = slab_size);
    if (half_) memory.reserve(halves_, size);
    if (fixed_) memory.reserve(integers_, size), memory.reserve(scales_, size_t(slabs) * kSlab);
    if (bits_) memory.reserve(rounded_, size);
  }

  template <class Use>
  void with_rows(const float* master, int slab, Use&& use) const {
    if (half_) return use(const_cast<const Half*>(halves_.data()) + slab * slab_size_);
    use((bits_ ? rounded_.data() : master) + slab * slab_size_);
  }
  SlabRows<Fixed> integers(int slab) const {
    return {&integers_[slab * slab_size_], &scales_[slab * kSlab]};
  }

  // From some rows of the master. If it `needs_whole_slabs`, `renew_slab` must follow.
  void renew(const float* master, size_t first, size_t end) {
    for (size_t i = first; half_ && i < end; i += kLanes) store_half(&halves_[i], load(master + i));
  }

  // The scales need each neuron's largest weight.
  bool needs_whole_slabs() const { return bits_ || fixed_; }
  void renew_slab(const float* master, int slab) {
    if (!needs_whole_slabs()) return;
    const size_t first = slab * slab_size_, end = first + slab_size_;
    Vec scales[kVectors];
    find_scales(scales, master + first);
    for (int q = 0; fixed_ && q < kVectors; ++q)
      store(&scales_[slab * kSlab + q * kLanes], scales[q] * 0x1p-16f);
    const float lift = 0x1.8p23f;  // adding it pushes out every bit after the point
    for (size_t row = first; row < end; row += kSlab) {
      Vec lifted[kVectors];
      SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
        lifted[q] = part(master + row, q) / scales[q] + lift;
      }
      if (fixed_) {
        store_row(&integers_[row], lifted);
        continue;
      }
      SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
        store(&rounded_[row + q * kLanes], (lifted[q] - lift) * scales[q]);
      }
    }
  }

 private:
  // A weight that is not a number makes its neuron's scale so too.
  void find_scales(Vec* scales, const float* rows) const {
    IntVec largest[kVectors] = {};
    for (const float* row = rows; row < rows + slab_size_; row += kSlab) {
      SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
        const IntVec size = (IntVec)magnitude(part(row, q));
        largest[q] = size > largest[q] ? size : largest[q];
      }
    }
    const float largest_integer = (1 << ((fixed_ ? Fixed::kBits : bits_) - 1)) - 1;
    const Vec least = splat(std::numeric_limits<float>::min());
    for (int q = 0; q < kVectors; ++q) scales[q] = larger(least, (Vec)largest[q] / largest_integer);
  }

  const bool half_, fixed_;
  const int bits_;
  size_t slab_size_ = 0;
  HugeBuffer<Half> halves_;
  HugeBuffer<Fixed> integers_;
  Buffer<float> scales_;
  HugeBuffer<float> rounded_;
};

}  // namespace spikepod
