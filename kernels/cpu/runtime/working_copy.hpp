// What products read in place of a tensor's master weights, laid out as those are. The engine's
// model/transforms.py has the same operations.
#pragma once

#include <limits>

#include "../settings.hpp"
#include "bfloat.hpp"
#include "buffer.hpp"

namespace spikepod {

class WorkingCopy {
 public:
  explicit WorkingCopy(const ParamSettings& param)
      : half_(param.half), bfloat_(param.bfloat), bits_(param.bits) {}

  void reserve(Memory& memory, size_t size) {
    if (half_) memory.reserve(halves_, size);
    if (bfloat_) memory.reserve(bfloats_, size);
    if (bits_) memory.reserve(rounded_, size);
  }

  template <class Use>
  void with_rows(const float* master, size_t first, Use&& use) const {
    if (half_) return use(const_cast<const Half*>(halves_.data()) + first);
    use((bits_ ? rounded_.data() : master) + first);
  }
  const Bfloat* bfloats(size_t first) const { return bfloats_.data() + first; }

  // From some rows of the master. Few bits need a neuron's largest weight, and so a whole slab.
  void renew(const float* master, size_t first, size_t end, bool whole_slab) {
    for (size_t i = first; half_ && i < end; i += kLanes) store_half(&halves_[i], load(master + i));
    for (size_t i = first; bfloat_ && i < end; i += kSlab) store_row(&bfloats_[i], master + i);
    if (bits_ && whole_slab) round_to_bits(master + first, &rounded_[first], end - first);
  }

 private:
  void round_to_bits(const float* master, float* rounded, size_t size) const {
    const float largest_integer = (1 << (bits_ - 1)) - 1;
    Vec scales[kVectors] = {};
    for (size_t row = 0; row < size; row += kSlab) {
      SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
        scales[q] = larger(magnitude(part(master + row, q)), scales[q]);
      }
    }
    const Vec least = splat(std::numeric_limits<float>::min());
    for (Vec& scale : scales) scale = larger(scale / largest_integer, least);
    const float lift = 0x1.8p23f;  // adding it pushes out every bit after the point
    for (size_t row = 0; row < size; row += kSlab) {
      SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
        const size_t i = row + q * kLanes;
        store(rounded + i, ((load(master + i) / scales[q] + lift) - lift) * scales[q]);
      }
    }
  }

  const bool half_, bfloat_;
  const int bits_;
  HugeBuffer<Half> halves_;
  HugeBuffer<Bfloat> bfloats_;
  HugeBuffer<float> rounded_;
};

}  // namespace spikepod
