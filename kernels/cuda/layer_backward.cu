// A hidden layer's backward pass, from ∂L/∂s of the listed neurons to ∂L/∂I. See layer.cuh.
#include "layer.cuh"

using namespace spikepod;

namespace {

// What step t needs from memory.
template <class Neuron>
struct Step {
  float before[Neuron::kStates + 1];  // the state and the input at t − 1
  float dspike;                       // from the layer above; anything unless `wanted`
  unsigned wanted, listed, heard;
};

// R ∂L/∂I for each listed neuron of the warp, which the whole warp works out, one at a time.
__device__ __forceinline__ float through_recurrent(const float* recurrent, const float* dcurrent,
                                                   int pitch, int neuron, unsigned listed) {
  float own = 0;
  for (; listed; listed &= listed - 1) {
    const int bit = __ffs(listed) - 1;
    const float* row = recurrent + Index(neuron - lane() + bit) * pitch;
    const float sum = warp_dot<kMaxThreads <= 512 ? 4 : 2>(row, dcurrent, pitch);
    if (lane() == bit) own = sum;
  }
  return own;
}

template <class Neuron>
__device__ __forceinline__ void run(
    float* dcurrent, float* __restrict__ dvectors, const float* __restrict__ dspike,
    const unsigned* __restrict__ wanted, const unsigned* __restrict__ listed,
    const unsigned* __restrict__ heard, const float* __restrict__ history,
    const float* __restrict__ vectors, const float* __restrict__ recurrent,
    const float* __restrict__ before, const LayerSettings& s, Span span, RatePull pull) {
  const int words = s.pitch / kWarp;
  const int planes = for_each_kept<Neuron>(s.learn_dynamics, [](int, int) {});

  const auto load_state = [&](float* state, int t, int neuron) {
    for (int i = 0; i <= Neuron::kStates; ++i) state[i] = 0;
    for_each_kept<Neuron>(s.learn_dynamics, [&](int i, int plane) {
      if (t >= 0) {
        state[i] = history[(span.row(t) * planes + plane) * s.pitch + neuron];
      } else if (before) {
        state[i] = before[carried<Neuron>(i, s.pitch, neuron)];
      }
    });
  };

  const auto load_step = [&](Step<Neuron>& step, int t, int neuron) {
    const Index row = span.row(t), word = row * words + neuron / kWarp;
    const bool delivered = t + s.delay < span.steps;
    load_state(step.before, t - 1, neuron);
    step.dspike = delivered ? dspike[(row + s.delay) * s.pitch + neuron] : 0;
    step.wanted = delivered ? wanted[word + s.delay * words] : 0;
    step.listed = listed[word];
    step.heard = heard ? heard[word] : 0;
  };

  Parameters<Neuron> own[kPerThread], gradient[kPerThread] = {};
  float after[kPerThread][Neuron::kStates + 1], dstate[kPerThread][Neuron::kStates] = {};
  float feedback[kPerThread] = {};  // ∂L/∂s[t] through the neuron's own next step
  for_own_neurons(s.pitch, [&](int k, int neuron) {
    own[k].load(vectors, s.pitch, neuron, s.threshold);
    load_state(after[k], span.steps - 1, neuron);
  });

  const auto step_back = [&](const Step<Neuron>& step, int t, int k, int neuron) {
    const Index row = span.row(t);
    float ds = when(own_bit(step.wanted), step.dspike) + pull.dspike + feedback[k];
    if (kCoupled && recurrent && t + 1 < span.steps) {
      ds += through_recurrent(recurrent, dcurrent + (row + 1) * s.pitch, s.pitch, neuron,
                              step.listed);
    }
    if (own_bit(step.listed)) {
      dstate[k][0] += ds * surrogate(Surrogate(s.surrogate), s.slope, after[k][0] - s.threshold);
    }
    const bool spiked = step.before[0] > s.threshold;
    if (s.learn_dynamics) {
      Neuron::learn(gradient[k].p, dstate[k], step.before, after[k], own[k].p, s.threshold, spiked);
    }
    feedback[k] = 0;
    const float through_state = Neuron::backward(dstate[k], feedback[k], step.before, after[k],
                                                 own[k].p, s.threshold, spiked);
    const float di = when(neuron < s.size, through_state + pull.dcurrent);
    feedback[k] += own[k].self * di;
    gradient[k].bias += di;
    gradient[k].self += when(own_bit(step.heard), di);
    dcurrent[row * s.pitch + neuron] = di;
    for (int i = 0; i <= Neuron::kStates; ++i) after[k][i] = step.before[i];
  };

  for (int start = span.steps - 1; start >= 0; start -= kAhead) {
    Step<Neuron> steps[kAhead][kPerThread];
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      for_own_neurons(s.pitch, [&](int k, int neuron) {
        load_step(steps[i][k], start < i ? 0 : start - i, neuron);
      });
    }
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      const int t = start - i;
      if (t < 0) break;
      for_own_neurons(s.pitch, [&](int k, int neuron) { step_back(steps[i][k], t, k, neuron); });
      if (kCoupled && recurrent) __syncthreads();  // the row of ∂L/∂I is whole
    }
  }

  for_own_neurons(s.pitch, [&](int k, int neuron) {
    float* out = dvectors + Index(blockIdx.x) * s.vector_floats + neuron;
    out[kBias * s.pitch] = gradient[k].bias;
    out[kSelf * s.pitch] = gradient[k].self;
    for (int i = 0; i < Neuron::kParameters; ++i) {
      out[(kFirstParameter + i) * s.pitch] = when(neuron < s.size, gradient[k].p[i]);
    }
  });
}

}  // namespace

// dcurrent     (rows, pitch). Threads read each other's values, so it is not __restrict__.
// dvectors     each sample's gradient of the layer's vectors
// heard        null unless the layer has `self` recurrence
// before       the state that the forward pass started from, or null
extern "C" __global__ void __launch_bounds__(kMaxThreads, 1)
    layer_backward(float* dcurrent, float* __restrict__ dvectors, const float* __restrict__ dspike,
                   const unsigned* __restrict__ wanted, const unsigned* __restrict__ listed,
                   const unsigned* __restrict__ heard, const float* __restrict__ history,
                   const Count* __restrict__ counts, const float* __restrict__ vectors,
                   const float* __restrict__ recurrent, const float* __restrict__ before,
                   const int* __restrict__ starts, LayerSettings settings, float rate_penalty) {
  const Span span(starts, blockIdx.x);
  const float neuron_steps = float(span.steps) * settings.size;
  const float rate = counts[blockIdx.x * kCounts + kFired] / neuron_steps;
  const RatePull pull = rate_pull(rate_penalty / gridDim.x / neuron_steps, rate,
                                  settings.target_rate, settings.threshold);
  for_each_neuron([&](auto neuron) {
    if constexpr (kChosen<decltype(neuron)>) {
      run<decltype(neuron)>(dcurrent, dvectors, dspike, wanted, listed, heard, history, vectors,
                            recurrent, before, settings, span, pull);
    }
  });
}
