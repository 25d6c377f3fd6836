// A connection and the population that it feeds. It deals their tiles to the threads, and calls
// each of the two once a tile, while that is in the cache.
#pragma once

#include "connections/dense.hpp"
#include "connections/sparse.hpp"
#include "connections/synapse_delays.hpp"
#include "population/population.hpp"

namespace spikepod {

inline std::unique_ptr<Connection> connect(const ConnectionSettings& connection,
                                           Population& population, const Tuning& tuning,
                                           int layer) {
  const Split& split = population.split;
  if (connection.delays_synapses) {
    return std::make_unique<SynapseDelays>(connection, split, tuning, layer);
  }
  if (connection.op == "dense") return std::make_unique<Dense>(connection, split, tuning, layer);
  if (connection.op == "list") return std::make_unique<Sparse>(connection, population, tuning);
  throw std::invalid_argument("there is no connection " + connection.op);
}

class Layer {
 public:
  // `x` is what the layer hears.
  Layer(Signal& x, std::unique_ptr<Connection> connection, Population& population)
      : x_(x), connection_(std::move(connection)), population_(population) {}

  void list_tensors(Tensors& tensors) {
    connection_->list_tensors(tensors);
    population_.list_tensors(tensors);
  }

  void reserve(Memory& memory, const Pass& pass) {
    connection_->reserve(memory, pass, x_);
    population_.reserve(memory, pass);
  }

  void forward(const Pass& pass) {
    const Wave& wave = pass.wave;
    connection_->begin_forward(pass, x_);
    population_.begin_forward(pass);
    const int tasks = population_.split.forward_tasks_a_slab(pass);
    pass.run(population_.split.slabs * tasks, [&](int task, Scratch& scratch) {
      const int slab = task / tasks, end = start_of(task % tasks + 1, tasks, wave.samples);
      const float* bias = population_.bias.value(slab);
      const bool sums = population_.sums_currents(pass, slab);
      connection_->fetch(slab, scratch);
      for (int sample = start_of(task % tasks, tasks, wave.samples); sample < end; ++sample) {
        float* tile = population_.currents(pass, slab, sample, scratch);
        const auto arriving =
            sums ? connection_->arriving(pass, x_, slab, sample, scratch) : std::nullopt;
        if (!arriving) connection_->forward(tile, bias, pass, x_, slab, sample, scratch);
        population_.advance(pass, slab, sample, arriving ? &*arriving : nullptr, scratch);
      }
    });
    population_.end_forward(pass);
  }

  void backward(const Pass& pass) {
    const Split& split = population_.split;
    population_.begin_backward(pass);
    connection_->begin_backward(pass, x_);
    pass.run(split.shares * split.tasks_a_slab(), [&](int task, Scratch& scratch) {
      const int share = task / split.tasks_a_slab();
      const int range = task / split.copies % split.ranges, copy = task % split.copies;
      for (int slab = split.first_slab(share); slab < split.first_slab(share + 1); ++slab) {
        for (int block = copy; block < pass.wave.blocks; block += split.copies) {
          const Tile at = {slab, block, copy, range};
          connection_->backward(population_.dcurrents(pass, at, scratch), pass, x_, at, scratch);
        }
        connection_->end_backward(pass, slab, scratch);
      }
    });
    connection_->finish_backward(pass, x_);
    population_.finish_backward();
  }

 private:
  Signal& x_;
  std::unique_ptr<Connection> connection_;
  Population& population_;
};

}  // namespace spikepod
