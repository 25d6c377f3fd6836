// Steps all of a network's tensors against their gradients, and moves those in and out.
#pragma once

#include <cmath>

#include "runtime/tensor.hpp"

namespace spikepod {

class Optimizer {
 public:
  Optimizer(const Tensors& tensors, Memory& memory, const Pass& pass)
      : tensors_(tensors), memory_(memory), pass_(pass) {}

  void reserve(const Update& update) {
    for (Tensor* tensor : tensors_) {
      if (!update.adam || !learns(*tensor)) continue;
      tensor->reserve(memory_, pass_.pool, Tensor::kMean);
      tensor->reserve(memory_, pass_.pool, Tensor::kSquare);
    }
  }
  void reset() {
    settle();
    for (Tensor* tensor : tensors_) {
      tensor->release(Tensor::kMean);
      tensor->release(Tensor::kSquare);
    }
  }

  // Before a backward pass. An update uses the gradient up, so in training there is none to clear.
  void clear_gradient() {
    if (!std::exchange(holds_gradient_, false)) return;
    pass_.run(tensors_.size(), [&](int k, Scratch&) { tensors_[k]->clear_gradient(); });
  }
  void gathers_gradient() { holds_gradient_ = true; }

  // Does what the backward pass has not. Returns the gradient's norm before clipping.
  double update(Update update) {
    settle();
    reserve(update);
    for (Tensor* tensor : tensors_) {
      tensor->revision += learns(*tensor);
      if (is_due(*tensor)) tensor->reserve(memory_, pass_.pool, Tensor::kGradient);
    }
    for_each([](Tensor& own) { return is_due(own) && own.stage == Tensor::kGathered; }, true,
             [](Tensor& own, int piece, Work& work) { own.measure(piece, work); });
    double squares = 0;
    for (Tensor* tensor : tensors_) squares += tensor->gradient_squares();
    if (std::isfinite(update.clip)) update.clip_to(std::sqrt(squares));
    for_each([](Tensor& own) { return is_due(own) && !own.defers(); }, true,
             [&](Tensor& own, int piece, Work& work) {
               own.apply(update, piece, own.gradient(piece / own.cuts, 0), work);
             });
    for_each([](Tensor& own) { return is_due(own) && own.needs_finishing(); }, false,
             [](Tensor& own, int slab, Work&) { own.finish_slab(slab); });
    for (Tensor* tensor : tensors_) {
      if (is_due(*tensor) && tensor->defers()) tensor->defer(update);
      tensor->stage = Tensor::kGathered;
    }
    holds_gradient_ = false;
    return std::sqrt(squares);
  }

  // Does whatever the last update left for the next pass.
  void settle() {
    for_each([](Tensor& own) { return own.has_backlog(); }, false,
             [](Tensor& own, int slab, Work& work) { own.settle(slab, work); });
  }

  // The gradients of all that learns, end to end. Their layout must not depend on the machine.
  size_t flat_size() const {
    size_t size = 0;
    for (const Tensor* tensor : tensors_) size += learns(*tensor) ? tensor->flat_size() : 0;
    return size;
  }
  void copy_gradient(float* flat, bool outwards) {
    settle();
    for (Tensor* tensor : tensors_) {
      if (!learns(*tensor)) continue;
      tensor->reserve(memory_, pass_.pool, Tensor::kGradient);
      pass_.run(tensor->slabs,
                [&](int slab, Scratch&) { tensor->copy_gradient(slab, flat, outwards); });
      flat += tensor->flat_size();
    }
    holds_gradient_ = true;
  }

 private:
  static bool learns(const Tensor& tensor) { return tensor.param.trained && !tensor.param.frozen; }
  static bool is_due(const Tensor& tensor) {
    return tensor.param.trained && tensor.stage != Tensor::kApplied;
  }

  // Calls visit(tensor, index, work) on each piece or slab of the chosen tensors, in one phase.
  // Each thread's home has the same part of every tensor as in that tensor's own phases.
  template <class Chosen, class Visit>
  void for_each(Chosen chosen, bool pieces, Visit visit) {
    Tensors some;
    std::copy_if(tensors_.begin(), tensors_.end(), std::back_inserter(some),
                 [&](Tensor* tensor) { return chosen(*tensor); });
    if (some.empty()) return;
    const int parts = 2 * pass_.pool.threads();
    pass_.run(parts * some.size(), [&](int task, Scratch& scratch) {
      Tensor& tensor = *some[task % some.size()];
      const size_t part = task / some.size(), count = pieces ? tensor.pieces() : tensor.slabs;
      for (size_t k = ceil_div(part * count, parts); k < ceil_div((part + 1) * count, parts); ++k) {
        visit(tensor, k, scratch.work);
      }
    });
  }

  const Tensors& tensors_;
  Memory& memory_;
  const Pass& pass_;
  bool holds_gradient_ = false;
};

}  // namespace spikepod
