// One wave's way through the network, and what its tasks work with.
#pragma once

#include "../population/coupled_steps.hpp"
#include "buffer.hpp"
#include "pool.hpp"
#include "row_types.hpp"
#include "wave.hpp"

namespace spikepod {

// Bytes of rows that dense layers have read, and of gradients' copies and shares that were merged.
struct Work {
  size_t read = 0, merged = 0;
};

// How far a `PackWalk` has come in one sender's list.
struct PackCursor {
  uint32_t pack, end, entry;
};

// One thread's working memory.
struct alignas(64) Scratch {
  HugeBuffer<float> tile, slopes;
  HugeBuffer<float> gradient;  // of one slab of W; zero between uses
  Buffer<float> carry, product;
  Buffer<int32_t> list;
  Buffer<uint32_t> ranks;  // of the entries that are being sorted into `Columns`
  Buffer<PackCursor> cursors;
  Buffer<float> row;  // of a stripe of a `SynapseList`
  // For delays: a sample's tile with margins, its differences in time, and an `ArrivalRing`.
  HugeBuffer<float> padded, differences;
  Buffer<Bits> ring;
  // The buckets of `Arrivals`.
  Buffer<size_t> bucket_ends;
  Buffer<int32_t> waiting;
  Buffer<float> waiting_values;
  HugeBuffer<Twin> rounded;        // a tile
  Buffer<float> dspikes;           // of one sample's listed neurons
  Buffer<ListedEnds> ends;         // for each slab
  const float* fetched = nullptr;  // the slab of weights that the thread last took forward
  Work work;
};

// One population's state between passes, for the whole batch: see `State` in the engine's base.py.
struct Carried {
  float* variables;
  float* sent;           // null for the readout
  float* lines[2] = {};  // of the delays into it, and of its recurrent ones
};

// Where a pass's samples lie in a batch that replicas share. Dropout and means follow the whole.
struct Share {
  int first = 0, whole = 0;  // `whole` is 0 if the pass has all of the batch
};

struct Pass {
  Pool& pool;
  std::vector<Scratch>& scratch;
  Batch batch;
  float* output = nullptr;         // for the whole batch
  const float* doutput = nullptr;  // likewise
  std::vector<Carried> carried;    // in and out, for each layer; empty to start from rest
  std::vector<float*> membranes;   // out, for each hidden layer; empty unless they are wanted
  Wave wave;
  bool training = false;
  bool input_gradient = false;   // is wanted too
  bool input_is_listed = false;  // and only at the batch's entries, among which are zeros
  float grad_threshold = 1;
  unsigned seed = 0;
  Share share;
  // If set, this wave completes the gradient, and this update comes next.
  const Update* update = nullptr;

  // Where a step of the wave goes in a layer's array of the shape (samples, steps, size).
  float* membranes_at(int layer, size_t size, int sample, int t) const {
    const size_t row = size_t(wave.first_sample + sample) * batch.steps + wave.first_step + t;
    return membranes[layer] + row * size;
  }

  // Calls task(index, scratch) for each index below `count`.
  template <class Task>
  void run(int count, Task&& task) const {
    pool.run(count, [&](int index, int thread) { task(index, scratch[thread]); });
  }
};

}  // namespace spikepod
