#pragma once

#include <stdint.h>

namespace spikepod {

// Divides numbers below 2²⁶ by one below 2³⁰, with a multiplication.
class Divider {
 public:
  explicit Divider(uint32_t by)
      : shift_(58 - __builtin_clz(by)), factor_((uint64_t{1} << shift_) / by + 1) {}
  uint32_t operator()(uint32_t x) const { return uint64_t{x} * factor_ >> shift_; }

 private:
  int shift_;
  uint32_t factor_;
};

}  // namespace spikepod
