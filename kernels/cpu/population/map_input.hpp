// The batch as the first convolution's signal.
#pragma once

#include "../map_lists.hpp"

namespace spikepod {

class MapInput {
 public:
  MapInput(const ConvSettings& conv, double expected)
      : signal(conv.sources, conv.y.inputs, conv.x.inputs), expected_(expected) {}

  // For the input's gradient, every input gets an entry.
  MapSignal signal;

  void reserve(Memory& memory, const Pass& pass) {
    signal.wants_gradient = pass.input_gradient;
    signal.expected = pass.input_gradient ? 1 : expected_;
    signal.reserve(memory, pass);
  }

  // Sorts each step's inputs by row.
  void load(const Pass& pass, int sample) {
    const Batch& batch = pass.batch;
    const int steps = pass.wave.steps(sample);
    const int64_t* start = batch.offsets + first_row(pass, sample);
    const Divider line_of(signal.width), channel_of(signal.height);
    const uint32_t width = signal.width, height = signal.height;
    const uint32_t whole_row = pass.input_gradient ? width * signal.channels : 0;
    MapLists& lists = signal.samples[sample];
    lists.size = 0;
    lists.make_room(whole_row ? steps * signal.senders() : start[steps] - start[0]);
    uint32_t* places = lists.places.data();
    float* values = lists.values.data();
    for (int t = 0; t < steps; ++t) {
      Run* runs = lists.runs[t];
      const auto for_each_input = [&](auto visit) {
        for (int64_t k = start[t], end = start[t + 1]; k < end; ++k) {
          const uint32_t line = line_of(batch.channels[k]), channel = channel_of(line);
          visit(k, runs[line - channel * height],
                signal.place(batch.channels[k] - line * width, channel));
        }
      };
      lists.runs.clear(t);
      for_each_input([](int64_t, Run& run, uint32_t) { ++run.end; });
      for (uint32_t y = 0; y < height; ++y) {
        if (whole_row && runs[y].end > whole_row)
          throw std::invalid_argument("an input comes twice");
        runs[y].begin = runs[y].spikes_end = lists.size;
        runs[y].end = lists.size += std::max(whole_row, runs[y].end);
      }
      for_each_input([&](int64_t k, Run& run, uint32_t place) {
        places[run.spikes_end] = place;
        values[run.spikes_end++] = batch.values ? batch.values[k] : 1;
      });
      for (uint32_t y = 0; whole_row && y < height; ++y) add_silent(places, runs[y]);
    }
    if (whole_row) lists.clear_gradients();
  }

  void write_gradient(const Pass& pass, int sample, float* dinput) const {
    const float* gradients = signal.samples[sample].gradients.data();
    for (int t = 0; t < pass.wave.steps(sample); ++t) {
      float* row = dinput + (first_row(pass, sample) + t) * signal.senders();
      signal.for_each_entry(sample, t,
                            [&](uint32_t k, uint32_t sender, bool) { row[sender] = gradients[k]; });
    }
  }

 private:
  static size_t first_row(const Pass& pass, int sample) {
    return size_t(pass.wave.first_sample + sample) * pass.batch.steps + pass.wave.first_step;
  }

  // Fills the rest of a run with the places that have no spike.
  void add_silent(uint32_t* places, Run run) const {
    std::vector<bool> active(signal.place(signal.width, 0));
    for (uint32_t k = run.begin; k < run.spikes_end; ++k) active[places[k]] = true;
    for (uint32_t place = 0, k = run.spikes_end; k < run.end; ++place) {
      if (!active[place] && int(signal.channel_of(place)) < signal.channels) places[k++] = place;
    }
  }

  const double expected_;
};

}  // namespace spikepod
