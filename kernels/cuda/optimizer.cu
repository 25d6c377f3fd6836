// Clipping and the optimisers, over one array that holds every tensor: first the per-neuron
// vectors, each value with its own Rule, and then the matrices. Clipping needs the whole norm
// before the first update, hence two kernels. Both stride over the array with the same grid.
#include "update.hpp"
#include "warp.cuh"

using namespace spikepod;

// The same fields as `_RULE` in parameters.py.
struct Rule {
  int trained;
  Dynamics dynamics;
};

namespace {

__device__ __forceinline__ Index first_index() {
  return Index(blockIdx.x) * blockDim.x + threadIdx.x;
}
__device__ __forceinline__ Index stride() { return Index(gridDim.x) * blockDim.x; }

// Every thread gets the result. Once in a kernel.
__device__ __forceinline__ double block_sum(double x) {
  __shared__ double sums[kWarp];
  x = warp_sum(x);
  if (lane() == 0) sums[warp()] = x;
  __syncthreads();
  return warp_sum(lane() < warps() ? sums[lane()] : 0.0);
}

// The nearest float16, ties to even. Adding 2¹³ times x's power of two leaves ten bits of it.
__device__ __forceinline__ float round_to_half(float x) {
  const float size = fabsf(x);
  if (size >= 65520.0f) return copysignf(__uint_as_float(0x7f800000u), x);
  const float power = __uint_as_float(__float_as_uint(size) & 0x7f800000u);
  const float shift = 8192.0f * fmaxf(power, 0x1p-14f);
  return copysignf((size + shift) - shift, x);
}

// A gradient in the coordinate that the optimiser steps in.
__device__ __forceinline__ float stretched(Dynamics dynamics, float weight, float gradient) {
  return dynamics.kind == Dynamics::kNone ? gradient : gradient * dynamics.stretch(weight);
}

}  // namespace

// Sums the vectors' gradients over the samples, and leaves each block's sum of squares. With no
// samples, it only measures the gradient as it stands.
extern "C" __global__ void finish_gradient(float* __restrict__ gradient,
                                           double* __restrict__ squares,
                                           const float* __restrict__ dvectors,
                                           const float* __restrict__ weights,
                                           const Rule* __restrict__ rules, int samples,
                                           int vector_floats, Index floats) {
  double sum = 0;
  for (Index i = first_index(); i < floats; i += stride()) {
    float g = 0;
    if (i >= vector_floats) {
      g = gradient[i];
    } else if (const Rule rule = rules[i]; rule.trained) {
      if (!samples) g = gradient[i];
#pragma unroll 8
      for (Index sample = 0; sample < samples; ++sample) g += dvectors[sample * vector_floats + i];
      gradient[i] = g;
      g = stretched(rule.dynamics, weights[i], g);
    }
    sum += double(g) * g;
  }
  sum = block_sum(sum);
  if (threadIdx.x == 0) squares[blockIdx.x] = sum;
}

// `m` and `v` are null for sgd. `rounded`, unless null, gets the weights rounded to float16.
extern "C" __global__ void update(float* __restrict__ weights, float* __restrict__ rounded,
                                  float* __restrict__ m, float* __restrict__ v,
                                  double* __restrict__ norm_out, const float* __restrict__ gradient,
                                  const double* __restrict__ squares,
                                  const Rule* __restrict__ rules, Update u, int vector_floats,
                                  Index floats) {
  double sum = 0;
  for (unsigned block = threadIdx.x; block < gridDim.x; block += blockDim.x) sum += squares[block];
  const double norm = sqrt(block_sum(sum));
  if (first_index() == 0) *norm_out = norm;
  u.clip_to(norm);

  for (Index i = first_index(); i < floats; i += stride()) {
    const Rule rule = i < vector_floats ? rules[i] : Rule{true, {}};
    if (!rule.trained) continue;
    const float w = weights[i], g = stretched(rule.dynamics, w, gradient[i]);
    float mean = u.adam ? m[i] : 0, square = u.adam ? v[i] : 0;
    const float moved = rule.dynamics.kind == Dynamics::kNone
                            ? u.step(w, g, mean, square)
                            : rule.dynamics.move(w, u.displacement(g, mean, square));
    if (u.adam) m[i] = mean, v[i] = square;
    weights[i] = moved;
    if (rounded) rounded[i] = round_to_half(moved);
  }
}
