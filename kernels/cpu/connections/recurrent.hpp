// A connection from a population to itself, one step late. Its products lie inside the population's
// time loop, so it is called a step at a time, and not as a `Connection` is.
#pragma once

#include <stdexcept>

#include "../runtime/tensor.hpp"
#include "recurrent_products.hpp"
#include "sender_delays.hpp"

namespace spikepod {

class Recurrent {
 public:
  Recurrent(const ConnectionSettings& connection, const Split& split, const Tuning& tuning,
            int layer)
      : dense(connection.op == "dense"),
        weight(connection.weight, split, dense ? split.neurons : 1),
        split_(split) {
    if (!dense && connection.op != "diagonal") {
      throw std::invalid_argument("there is no recurrent connection " + connection.op);
    }
    if (connection.delay) delays.emplace(connection, split, tuning, layer, 1);
  }

  const bool dense;  // or else each neuron hears only itself
  Tensor weight;
  std::optional<SenderDelays> delays;

  void reserve(Memory& memory) {
    if (dense) memory.reserve(by_sender_, weight.senders * sender_bytes());
  }

  // A step reads all of a sender's weights, which come sooner in one piece than slab by slab.
  void begin_forward(const Pass& pass) {
    if (!dense || std::exchange(copied_, weight.revision) == weight.revision) return;
    const size_t stride = sender_bytes();
    pass.run(split_.slabs, [&](int slab, Scratch&) {
      const auto copy = [&](int sender, const auto* row) {
        const size_t row_bytes = kSlab * sizeof *row, first = slab * row_bytes;
        std::memcpy(&by_sender_[sender * stride + first], row, std::min(row_bytes, stride - first));
      };
      if (weight.param.bfloat) {
        alignas(64) Bfloat rounded[kSlab];
        for (int sender = 0; sender < weight.senders; ++sender) {
          store_row(rounded, weight.value(slab) + size_t(sender) * kSlab);
          copy(sender, rounded);
        }
        return;
      }
      weight.with_rows(slab, [&](auto* rows) {
        for (int sender = 0; sender < weight.senders; ++sender, rows += kSlab) copy(sender, rows);
      });
    });
  }

  // Of a dense R's working copy. They hold until the pass ends.
  RecurrentProducts products() const {
    RecurrentProducts chosen;
    const auto choose = [&](auto* rows) {  // for their type
      with_vectors(split_.width(split_.slabs - 1), [&](auto n) {
        chosen = {reinterpret_cast<decltype(rows)>(by_sender_.data()),
                  sender_bytes() / sizeof *rows, split_.slabs, n,
                  delays ? delays->steps() : nullptr};
      });
    };
    weight.param.bfloat ? choose(static_cast<const Bfloat*>(nullptr)) : weight.with_rows(0, choose);
    return chosen;
  }
  void add_diagonal(float* row, int slab, Bits heard) const {
    for (int i = 0; i < kSlab; i += kLanes) {
      store(row + i, load(row + i) + when(mask_of(heard >> i), load(weight.value(slab) + i)));
    }
  }

  // From a block's tile of ∂L/∂I, and the population's own lists.
  void add_gradient(const float* tile, const Pass& pass, Signal& own, int slab, int block, int copy,
                    Scratch& scratch) const {
    const float* next = delays ? tile : tile + kSlab;
    float* gradient = weight.gradient(slab, copy);
    for (int from = 0; dense && from < split_.slabs; ++from) {
      const uint32_t* cells = delays ? delays->cells(block, from) : own.at(block, from).cells();
      with_vectors(split_.width(slab), [&](auto n) {
        weight_gradient<n>(gradient + size_t(from) * kSlab * kSlab, next, 1, own.at(block, from),
                           cells, split_.width(from), kMaskedSpike, false);
      });
    }
    if (delays) {
      weight.with_rows(slab, [&](auto* weights) {
        with_vectors(split_.width(slab), [&](auto n) {
          delays->backward<n>(tile, pass, own, kMaskedSpike, 1, weights, gradient, slab, block,
                              copy, scratch);
        });
      });
    }
    const Columns& columns = own.at(block, slab);
    for (int list = 0; !dense && list < columns.lists(); ++list) {
      for (size_t k = columns.begin(list, kMaskedSpike); k < columns.begin(list, kNear); ++k) {
        gradient[list % kSlab] += next[columns.cells()[k]];
      }
    }
  }

  // The same for spikes from before the pass, from the first step's ∂L/∂I.
  void add_carried_gradient(const float* row, int slab, int copy, const int32_t* heard,
                            int count) const {
    float* gradient = weight.gradient(slab, copy);
    if (dense) return add_to_rows(gradient, heard, count, 1, row);
    for (int k = 0; k < count; ++k) {
      if (heard[k] / kSlab == slab) gradient[heard[k] % kSlab] += row[heard[k] % kSlab];
    }
  }

 private:
  // In whole cache lines.
  size_t sender_bytes() const {
    const ParamSettings& param = weight.param;
    const size_t each = param.bfloat ? sizeof(Bfloat) : param.half ? sizeof(Half) : sizeof(float);
    return ceil_div(split_.neurons * each, 64) * 64;
  }

  const Split split_;
  HugeBuffer<char> by_sender_;  // the working copy
  uint64_t copied_ = 0;         // the revision that it holds
};

}  // namespace spikepod
