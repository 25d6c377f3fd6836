// The convolutions that a network begins with. A task takes a sample through all of them.
#pragma once

#include "connections/flatten.hpp"
#include "conv_layer.hpp"
#include "population/map_input.hpp"
#include "population/source.hpp"

namespace spikepod {

class ConvStack : public Source {
 public:
  explicit ConvStack(const Settings& settings)
      : tuning_(settings.tuning), input_(*settings.layers.front().conv, settings.expected.input) {
    MapSignal* x = &input_.signal;
    for (int i = 0; i < settings.convolutions(); ++i) {
      x = &layers_.emplace_back(*x, settings, i).out().signal;
    }
    const LayerSettings& next = settings.layers[layers_.size()];
    signal.senders = x->senders();
    signal.lag = next.connection.lag;
    const Split split(settings, layers_.size());
    signal.shares = split.shares, signal.by_rows = split.by_rows;
    signal.valued = true;
    signal.expected_spikes = x->expected * settings.expected.fired / settings.expected.listed;
    flatten_.emplace(*x, signal, tuning_);
  }

  void list_tensors(Tensors& tensors) override {
    for (ConvLayer& layer : layers_) layer.list_tensors(tensors);
  }

  void reserve(Memory& memory, const Pass& pass) override {
    input_.reserve(memory, pass);
    for (ConvLayer& layer : layers_) layer.reserve(memory, pass, copies(pass));
    flatten_->reserve(memory, pass);
    memory.reserve_each(scratch_, tuning_.threads, [&](StripScratch& scratch) {
      for (ConvLayer& layer : layers_) layer.reserve(memory, pass, scratch);
    });
  }

  void forward(const Pass& pass) override {
    const Wave& wave = pass.wave;
    for (ConvLayer& layer : layers_) layer.begin_forward(pass);
    pass.pool.run(wave.samples, [&](int sample, int thread) {
      input_.load(pass, sample, scratch_[thread]);
      for (ConvLayer& layer : layers_) layer.forward(pass, sample, scratch_[thread]);
      flatten_->list(pass, sample);
    });
    if (pass.training && !signal.by_rows)
      pass.run(wave.blocks, [&](int block, Scratch& own) { flatten_->sort(wave, block, own); });
    if (wave.first_sample == 0 && wave.first_step == 0) counts_.assign(layers_.size(), {});
    for (size_t i = 0; i < layers_.size(); ++i) {
      for (int sample = 0; sample < wave.samples; ++sample) {
        counts_[i].fired += layers_[i].out().listed[sample].counts.fired;
        counts_[i].listed += layers_[i].out().listed[sample].counts.listed;
      }
    }
  }

  void backward(const Pass& pass) override {
    const Wave& wave = pass.wave;
    if (!signal.by_rows)
      pass.run(wave.blocks, [&](int block, Scratch&) { flatten_->from_columns(wave, block); });
    pass.pool.run(copies(pass), [&](int copy, int thread) {
      if (wave.first_sample == 0) {
        for (ConvLayer& layer : layers_) layer.begin_backward(copy);
      }
      for (int sample = copy; sample < wave.samples; sample += copies(pass)) {
        if (signal.by_rows) flatten_->from_rows(wave, sample);
        for (size_t i = layers_.size(); i-- > 0;) {
          layers_[i].backward(pass, sample, copy, scratch_[thread]);
        }
      }
    });
    if (wave.first_sample + wave.samples < pass.batch.samples) return;
    for (ConvLayer& layer : layers_) layer.end_backward(pass, copies(pass));
  }

  void write_gradient(const Pass& pass, float* dinput) override {
    pass.run(pass.wave.samples,
             [&](int sample, Scratch&) { input_.write_gradient(pass, sample, dinput); });
  }

  std::vector<SpikeCounts> counts() const override { return counts_; }

  void draw(const Pass& pass, int layer, bool* raster) const override {
    layers_[layer].out().draw(pass, raster);
  }

 private:
  // The tasks of the backward pass. Each sums the gradients of its own samples, over all waves.
  int copies(const Pass& pass) const { return std::min(pass.batch.samples, tuning_.threads); }

  const Tuning& tuning_;
  MapInput input_;
  std::deque<ConvLayer> layers_;
  std::optional<Flatten> flatten_;
  std::vector<StripScratch> scratch_;
  std::vector<SpikeCounts> counts_;
};

}  // namespace spikepod
