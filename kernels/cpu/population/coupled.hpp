// Takes one sample through time when its slabs must step together: under a recurrent matrix, or a
// cap.
#pragma once

#include "../connections/recurrent.hpp"
#include "emitter.hpp"

namespace spikepod {

struct CoupledSample : CoupledNeurons {
  const NeuronKernel& kernel;
  const Recurrent* recurrent;  // or null
  Emitter& out;
  int sample, steps;
  int32_t* list;                // with the emitter's `room`
  ArrivalRing* ring = nullptr;  // forward, under recurrent delays
};

// The tile comes with the currents and leaves with the potentials. `floor` is that of near neurons.
template <class Neuron>
void coupled_forward(const CoupledSample& sample, BySlab states, float floor) {
  const CoupledSample s = sample;
  const bool dense = s.recurrent && s.recurrent->dense, capped = s.out.capped() || s.out.fixed();
  const Emitter::Words sent = s.out.words(Emitter::kSent, s.sample);
  const RecurrentProducts products = dense ? s.recurrent->products() : RecurrentProducts{};
  for (ptrdiff_t t = 0; t < s.steps; ++t) {
    int count = dense ? sent.list(t - 1, s.list) : 0;
    if (s.ring) count = s.ring->exchange(s.list, count);
    products.add({s.tile.first + t * kSlab, s.tile.stride}, s.list, count);
    for (int slab = 0; s.neurons->self && slab < s.slabs; ++slab) {
      s.recurrent->add_diagonal(s.tile[slab] + t * kSlab, slab, sent[slab][t - 1]);
    }
    if constexpr (std::is_void_v<Neuron>) {
      s.kernel.step(s, states, floor, t);
    } else {
      step_coupled<Neuron>(s, states, floor, t);
    }
    if (capped) s.out.apply_cap(s.sample, t);
  }
}

// Adds the share of a step's listed neurons to ∂L/∂v, one by one. Unless an instruction spreads a
// list over a vector, that is sooner done than in the step.
inline void add_listed(const CoupledBackward& b, const int32_t* listed, int count, int states) {
  while (count-- > 0) {
    const uint32_t neuron = listed[count];
    ListedEnds& ends = b.ends[neuron / kSlab];
    float* dv = b.carry[neuron / kSlab] + neuron % kSlab;
    *dv += *--ends.slopes * (*--ends.dspikes + b.dots[count] + dv[states * kSlab]);
  }
}

// Under a recurrent matrix. It fills the tile with ∂L/∂I, and `dots` has the emitter's `room`.
template <class Neuron>
void coupled_backward(const CoupledSample& sample, const CoupledBackward& backward, float* dots) {
  const CoupledSample s = sample;
  CoupledBackward b = backward;
  b.dots = dots;
  const Emitter::Words listed = s.out.words(Emitter::kListed, s.sample);
  const RecurrentProducts products = s.recurrent->products();
  for (ptrdiff_t t = s.steps - 1; t >= 0; --t) {
    b.dcurrents = {s.tile.first + t * kSlab, s.tile.stride};
    for (int slab = 0; t >= s.steps_ahead && slab < s.slabs; ++slab) {
      prefetch_line(b.ends[slab].slopes - 32), prefetch_line(b.ends[slab].dspikes - 32);
      prefetch_line(s.listed[slab] + t - s.steps_ahead);
      prefetch_line(s.fired[slab] + t - s.steps_ahead);
      prefetch_bytes(b.dcurrents[slab] - s.steps_ahead * kSlab, kSlab * sizeof(float));
    }
    const int count = listed.list(t, s.list);
    products.dots(dots, {s.tile.first + (t + 1) * kSlab, s.tile.stride}, s.list, count,
                  s.steps - 1 - t);
    CoupledBackward rest = b;
    if (!kMaskRegisters) add_listed(b, s.list, count, s.kernel.states), rest.ends = nullptr;
    if constexpr (std::is_void_v<Neuron>) {
      s.kernel.step_back(s, rest, t);
    } else {
      step_coupled_back<Neuron>(s, rest, t);
    }
  }
}

// Those two for one neuron. A built-in one's steps are inlined, which a narrow layer notices; any
// other is `void` here, and is called through its kernel.
struct CoupledKernel {
  void (*forward)(const CoupledSample&, BySlab, float) = coupled_forward<void>;
  void (*backward)(const CoupledSample&, const CoupledBackward&, float*) = coupled_backward<void>;

  explicit CoupledKernel(const PopulationSettings& population) {
    for_each_neuron([&](auto neuron) {
      using Neuron = decltype(neuron);
      if (population.neuron != Neuron::name()) return;
      forward = coupled_forward<Neuron>;
      backward = coupled_backward<Neuron>;
    });
  }
};

}  // namespace spikepod
