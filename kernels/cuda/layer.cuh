// What a hidden layer's two kernels share. Each runs through all steps with the state in registers.
//
// They are compiled for one layer's kind, given by four macros:
//   SPIKEPOD_NEURON      the neuron's name()
//   SPIKEPOD_COUPLED     whether a neuron depends on the others in its layer, through R or a cap.
//                        One block then runs a whole sample; otherwise any number of blocks do.
//   SPIKEPOD_THREADS     the most threads in a block. Above 512, each has only 64 registers.
//   SPIKEPOD_PER_THREAD  neurons for each thread, above 1 in a coupled layer wider than a block
// The grid is (samples, blocks for each sample).
#pragma once

#include "regularisers.hpp"
#include "surrogates.hpp"
#include "warp.cuh"

namespace spikepod {

constexpr bool kCoupled = SPIKEPOD_COUPLED;
constexpr int kPerThread = SPIKEPOD_PER_THREAD;
constexpr int kMaxThreads = SPIKEPOD_THREADS;
// Steps whose inputs are loaded together, so that they share one wait for memory.
constexpr int kAhead = kMaxThreads > 512 ? 1 : kCoupled ? 4 : 8;
// The state of a very wide layer cannot stay in registers, so unrolling would only slow NVRTC.
constexpr int kUnroll = kPerThread <= 4 ? kPerThread : 1;

// The same fields as `_SETTINGS` in layers.py.
struct LayerSettings {
  int index, size, pitch;
  int slots;
  int delay;  // steps until the layer above hears a spike
  int surrogate;
  int learn_dynamics;
  int vector_floats;  // between two samples' gradients of the vectors
  unsigned dropout_cutoff;
  float threshold, slope, target_rate;
};

// A layer's per-neuron vectors lie one pitch apart. One that the layer lacks is all zeros.
enum { kBias, kSelf, kFirstParameter };
// Each sample has these counts in each layer. kBlownUp is 0, or kNever less the step at which a
// neuron's state ceased to be finite.
enum { kFired, kDropped, kListed, kBlownUp, kCounts };
constexpr int kNever = 1 << 30;

// The masks that a layer writes, each (rows, pitch / 32).
//   sent     spikes that the layer above hears, in the row where it hears them
//   wanted   listed neurons that dropout spared, in the same rows: the layer above owes them ∂L/∂s
//   listed   neurons with a slot
//   heard    spikes that the layer's own neurons hear, in the row where they do
//   fired    every spike, for a raster

// A carried state is (samples, kStates + 1, pitch). The last of a sample's rows is 1 for a spike
// that had a slot.
template <class Neuron>
__device__ __forceinline__ Index carried(int variable, int pitch, int neuron) {
  return (Index(blockIdx.x) * (Neuron::kStates + 1) + variable) * pitch + neuron;
}

template <class Neuron>
struct Parameters {
  float bias, self, p[kRoom<Neuron::kValues>];

  __device__ __forceinline__ void load(const float* vectors, int pitch, int neuron,
                                       float threshold) {
    bias = vectors[kBias * pitch + neuron];
    self = vectors[kSelf * pitch + neuron];
    for (int i = 0; i < Neuron::kParameters; ++i) {
      p[i] = vectors[(kFirstParameter + i) * pitch + neuron];
    }
    Neuron::derive(p, threshold);
  }
};

// Calls visit(variable, plane) for the potential and whatever else the history keeps of a step.
// Returns the number of planes.
template <class Neuron, class Visit>
__device__ __forceinline__ int for_each_kept(bool learns, Visit&& visit) {
  int planes = 0;
  visit(0, planes++);
#pragma unroll
  for (int slot = 0; slot < Neuron::kKeptToLearn; ++slot) {
    if (Neuron::kept(slot) && (learns || slot < Neuron::kKept)) visit(Neuron::kept(slot), planes++);
  }
  return planes;
}

// Calls visit(k, neuron) for the thread's neurons, padding included, so a warp stays together.
template <class Visit>
__device__ __forceinline__ void for_own_neurons(int pitch, Visit&& visit) {
#pragma unroll kUnroll
  for (int k = 0; k < kPerThread; ++k) {
    const int neuron = (blockIdx.y * kPerThread + k) * blockDim.x + threadIdx.x;
    if (neuron < pitch) visit(k, neuron);
  }
}

__device__ constexpr bool same_text(const char* a, const char* b) {
  return *a == *b && (!*a || same_text(a + 1, b + 1));
}

template <class Neuron>
constexpr bool kChosen = same_text(Neuron::name(), SPIKEPOD_NEURON);
constexpr bool kMayBlowUp = same_text("written", SPIKEPOD_NEURON);

}  // namespace spikepod
