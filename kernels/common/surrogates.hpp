// What stands in for the derivative of a spike. Same rules as neurons.hpp.
#pragma once

#include "neurons.hpp"

namespace spikepod {

// In the order of the spec's `surrogate.kind`.
enum class Surrogate {
  kFastSigmoid,
  kAtan,
  kExponential,
  kStraightThrough,
  kSigmoid,
  kTriangle,
  kBoxcar
};

static SPIKEPOD_INLINE float exp_minus(float x) { return exp_of(-x); }

// ∂s/∂v at the distance d = v − θ, for the slope k.
template <class V>
SPIKEPOD_INLINE V surrogate(Surrogate kind, float k, V d) {
  switch (kind) {
    case Surrogate::kFastSigmoid: {
      const V root = k * magnitude(d) + 1.0f;
      return 1.0f / (root * root);
    }
    case Surrogate::kAtan: {
      const V x = (1.57079632679f * k) * d;
      return (0.5f * k) / (1.0f + x * x);
    }
    case Surrogate::kExponential:
      return exp_minus(k * magnitude(d));
    case Surrogate::kSigmoid: {
      const V e = exp_minus(k * magnitude(d));
      return k * e / ((1.0f + e) * (1.0f + e));
    }
    case Surrogate::kTriangle: {
      const V height = 1.0f - k * magnitude(d);
      return when(above(height, V{}), height);
    }
    case Surrogate::kBoxcar:
      return when(above(V{} + 0.5f, k * magnitude(d)), V{} + 1.0f);
    default:
      return V{} + 1.0f;
  }
}

}  // namespace spikepod
