// What a layer asks of the synapses into it. Each call is for one slab of receiving neurons.
#pragma once

#include <optional>

#include "../runtime/tensor.hpp"
#include "../spike_lists.hpp"

namespace spikepod {

// One sample's currents in a slab, as the rows that they are the sums of.
struct Arriving {
  SlabRows<float> floats;  // one of these two is null
  SlabRows<Fixed> fixed;   // only for entries with no values
  Rows rows;
  float scale;
};

class Connection {
 public:
  virtual ~Connection() = default;

  virtual void list_tensors(Tensors& tensors) = 0;
  virtual void reserve(Memory& memory, const Pass& pass, const Signal& x) = 0;

  virtual void begin_forward(const Pass& pass, const Signal& x) = 0;
  // A task is about to call `forward` on this slab.
  virtual void fetch(int /*slab*/, Scratch&) {}
  // Fills one sample's rows of a tile with `bias` plus what the spikes bring.
  virtual void forward(float* tile, const float* bias, const Pass& pass, const Signal& x, int slab,
                       int sample, Scratch& scratch) const = 0;
  // In place of `forward`, where it can leave the sums to the population.
  virtual std::optional<Arriving> arriving(const Pass&, const Signal&, int /*slab*/, int /*sample*/,
                                           Scratch&) const {
    return {};
  }

  virtual void begin_backward(const Pass& pass, Signal& x) = 0;
  // From a block's tile of ∂L/∂I, adds to one copy of the tensors' gradient, and to x's ∂L/∂s.
  virtual void backward(const float* tile, const Pass& pass, Signal& x, Tile at,
                        Scratch& scratch) = 0;
  // The task has been through all its blocks of this slab.
  virtual void end_backward(const Pass&, int /*slab*/, Scratch&) {}
  // Every task has.
  virtual void finish_backward(const Pass&, Signal& /*x*/) {}
};

}  // namespace spikepod
