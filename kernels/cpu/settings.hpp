// What stays fixed while a network lives: the engine's graph, the recipe, and how work is cut up.
#pragma once

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "population/neuron_kernel.hpp"
// The vector overloads come first.
#include "../common/readout.hpp"
#include "../common/regularisers.hpp"
#include "../common/update.hpp"

namespace spikepod {

struct ParamSettings {
  std::string name;
  bool trained = true;
  bool frozen = false;  // a trained one whose gradient, if any is found, is thrown away
  bool half = false;    // products read it rounded to float16
  Dynamics dynamics = {};
  int longest = 0;  // above 0 for delays, which stay between 0 and this
  float pace = 1;   // a delay's learning rate, over the weights'
  int bits = 0;     // above 0, products read it rounded to so many, with a scale for each neuron
  bool pruned = false;  // its zeros are absent synapses, which do not train
  bool bfloat = false;  // of R: products read it rounded to bfloat16
  bool fixed = false;   // of W: products read it as `Fixed`, and ∂L/∂I as `Twin`s
};

struct ConnectionSettings {
  std::string op;
  ParamSettings weight;
  int senders, lag;
  std::optional<ParamSettings> delay = {};
  bool delays_synapses = false;  // or else senders
  // Only for a list: the synapses into each neuron, and the tensor of their senders.
  int fan_in = 0;
  std::optional<ParamSettings> list_senders = {};
};

struct PopulationSettings {
  int size, slots;
  std::string neuron;
  float threshold;
  double dropout;
  std::optional<ParamSettings> bias;
  std::vector<ParamSettings> dynamics;
  std::optional<NeuronKernel> written = {};  // unless the neuron is built in
};

// A convolution along y or x.
struct ConvAxis {
  int inputs, outputs, kernel, stride, padding, pool;

  int pooled() const { return outputs / pool; }
  // The most outputs that one input reaches.
  int reach() const { return (kernel + stride - 1) / stride; }
  // The bounds of the inputs that the outputs first … end − 1 hear.
  int first_heard(int first) const { return std::max(0, first * stride - padding); }
  int end_heard(int end) const { return std::min(inputs, (end - 1) * stride - padding + kernel); }
};

struct ConvSettings {
  int sources, channels;  // in and out
  ConvAxis y, x;
  bool max_pool;

  int taps() const { return sources * y.kernel * x.kernel; }
};

struct LayerSettings {
  ConnectionSettings connection;
  PopulationSettings population;
  std::optional<ConnectionSettings> recurrence;
  std::optional<ConvSettings> conv;
};

// None of this changes a result beyond the order of sums.
struct Tuning {
  int threads;
  int block_rows;           // steps of samples in a block
  int wave_rows;            // and in a wave, which bounds the memory of a pass
  int wave_steps;           // of each sample, that a wave takes in evaluation
  int band_rows;            // of a tile or of W, that fit the L1 cache
  float busy_share;         // with more of a layer listed than this, products go band by band
  bool fixed_activity;      // fill every list with spikes, whatever the neurons do
  int strip_neurons;        // in a strip of a convolution's maps
  float dense_share;        // with more of its input listed than this, a strip's products are dense
  float change_cost = 1;    // of a stamp that a neuron sends back, against one that a sender makes
  int list_length = 128;    // the synapses of one sender in a stripe of a list, on average
  bool traced = false;      // run the threads' tasks one by one, and time them
  bool lifts_caps = false;  // under fixed activity: slots only size the lists, and couple no slabs

  // The rows in a band, for `entries` of a tile `width` neurons wide. Very long samples make a
  // block outgrow the L2 cache, and get bands too.
  int rows_a_band(double entries, size_t rows, int width) const {
    if (entries > busy_share * rows * width) return band_rows;
    return rows > 2 * size_t(block_rows) ? block_rows : rows;
  }
};

// The shares of inputs and of neurons that lists have room for at first. They grow if they must.
struct Activity {
  double input, fired, listed;
};

struct Settings {
  std::vector<LayerSettings> layers;  // the last is the readout
  ReadoutUnits readout;               // whose surrogate is every layer's
  int batch_size;
  float rate_penalty, target_rate;
  Activity expected;
  Tuning tuning;

  int inputs() const { return layers.front().connection.senders; }
  // They are the first layers.
  int convolutions() const {
    return std::count_if(layers.begin(), layers.end(),
                         [](auto& layer) { return bool(layer.conv); });
  }
  int outputs() const { return layers.back().population.size / readout.group; }
};

}  // namespace spikepod
