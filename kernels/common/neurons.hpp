// What a neuron is to the kernels of every device. The engine's equations/source.py writes each as
// a struct from its equations: the built-in ones at build time, and any other on its first use.
//
// Plain C++14 with no heap or exceptions, so that Poplar codelets and CUDA kernels can include it.
// `V` is float or a SIMD vector of floats, and `S` is bool or the matching mask.
//
// A neuron has kStates variables, which start at zero. The first is its potential, and it spikes
// when that is above θ. `p` holds kValues values: its kParameters parameters, then what follows
// from them. The step from t − 1 to t is described by these, where `spiked` is always s[t − 1]:
//
//   derive        Fills in `p` from the parameters.
//   forward       Advances `state` with the input `current`.
//   backward      Takes `dstate` from ∂L/∂(state after) to ∂L/∂(state before). Returns ∂L/∂current.
//                 If kSpikeFeedsBack, adds the step's share of ∂L/∂s[t − 1] to `dspike`.
//   learn         Adds the step's share of ∂L/∂parameters to `dp`. Call it before `backward`.
//
// The last two are given the variables `before` and `after` the step, with the input as
// after[kStates]. `backward` reads only those that `kept` names for the first kKept slots, and
// `learn` those for the first kKeptToLearn.
#pragma once

#ifdef __CUDACC__
#define SPIKEPOD_INLINE __host__ __device__ __forceinline__
#define SPIKEPOD_CALLED __host__ __device__ __attribute__((noinline))
#define SPIKEPOD_MATH(function) function
#else
#define SPIKEPOD_INLINE inline __attribute__((always_inline))
#define SPIKEPOD_CALLED __attribute__((noinline))
#define SPIKEPOD_MATH(function) __builtin_##function
#endif

namespace spikepod {

// Scalar forms of what the formulas need. Vector types bring their own overloads.
static SPIKEPOD_INLINE bool above(float a, float b) { return a > b; }
static SPIKEPOD_INLINE float when(bool flag, float x) { return flag ? x : 0.0f; }
static SPIKEPOD_INLINE float unless(bool flag, float x) { return flag ? 0.0f : x; }
static SPIKEPOD_INLINE float select(bool choice, float yes, float no) { return choice ? yes : no; }
static SPIKEPOD_INLINE float magnitude(float x) { return x < 0.0f ? -x : x; }
static SPIKEPOD_INLINE float square_root(float x) { return SPIKEPOD_MATH(sqrtf)(x); }
static SPIKEPOD_INLINE float exp_of(float x) { return SPIKEPOD_MATH(expf)(x); }
static SPIKEPOD_INLINE float log_of(float x) { return SPIKEPOD_MATH(logf)(x); }
static SPIKEPOD_INLINE float tanh_of(float x) { return SPIKEPOD_MATH(tanhf)(x); }
static SPIKEPOD_INLINE float sin_of(float x) { return SPIKEPOD_MATH(sinf)(x); }
static SPIKEPOD_INLINE float cos_of(float x) { return SPIKEPOD_MATH(cosf)(x); }

// The length of an array for that many values, since none may be empty.
template <int kCount>
constexpr int kRoom = kCount ? kCount : 1;

// Where there is no neuron, parameters and gradients are zero. Whether ∂L/∂I is sure to be too.
template <class Neuron>
constexpr bool kSilentInPadding = Neuron::kKept == 0 && int(Neuron::kValues) == Neuron::kParameters;

}  // namespace spikepod

// Lif, LifSubtract and the others, and for_each_neuron(visit), which calls visit(Neuron()) on each.
#include "built_in_neurons.hpp"
