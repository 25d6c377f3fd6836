// The synapses of a very sparse connection, for W and for R.
//
// Its tensors are [to, k]: each neuron's k weights, and their senders. The optimiser steps those as
// it does any others. Spikes need the synapses by sender, so this class keeps a copy in that order,
// which it renews when the weights have changed, and gathers their gradient back after a batch.
// The neurons are cut into stripes, and a sender has a list for each.
#pragma once

#include <stdexcept>

#include "../runtime/tensor.hpp"
#include "stripe.hpp"

namespace spikepod {

class SynapseList {
 public:
  SynapseList(const ConnectionSettings& connection, int neurons, int stripe_slabs)
      : stripe_slabs(std::min(stripe_slabs, slabs_for(neurons))),
        stripes(ceil_div(slabs_for(neurons), stripe_slabs)),
        weight_(connection.weight, Split(neurons), connection.fan_in),
        senders_(*connection.list_senders, Split(neurons), connection.fan_in),
        sources_(connection.senders) {}

  const int stripe_slabs, stripes;

  size_t row_size() const { return size_t(stripe_slabs) * kSlab; }
  int first_slab(int stripe) const { return std::min(stripe * stripe_slabs, weight_.slabs); }

  void list_tensors(Tensors& tensors) {
    tensors.push_back(&weight_);
    tensors.push_back(&senders_);
  }

  void reserve(Memory& memory, const Pass& pass, const Tuning& tuning) {
    const size_t synapses = size_t(weight_.neurons) * weight_.senders;
    memory.reserve(start_, lists() + 1);
    memory.reserve(places_, weight_.slabs * weight_.slab_size());
    // Until the senders are known, the padding is a guess.
    if (!senders_seen_) size_ = (synapses / kLanes + std::min(lists(), synapses) / 2) * kLanes;
    if (pass.training) copies_ = std::min(tuning.threads, pass.batch.samples);
    reserve_by_sender(memory, pass);
    memory.reserve_each(pass.scratch, tuning.threads,
                        [&](Scratch& scratch) { memory.reserve(scratch.row, row_size()); });
  }

  void begin_forward(const Pass& pass) {
    const bool rewired = std::exchange(senders_seen_, senders_.revision) != senders_.revision;
    if (rewired) sort_by_sender(pass);
    if (std::exchange(weight_seen_, weight_.revision) != weight_.revision || rewired) renew(pass);
  }

  Stripe operator[](size_t stripe) const { return {&start_[stripe * sources_], packs_.data()}; }

  // Calls task(block, dweights, scratch) on each block of the wave. `dweights` is laid out as the
  // weights by sender are, and no other thread adds to it.
  template <class Task>
  void backward(const Pass& pass, Task task) {
    const Wave& wave = pass.wave;
    pass.run(copies_, [&](int copy, Scratch& scratch) {
      if (wave.first_sample == 0) dweights_[copy].clear(size_);
      for (int block = copy; block < wave.blocks; block += copies_) {
        task(block, dweights_[copy].data(), scratch);
      }
    });
    if (wave.first_sample + wave.samples == pass.batch.samples) gather_gradient(pass);
  }

 private:
  size_t lists() const { return size_t(stripes) * sources_; }

  void reserve_by_sender(Memory& memory, const Pass& pass) {
    if (size_ > UINT32_MAX) throw std::bad_alloc();
    memory.reserve(packs_, size_ / kLanes);
    if (!pass.training) return;
    memory.reserve_each(dweights_, copies_, [&](auto& copy) { memory.reserve(copy, size_); });
  }

  // Calls visit(cell of the tensors, lane) on each synapse onto a slab.
  template <class Visit>
  void for_each_synapse(int slab, Visit visit) const {
    const int width = width_of(weight_.neurons, slab);
    for (size_t row = 0; row < weight_.slab_size(); row += kSlab) {
      for (int lane = 0; lane < width; ++lane) visit(row + lane, lane);
    }
  }

  // The tensor of senders holds the bits of 32-bit integers.
  size_t list_of(int slab, size_t cell) const {
    uint32_t sender;
    std::memcpy(&sender, senders_.value(slab) + cell, sizeof sender);
    return size_t(slab / stripe_slabs) * sources_ + sender;
  }

  void sort_by_sender(const Pass& pass) {
    const uint64_t revision = std::exchange(senders_seen_, 0);  // until all is well
    std::vector<uint32_t> next(lists());
    for (int slab = 0; slab < weight_.slabs; ++slab) {
      const size_t end = size_t(slab / stripe_slabs + 1) * sources_;
      for_each_synapse(slab, [&](size_t cell, int) {
        if (list_of(slab, cell) >= end) throw std::invalid_argument("a synapse has no sender");
        ++next[list_of(slab, cell)];
      });
    }
    size_ = 0;
    for (size_t list = 0; list < lists(); ++list) {
      start_[list] = size_ / kLanes;
      size_ += ceil_div(std::exchange(next[list], size_), kLanes) * kLanes;
    }
    start_[lists()] = size_ / kLanes;
    Memory memory(Memory::kAllocate);
    reserve_by_sender(memory, pass);
    Stripe::Pack padding = {};
    std::iota(padding.cells, padding.cells + kLanes, 0);
    std::fill_n(packs_.data(), size_ / kLanes, padding);
    for (int slab = 0; slab < weight_.slabs; ++slab) {
      for_each_synapse(slab, [&](size_t cell, int lane) {
        const uint32_t place = places(slab)[cell] = next[list_of(slab, cell)]++;
        packs_[place / kLanes].cells[place % kLanes] = slab % stripe_slabs * kSlab + lane;
      });
    }
    senders_seen_ = revision;
  }

  void renew(const Pass& pass) {
    for_each_slab(pass, [&](int slab) {
      const int width = width_of(weight_.neurons, slab);
      weight_.with_rows(slab, [&](auto* rows) {
        for (size_t row = 0; row < weight_.slab_size(); row += kSlab) {
          float values[kSlab];
          for (int i = 0; i < kSlab; i += kLanes) store(values + i, load(rows + row + i));
          for (int i = 0; i < width; ++i) {
            const uint32_t place = places(slab)[row + i];
            packs_[place / kLanes].weights[place % kLanes] = values[i];
          }
        }
      });
    });
  }

  void gather_gradient(const Pass& pass) {
    float* total = dweights_[0].data();
    const size_t part = ceil_div(size_ / kLanes, copies_) * kLanes;
    pass.run(copies_, [&](int task, Scratch&) {
      for (int copy = 1; copy < copies_; ++copy) {
        for (size_t i = task * part; i < std::min(size_, (task + 1) * part); i += kLanes) {
          store(total + i, load(total + i) + load(&dweights_[copy][i]));
        }
      }
    });
    for_each_slab(pass, [&](int slab) {
      float* gradient = weight_.gradient(slab, 0);
      for_each_synapse(slab,
                       [&](size_t cell, int) { gradient[cell] += total[places(slab)[cell]]; });
    });
  }

  // Neighbouring slabs' synapses share cache lines in the lists, so a thread takes a run of them.
  template <class Visit>
  void for_each_slab(const Pass& pass, Visit visit) const {
    const int tasks = pass.pool.threads(), slabs = weight_.slabs;
    pass.run(tasks, [&](int task, Scratch&) {
      for (int slab = slabs * task / tasks; slab < slabs * (task + 1) / tasks; ++slab) visit(slab);
    });
  }

  uint32_t* places(int slab) const { return &places_[slab * weight_.slab_size()]; }

  Tensor weight_, senders_;
  const size_t sources_;
  uint64_t weight_seen_ = 0, senders_seen_ = 0;  // the tensors' revisions
  size_t size_ = 0;                              // of all lists, with their padding
  int copies_ = 1;
  Buffer<uint32_t> start_;
  HugeBuffer<uint32_t> places_;  // in the lists, laid out as the tensors are
  HugeBuffer<Stripe::Pack> packs_;
  std::vector<HugeBuffer<float>> dweights_;
};

}  // namespace spikepod
