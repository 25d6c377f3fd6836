// An array of which every float is multiplied by one β at each step. It holds them divided by one
// `factor`, so a step touches only those that change otherwise.
#pragma once

#include "simd.hpp"

namespace spikepod {

class SharedLeak {
 public:
  SharedLeak(float beta, float* array, size_t size) : beta_(beta), array_(array), size_(size) {}

  float factor() const { return factor_; }

  void step() {
    factor_ *= beta_;
    if (factor_ > kLeast) return;
    for (size_t i = 0; i < size_; i += kLanes) store(array_ + i, factor_ * load(array_ + i));
    factor_ = 1;
  }

 private:
  static constexpr float kLeast = 1e-9f;  // leaves the array most of a float's range
  const float beta_;
  float* const array_;
  const size_t size_;
  float factor_ = 1;
};

}  // namespace spikepod
