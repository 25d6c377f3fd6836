// Each neuron's forward and backward step, written once for every device.
//
// Plain C++14 with no heap, exceptions or library calls, so that Poplar codelets and CUDA kernels
// can include it. `V` is float or a SIMD vector of floats, and `S` is bool or the matching mask.
//
// A neuron has kParameters per-neuron values, in the order that the engine's neurons.py lists them,
// and kStates state variables. All state starts at zero. state[0] is the membrane v, and the neuron
// spikes when v > θ. Its three functions all describe the step from t − 1 to t, and `spiked` is
// always s[t − 1]:
//
//   forward       Advances `state` with the input `current`.
//   backward      Takes `dstate` from ∂L/∂(state after) to ∂L/∂(state before). Returns ∂L/∂current.
//                 If kSpikeFeedsBack, adds the step's share of ∂L/∂s[t − 1] to `dspike`.
//   learn         Adds the step's share of ∂L/∂parameters to `dp`. Call it before `backward`.
//
// No gradient flows through a reset: s̄ is the spike taken as a constant.
#pragma once

#ifdef __CUDACC__
#define SPIKEPOD_INLINE __host__ __device__ __forceinline__
#else
#define SPIKEPOD_INLINE inline __attribute__((always_inline))
#endif

namespace spikepod {

// x·s and x·(1 − s). Vector types bring their own overloads.
static SPIKEPOD_INLINE float when(bool spiked, float x) { return spiked ? x : 0.0f; }
static SPIKEPOD_INLINE float unless(bool spiked, float x) { return spiked ? 0.0f : x; }

enum class Reset { kZero, kSubtract };

// zero reset:      v[t] = β v[t−1] (1 − s̄[t−1]) + I[t]
// subtract reset:  v[t] = β v[t−1] + I[t] − θ s̄[t−1]
template <Reset kReset>
struct Lif {
  enum { kBeta, kParameters };
  enum { kV, kStates };
  static constexpr bool kSpikeFeedsBack = false;
  static constexpr const char* name() { return kReset == Reset::kZero ? "lif" : "lif-subtract"; }

  template <class V, class S>
  static SPIKEPOD_INLINE void forward(V* state, const V* p, V threshold, S spiked, V current) {
    if (kReset == Reset::kSubtract) current = current - when(spiked, threshold);
    state[kV] = p[kBeta] * kept(spiked, state[kV]) + current;
  }

  template <class V, class S>
  static SPIKEPOD_INLINE V backward(V* dstate, V& /*dspike*/, const V* p, S spiked) {
    const V dcurrent = dstate[kV];
    dstate[kV] = kept(spiked, p[kBeta] * dcurrent);
    return dcurrent;
  }

  template <class V, class S>
  static SPIKEPOD_INLINE void learn(V* dp, const V* dstate, const V* before, const V* /*after*/,
                                    const V* /*p*/, S spiked) {
    dp[kBeta] += dstate[kV] * kept(spiked, before[kV]);
  }

 private:
  template <class V, class S>
  static SPIKEPOD_INLINE V kept(S spiked, V v) {
    return kReset == Reset::kZero ? unless(spiked, v) : v;
  }
};

// i[t] = α i[t−1] + I[t], then Lif with i[t] as its input
template <Reset kReset>
struct Cuba {
  enum { kBeta, kAlpha, kParameters };
  enum { kV, kI, kStates };
  static constexpr bool kSpikeFeedsBack = false;
  static constexpr const char* name() { return kReset == Reset::kZero ? "cuba" : "cuba-subtract"; }

  template <class V, class S>
  static SPIKEPOD_INLINE void forward(V* state, const V* p, V threshold, S spiked, V current) {
    state[kI] = p[kAlpha] * state[kI] + current;
    Lif<kReset>::forward(state, p, threshold, spiked, state[kI]);
  }

  template <class V, class S>
  static SPIKEPOD_INLINE V backward(V* dstate, V& dspike, const V* p, S spiked) {
    const V di = dstate[kI] + Lif<kReset>::backward(dstate, dspike, p, spiked);
    dstate[kI] = p[kAlpha] * di;
    return di;
  }

  template <class V, class S>
  static SPIKEPOD_INLINE void learn(V* dp, const V* dstate, const V* before, const V* after,
                                    const V* p, S spiked) {
    Lif<kReset>::learn(dp, dstate, before, after, p, spiked);
    dp[kAlpha] += (dstate[kI] + dstate[kV]) * before[kI];
  }
};

// SE-adLIF (Baronig et al.). The state after step t holds v[t] and w[t−1].
//   u[t−1] = v[t−1] (1 − s̄[t−1])
//   w[t−1] = ρ w[t−2] + (1 − ρ)(a u[t−1] + b s[t−1])
//   v[t]   = β u[t−1] + (1 − β)(I[t] − w[t−1])
struct AdLif {
  enum { kBeta, kRho, kA, kB, kParameters };
  enum { kV, kW, kStates };
  static constexpr bool kSpikeFeedsBack = true;
  static constexpr const char* name() { return "adlif"; }

  template <class V, class S>
  static SPIKEPOD_INLINE void forward(V* state, const V* p, V /*threshold*/, S spiked, V current) {
    const V u = unless(spiked, state[kV]);
    state[kW] = p[kRho] * state[kW] + (1.0f - p[kRho]) * (p[kA] * u + when(spiked, p[kB]));
    state[kV] = p[kBeta] * u + (1.0f - p[kBeta]) * (current - state[kW]);
  }

  template <class V, class S>
  static SPIKEPOD_INLINE V backward(V* dstate, V& dspike, const V* p, S spiked) {
    const V dcurrent = (1.0f - p[kBeta]) * dstate[kV];
    const V dw = dstate[kW] - dcurrent;
    const V ddrive = (1.0f - p[kRho]) * dw;
    dspike += p[kB] * ddrive;
    dstate[kV] = unless(spiked, p[kBeta] * dstate[kV] + p[kA] * ddrive);
    dstate[kW] = p[kRho] * dw;
    return dcurrent;
  }

  template <class V, class S>
  static SPIKEPOD_INLINE void learn(V* dp, const V* dstate, const V* before, const V* after,
                                    const V* p, S spiked) {
    const V u = unless(spiked, before[kV]);
    const V dw = dstate[kW] - (1.0f - p[kBeta]) * dstate[kV];
    const V ddrive = (1.0f - p[kRho]) * dw;
    // ∂v/∂β is u − (I − w), written without I so that the current need not be kept.
    dp[kBeta] += dstate[kV] * (u - after[kV]) / (1.0f - p[kBeta]);
    dp[kRho] += dw * (before[kW] - p[kA] * u - when(spiked, p[kB]));
    dp[kA] += ddrive * u;
    dp[kB] += when(spiked, ddrive);
  }
};

// Calls visit(Neuron{}) for every neuron. Back ends pick theirs by name().
template <class Visit>
SPIKEPOD_INLINE void for_each_neuron(Visit&& visit) {
  visit(Lif<Reset::kZero>{});
  visit(Lif<Reset::kSubtract>{});
  visit(Cuba<Reset::kZero>{});
  visit(Cuba<Reset::kSubtract>{});
  visit(AdLif{});
}

// In the order of the spec's `surrogate.kind`.
enum class Surrogate { kFastSigmoid, kAtan, kExponential, kStraightThrough };

// Scalar forms of what `surrogate` needs. Vector types bring their own overloads.
static SPIKEPOD_INLINE float magnitude(float x) { return x < 0.0f ? -x : x; }
#ifdef __CUDACC__
static SPIKEPOD_INLINE float exp_minus(float x) { return expf(-x); }
#else
static SPIKEPOD_INLINE float exp_minus(float x) { return __builtin_expf(-x); }
#endif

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
    default:
      return V{} + 1.0f;
  }
}

}  // namespace spikepod
