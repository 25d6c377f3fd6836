// A convolution and the maps that it feeds. It takes one sample strip by strip, and each strip
// through all its steps, calling each of the two once a step.
#pragma once

#include "connections/convolution.hpp"
#include "population/maps.hpp"

namespace spikepod {

class ConvLayer {
 public:
  // `x` is what the layer hears.
  ConvLayer(const MapSignal& x, const Settings& settings, int index)
      : x_(x),
        strips_(*settings.layers[index].conv, settings.tuning),
        connection_(settings.layers[index], strips_, settings.tuning),
        maps_(settings, index, strips_) {}

  MapEmitter& out() { return maps_.out; }
  const MapEmitter& out() const { return maps_.out; }

  void list_tensors(Tensors& tensors) {
    connection_.list_tensors(tensors);
    maps_.list_tensors(tensors);
  }

  void reserve(Memory& memory, const Pass& pass, int copies) {
    connection_.reserve(memory, pass, x_, copies);
    maps_.reserve(memory, pass, copies);
  }
  void reserve(Memory& memory, const Pass& pass, StripScratch& scratch) const {
    connection_.reserve(memory, scratch);
    maps_.reserve(memory, pass, scratch);
  }

  void begin_forward(const Pass& pass) {
    if (!std::exchange(laid_out_, true)) {
      connection_.lay_out();
      maps_.lay_out();
    }
    connection_.begin_forward(pass, x_);
    maps_.begin_forward(pass);
  }

  void forward(const Pass& pass, int sample, StripScratch& scratch) {
    maps_.out.begin_sample(sample);
    if (pass.wave.steps(sample) == 0) return;
    strips_.for_each(sample, [&](Strip strip) {
      Levels levels = maps_.begin_strip(pass, strip, scratch);
      for (int t = 0; t < pass.wave.steps(sample); ++t) {
        connection_.forward(maps_.tile(scratch), levels.gain(), x_, strip, t, scratch);
        maps_.advance(pass, strip, t, levels, scratch);
      }
      maps_.end_strip(pass, strip, scratch);
    });
    maps_.out.end_sample(pass, sample);
  }

  void begin_backward(int copy) const {
    connection_.begin_backward(copy);
    maps_.begin_backward(copy);
  }

  void backward(const Pass& pass, int sample, int copy, StripScratch& scratch) const {
    const RatePull pull = maps_.pull_on(pass, sample);
    const int steps = pass.wave.steps(sample);
    const bool by_changes =
        maps_.only_leaks_back(pull) &&
        connection_.follows_changes(x_, sample, steps, out().listed[sample].size);
    strips_.for_each(sample, [&](Strip strip) {
      if (by_changes) {
        maps_.list_changes(pass, strip, pull, copy, scratch);
        return connection_.backward_from_changes(maps_.beta(), x_, strip, steps, copy, scratch);
      }
      if (maps_.replays(pass)) replay(pass, strip, scratch);
      maps_.go_back(pass, strip, pull, copy, scratch, [&](int t, float factor) {
        connection_.backward(maps_.tile(scratch), factor, x_, strip, t, copy, scratch);
      });
    });
  }

  void end_backward(const Pass& pass, int copies) {
    connection_.end_backward(pass, copies);
    maps_.end_backward(copies);
  }

 private:
  void replay(const Pass& pass, Strip strip, StripScratch& scratch) const {
    maps_.begin_replay(pass, strip, scratch);
    for (int t = 0; t < pass.wave.steps(strip.sample); ++t) {
      connection_.forward(maps_.tile(scratch), 1, x_, strip, t, scratch);
      maps_.replay(strip, t, scratch);
    }
  }

  const MapSignal& x_;
  const Strips strips_;
  Convolution connection_;
  Maps maps_;
  bool laid_out_ = false;  // not before the first pass, so that a plan builds no tables
};

}  // namespace spikepod
