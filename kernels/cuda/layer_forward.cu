// A hidden layer's forward pass, from W x of every step to its masks. See layer.cuh.
#include "layer.cuh"

using namespace spikepod;

namespace {

constexpr int kMaxWords = kMaxThreads / kWarp * kPerThread;
// The widest layer with a matrix R, whose spike list must fit in shared memory.
constexpr int kMaxSenders = kMaxWords * kWarp < 16384 ? kMaxWords * kWarp : 16384;

struct Masks {
  unsigned *sent, *wanted, *listed, *heard, *fired;  // all but `sent` may be null
};

// The set bits of a whole layer's mask: before the word `own`, and in all. By a whole warp.
struct Rank {
  int before = 0, total = 0;

  __device__ __forceinline__ Rank(const unsigned* mask, int words, int own) {
    for (int word = lane(); word < words; word += kWarp) {
      total += __popc(mask[word]);
      if (word < own) before += __popc(mask[word]);
    }
    before = warp_sum(before);
    total = warp_sum(total);
  }
};

// Stores a word for step t, if the sample has that step.
__device__ __forceinline__ void store(unsigned* mask, Span span, int t, int words, int neuron,
                                      unsigned word) {
  if (mask && lane() == 0 && t >= 0 && t < span.steps) {
    mask[span.row(t) * words + neuron / kWarp] = word;
  }
}

template <class Neuron>
__device__ __forceinline__ void run(const Masks& masks, float* __restrict__ history, Count* counts,
                                    float* __restrict__ after, const float* __restrict__ before,
                                    const float* __restrict__ current,
                                    const float* __restrict__ vectors,
                                    const float* __restrict__ recurrent, const LayerSettings& s,
                                    Span span, float near_above, unsigned seed, unsigned first,
                                    bool training) {
  __shared__ unsigned fired_words[kMaxWords], near_words[kMaxWords];
  __shared__ unsigned short senders[kMaxSenders];
  int sender_count = 0;

  const int words = s.pitch / kWarp;
  const int planes = for_each_kept<Neuron>(s.learn_dynamics, [](int, int) {});
  const unsigned key = dropout_key(seed, s.index, first + blockIdx.x);
  const bool dropout = training && s.dropout_cutoff;

  Parameters<Neuron> own[kPerThread];
  float state[kPerThread][Neuron::kStates] = {};
  bool fired[kPerThread] = {}, near[kPerThread] = {}, sent[kPerThread] = {};
  Count tally[kBlownUp] = {};
  int lost_at[kPerThread] = {};  // the step after the last with a finite state

  const auto publish = [&](int k, int neuron) {
    if (!kCoupled) return;
    const unsigned fired_word = vote(fired[k]), near_word = vote(near[k]);
    if (lane() == 0) {
      fired_words[neuron / kWarp] = fired_word;
      near_words[neuron / kWarp] = near_word;
    }
  };

  const auto integrate = [&](int t, int k, int neuron, float input) {
    input += own[k].bias + when(sent[k], own[k].self);
    if (kCoupled && recurrent) {
      in_batches<16>(
          sender_count, [&](int slot) { return recurrent[senders[slot] * s.pitch + neuron]; },
          [&](float weight) { input += weight; });
    }
    Neuron::forward(state[k], own[k].p, s.threshold, fired[k], input);
    fired[k] = neuron < s.size && state[k][0] > s.threshold;
    near[k] = neuron < s.size && !fired[k] && state[k][0] > near_above;
    for_each_kept<Neuron>(s.learn_dynamics, [&](int i, int plane) {
      const float x = i < Neuron::kStates ? state[k][i] : input;
      if (training) history[(span.row(t) * planes + plane) * s.pitch + neuron] = x;
    });
    float probe = 0;
    for (int i = 0; kMayBlowUp && i < Neuron::kStates; ++i) probe += 0.0f * state[k][i];
    if (kMayBlowUp && probe == 0) lost_at[k] = t + 1;
    publish(k, neuron);
  };

  // Spikes take the slots first, then near neurons, lowest index first.
  const auto take_slots = [&](int k, int neuron) {
    const int word = neuron / kWarp;
    const Rank spikes(fired_words, words, word);
    const int slot = spikes.before + bits_below(fired_words[word]);
    sent[k] = fired[k] && slot < s.slots;
    sender_count = spikes.total < s.slots ? spikes.total : s.slots;
    if (recurrent && sent[k]) senders[slot] = neuron;
    if (s.slots < s.size) {
      const Rank others(near_words, words, word);
      near[k] = near[k] && spikes.total + others.before + bits_below(near_words[word]) < s.slots;
    }
  };

  const auto hand_on = [&](int t, int k, int neuron) {
    if (kCoupled) {
      take_slots(k, neuron);
    } else {
      sent[k] = fired[k];
    }
    const bool listed = sent[k] || near[k];
    const bool hidden = dropout && listed && dropped_out(key, s.dropout_cutoff, t, s.size, neuron);
    const unsigned sent_word = vote(sent[k]), listed_word = vote(listed);
    const unsigned spared = vote(!hidden);
    store(masks.sent, span, t + s.delay, words, neuron, sent_word & spared);
    store(masks.wanted, span, t + s.delay, words, neuron, listed_word & spared);
    store(masks.listed, span, t, words, neuron, listed_word);
    store(masks.heard, span, t + 1, words, neuron, sent_word);
    if (masks.fired) store(masks.fired, span, t, words, neuron, vote(fired[k]));
    if (t < 0) return;
    tally[kFired] += fired[k];
    tally[kDropped] += fired[k] && !sent[k];
    tally[kListed] += listed;
  };

  // The step before the first hands on the spikes that are still on their way.
  for_own_neurons(s.pitch, [&](int k, int neuron) {
    own[k].load(vectors, s.pitch, neuron, s.threshold);
    for (int i = 0; before && i < Neuron::kStates; ++i) {
      state[k][i] = before[carried<Neuron>(i, s.pitch, neuron)];
    }
    fired[k] = before && before[carried<Neuron>(Neuron::kStates, s.pitch, neuron)] != 0;
    publish(k, neuron);
  });
  if (kCoupled) __syncthreads();
  for_own_neurons(s.pitch, [&](int k, int neuron) {
    hand_on(-1, k, neuron);
    fired[k] = state[k][0] > s.threshold;
  });
  if (kCoupled) __syncthreads();

  for (int start = 0; start < span.steps; start += kAhead) {
    float input[kAhead][kPerThread];
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      for_own_neurons(s.pitch, [&](int k, int neuron) {
        input[i][k] = start + i < span.steps ? current[span.row(start + i) * s.pitch + neuron] : 0;
      });
    }
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      const int t = start + i;
      if (t >= span.steps) break;
      for_own_neurons(s.pitch, [&](int k, int neuron) { integrate(t, k, neuron, input[i][k]); });
      if (kCoupled) __syncthreads();  // the words are whole, and `senders` has been used
      for_own_neurons(s.pitch, [&](int k, int neuron) { hand_on(t, k, neuron); });
      if (kCoupled) __syncthreads();  // `senders` is whole, and the words have been used
    }
  }

  for_own_neurons(after ? s.pitch : 0, [&](int k, int neuron) {
    for (int i = 0; i < Neuron::kStates; ++i)
      after[carried<Neuron>(i, s.pitch, neuron)] = state[k][i];
    after[carried<Neuron>(Neuron::kStates, s.pitch, neuron)] = sent[k];
  });
  for_own_neurons(kMayBlowUp ? s.size : 0, [&](int k, int) {
    Count* blown_up = counts + blockIdx.x * kCounts + kBlownUp;
    if (lost_at[k] < span.steps) atomicMax(blown_up, Count(kNever - lost_at[k]));
  });
  for (int i = 0; i < kBlownUp; ++i) {
    const Count sum = warp_sum(tally[i]);
    if (lane() == 0 && sum) atomicAdd(counts + blockIdx.x * kCounts + i, sum);
  }
}

}  // namespace

// history    (rows, planes, pitch): see `for_each_kept`. Null when evaluating, which also turns
//            dropout off.
// counts     (samples, kCounts), added to
// after      the state to carry on, or null
// before     the state to start from, or null for rest
// recurrent  the matrix R, or null
// first      the place of the first sample in a batch that replicas share
extern "C" __global__ void __launch_bounds__(kMaxThreads, 1)
    layer_forward(unsigned* sent, unsigned* wanted, unsigned* listed, unsigned* heard,
                  unsigned* fired, float* __restrict__ history, Count* counts,
                  float* __restrict__ after, const float* __restrict__ before,
                  const int* __restrict__ starts, const float* __restrict__ current,
                  const float* __restrict__ vectors, const float* __restrict__ recurrent,
                  LayerSettings settings, float near_above, unsigned seed, unsigned first) {
  for_each_neuron([&](auto neuron) {
    if constexpr (kChosen<decltype(neuron)>) {
      run<decltype(neuron)>({sent, wanted, listed, heard, fired}, history, counts, after, before,
                            current, vectors, recurrent, settings, Span(starts, blockIdx.x),
                            near_above, seed, first, history != nullptr);
    }
  });
}
