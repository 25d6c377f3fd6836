// What the first dense layer hears: the batch itself, or what convolutions make of it.
#pragma once

#include "../runtime/tensor.hpp"
#include "../spike_lists.hpp"

namespace spikepod {

class Source {
 public:
  virtual ~Source() = default;

  Signal signal;

  virtual void reserve(Memory& memory, const Pass& pass) = 0;
  virtual void forward(const Pass& pass) = 0;
  // Fills the samples' own steps in an array of the shape (samples, steps, inputs).
  virtual void write_gradient(const Pass& pass, float* dinput) = 0;

  // The rest is for one that has layers of its own.
  virtual void list_tensors(Tensors&) {}
  // The first dense layer's backward pass is done.
  virtual void backward(const Pass&) {}
  // Of the last pass, for each layer.
  virtual std::vector<SpikeCounts> counts() const { return {}; }
  // Marks the wave's spikes in an array of the shape (samples, steps, size).
  virtual void draw(const Pass&, int /*layer*/, bool* /*raster*/) const {}
};

}  // namespace spikepod
