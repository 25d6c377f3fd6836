// A neuron tile's backward step: first its neurons, then its weights.
//
// The loop runs from the last iteration to the first, and a layer's step is `start` less its clock.
#pragma once

#include "common.hpp"

namespace spikepod {

// `dx` is ∂L/∂state, then ∂L/∂s. No neuron here reads a history.
template <class Neuron>
SPIKEPOD_INLINE float undo_neuron(float* dx, const float* p, float threshold, bool spiked) {
  static_assert(Neuron::kKept == 0, "a tile keeps only the potentials");
  return Neuron::template backward<float>(dx, dx[Neuron::kStates], nullptr, nullptr, p, threshold,
                                          spiked);
}

// Fills in a vertex's ∂L/∂I for its next step, by its `undo`. Workers split the samples.
template <class Neurons>
SPIKEPOD_INLINE void undo_step(Neurons& v, unsigned worker) {
  const unsigned step = v.start - v.clock[worker]++;
  with_neuron(v.kind, [&](auto neuron) {
    for (unsigned b = worker; b < v.batch; b += poplar::MultiVertex::numWorkers()) {
      for (unsigned n = 0; n < v.count; ++n) {
        v.dcurrent[b * v.width + n] =
            step < v.steps ? v.template undo<decltype(neuron)>(b, n, step) : 0.0f;
      }
    }
  });
}

// Takes the gradient of the layer's list to ∂L/∂I.
class HiddenBackward : public poplar::MultiVertex {
 public:
  Reads<unsigned> own;      // [B][2 + K] the layer's list at this step
  Reads<float> dlist;       // [B][2 + K] its gradient
  Reads<float> parameters;  // for the row of self-recurrence
  Reads<float> dynamics;
  Reads<float> near;
  Reads<float> membranes;
  Updates<unsigned> clock;
  Updates<float> dstate;    // [B][W][kStates + 1], the last being what the next step owes the spike
  Updates<float> dcurrent;  // [B][W]; on entry, that of the next step
  unsigned kind, batch, steps, start, width, first, count, inputs, own_slots, recurrence, shape;
  float threshold, slope;

  void compute(unsigned worker) { undo_step(*this, worker); }

  template <class Neuron>
  SPIKEPOD_INLINE float undo(unsigned b, unsigned n, unsigned step) {
    const unsigned here = b * width + n, list = b * (kFirstSlot + own_slots);
    float* dx = &dstate[here * (Neuron::kStates + 1)];
    float& owed = dx[Neuron::kStates];
    const float v = membranes[step * batch * width + here];
    const bool candidate = v > threshold || v > near[0] * threshold;
    const unsigned slot = candidate ? slot_of(&own[list], first + n, v > threshold) : kNoSlot;
    if (slot != kNoSlot) {
      float dspike = dlist[list + kFirstSlot + slot] + owed;
      if (recurrence == kSelfRecurrent) dspike += parameters[inputs * width + n] * dcurrent[here];
      dx[0] += dspike * surrogate(Surrogate(shape), slope, v - threshold);
    }
    owed = 0.0f;
    const bool spiked = step > 0 && membranes[(step - 1) * batch * width + here] > threshold;
    return undo_neuron<Neuron>(dx, &dynamics[n * Neuron::kParameters], threshold, spiked) +
           dlist[list + kWake];
  }
};

// Takes the gradient of the trace to ∂L/∂I.
class ReadoutBackward : public poplar::MultiVertex {
 public:
  Reads<float> dtrace;  // [T][B][W]
  Reads<float> dynamics;
  Reads<float> membranes;  // all steps only if `spiking`
  Updates<unsigned> clock;
  Updates<float> dstate;
  Updates<float> dcurrent;
  unsigned kind, batch, steps, start, width, count, spiking, shape;
  float threshold, slope, gain;

  void compute(unsigned worker) { undo_step(*this, worker); }

  template <class Neuron>
  SPIKEPOD_INLINE float undo(unsigned b, unsigned n, unsigned step) {
    const unsigned here = b * width + n, at = step * batch * width + here;
    float* dx = &dstate[here * (Neuron::kStates + 1)];
    dx[0] += spiking ? dtrace[at] * surrogate(Surrogate(shape), slope, membranes[at] - threshold)
                     : dtrace[at];
    const bool spiked = spiking && step > 0 && membranes[at - batch * width] > threshold;
    const float* p = &dynamics[n * Neuron::kParameters];
    return gain * undo_neuron<Neuron>(dx, p, threshold, spiked);
  }
};

// Adds ∂L/∂I to the gradient rows of the spikes that caused it, and works out this tile's share of
// the gradient of each listed sender. For the first, workers split the rows, as two samples may
// name the same one; for the second they split the samples.
template <class Weight>
class WeightsBackward : public poplar::MultiVertex {
 public:
  Reads<unsigned> heard;  // the lists that the forward step read
  ReadsEach<float> values;
  ReadsEach<unsigned> own;
  Reads<Weight, 2 * sizeof(Weight)> matrix;
  Reads<float, 8> dcurrent;
  Updates<float, 8> dparameters;
  UpdatesEach<float> dheard;      // [B][K] unless `heard` is the network's input
  UpdatesEach<float> drecurrent;  // [B][K] with full recurrence
  unsigned batch, width, first, count, size, inputs, heard_slots, own_slots, recurrence, bias_row;
  float heard_scale;

  void compute(unsigned worker) {
    const unsigned heard_length = kFirstSlot + heard_slots, own_length = kFirstSlot + own_slots;
    const unsigned low = share(inputs, worker), high = share(inputs, worker + 1);
    for (unsigned b = 0; b < batch; ++b) {
      const float* value = values.size() ? &values[0][b * heard_slots] : nullptr;
      spread<false>(&heard[b * heard_length], value, low, high, 0, b);
    }
    for (unsigned b = worker; dheard.size() && b < batch; b += numWorkers()) {
      project(&dheard[0][b * heard_slots], &heard[b * heard_length], 0, b);
    }
    if (recurrence == kFullyRecurrent) {
      const unsigned own_low = share(size, worker), own_high = share(size, worker + 1);
      for (unsigned b = 0; b < batch; ++b) {
        spread<true>(&own[0][b * own_length], nullptr, own_low, own_high, inputs, b);
      }
      for (unsigned b = worker; b < batch; b += numWorkers()) {
        project(&drecurrent[0][b * own_slots], &own[0][b * own_length], inputs, b);
      }
    }
    for (unsigned n = worker; n < count; n += numWorkers()) add_to_vectors(n);
  }

 private:
  // Adds sample b's ∂L/∂I to the rows of its spikes with an index in [low, high).
  template <bool kRecurrent>
  SPIKEPOD_INLINE void spread(const unsigned* list, const float* value, unsigned low, unsigned high,
                              unsigned first_row, unsigned b) {
    const unsigned spikes = list[kSpikes];
    for (unsigned slot = seek(list, 0, spikes, low); slot < spikes; ++slot) {
      const unsigned entry = list[kFirstSlot + slot];
      if (index_of(entry) >= high) break;
      if (!kRecurrent && entry >= kHidden) continue;
      const float scale = kRecurrent ? 1.0f : value ? value[slot] : heard_scale;
      float* row = &dparameters[(first_row + index_of(entry)) * width];
      const float* d = &dcurrent[b * width];
      for (unsigned pair = 0; pair < width; pair += 2)
        pair_at(row + pair) += load(d + pair) * scale;
    }
  }

  // For each listed sender, its row of weights times sample b's ∂L/∂I.
  SPIKEPOD_INLINE void project(float* out, const unsigned* list, unsigned first_row, unsigned b) {
    const float* d = &dcurrent[b * width];
    const Weight* rows = &matrix[first_row * width];
    for (unsigned slot = 0; slot < list[kListed]; ++slot) {
      const Weight* row = rows + index_of(list[kFirstSlot + slot]) * width;
      Pair sum = load(row) * load(d);
      for (unsigned pair = 2; pair < width; pair += 2) sum += load(row + pair) * load(d + pair);
      out[slot] = sum[0] + sum[1];
    }
  }

  // The gradients of a neuron's bias and of its weight to itself.
  SPIKEPOD_INLINE void add_to_vectors(unsigned n) {
    float all = 0.0f, after_spike = 0.0f;
    for (unsigned b = 0; b < batch; ++b) {
      all += dcurrent[b * width + n];
      if (recurrence == kSelfRecurrent &&
          slot_of(&own[0][b * (kFirstSlot + own_slots)], first + n, true) != kNoSlot) {
        after_spike += dcurrent[b * width + n];
      }
    }
    if (bias_row) dparameters[bias_row * width + n] += all;
    if (recurrence == kSelfRecurrent) dparameters[inputs * width + n] += after_spike;
  }
};

template class WeightsBackward<float>;
template class WeightsBackward<half>;

}  // namespace spikepod
