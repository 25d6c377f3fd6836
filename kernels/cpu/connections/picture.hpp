// All that one strip hears at a step, spread out as [row][x][channel] with its padding. What one
// neuron hears of a row is then one run of floats: its span.
#pragma once

#include "../map_lists.hpp"
#include "../runtime/strips.hpp"

namespace spikepod {

class Picture {
 public:
  explicit Picture(const ConvSettings& conv)
      : span(round_up(conv.x.kernel * conv.sources, kLanes)),
        pitch(std::max(span, size_t(conv.x.inputs + 2 * conv.x.padding) * conv.sources)),
        conv_(conv) {}

  const size_t span;   // in whole vectors, so it may run on past the kernel
  const size_t pitch;  // from one row to the next

  // For a strip of so many rows.
  size_t size(int rows) const {
    return round_up((size_t(rows - 1) * conv_.y.stride + conv_.y.kernel) * pitch + kLanes, kLanes);
  }
  // Where the first span of a strip's neuron begins.
  size_t corner(size_t y, size_t x) const {
    return y * conv_.y.stride * pitch + x * conv_.x.stride * conv_.sources;
  }

  // Weights that line up with the spans are [ky][to][kx][from].
  size_t kernel_row_size() const { return conv_.channels * span; }
  size_t weights_size() const { return conv_.y.kernel * kernel_row_size(); }
  size_t first_weight(int source, int ky, int kx) const {
    return ky * kernel_row_size() + kx * conv_.sources + source;
  }

  // Adds `factor` times the spikes.
  void add_spikes(float* picture, float factor, const MapSignal& x, Strip strip, int step) const {
    const float* values = x.samples[strip.sample].values.data();
    for_each_run(x, strip, step, [&](Run run) {
      for_each_vector(x, strip, run.spikes, [=](size_t k, IndexVec cells, Flags lanes) {
        add_to_each(picture, cells, lanes, factor * load(values + k));
      });
    });
  }

  // Adds `factor` times the picture to the gradients of the entries.
  void hand_over(const float* picture, float factor, const MapSignal& x, Strip strip,
                 int step) const {
    float* gradients = x.samples[strip.sample].gradients.data();
    for_each_run(x, strip, step, [&](Run run) {
      for (Span span : {run.spikes, run.near}) {
        for_each_vector(x, strip, span, [=](size_t k, IndexVec cells, Flags lanes) {
          store(gradients + k, load(gradients + k) + factor * load_each(picture, cells, lanes));
        });
      }
    });
  }

  // Asks for the lists that `hand_over` will read.
  void prefetch(const MapSignal& x, Strip strip, int step) const {
    const MapLists& lists = x.samples[strip.sample];
    for_each_run(x, strip, step, [&](Run run) {
      for (Span span : {run.spikes, run.near}) {
        prefetch_bytes(&lists.places[span.begin], span.size() * sizeof(uint32_t));
        prefetch_bytes(&lists.gradients[span.begin], span.size() * sizeof(float));
      }
    });
  }

  // Calls visit(run) on all that the strip hears.
  template <class Visit>
  void for_each_run(const MapSignal& x, Strip strip, int step, Visit visit) const {
    x.for_each_run(strip.sample, step, conv_.y.first_heard(strip.first),
                   conv_.y.end_heard(strip.end), visit);
  }

 private:
  // Calls visit(the first of some entries, their cells in the picture, the lanes that hold one).
  template <class Visit>
  void for_each_vector(const MapSignal& x, Strip strip, Span span, Visit visit) const {
    const uint32_t* places = x.samples[strip.sample].places.data();
    const uint32_t sources = conv_.sources, pitch = this->pitch;
    const uint32_t origin =
        (conv_.y.padding - strip.first * conv_.y.stride) * pitch + conv_.x.padding * sources;
    for (size_t k = span.begin; k < span.end; k += kLanes) {
      const IndexVec place = load(places + k);
      visit(k, origin + x.y_of(place) * pitch + x.x_of(place) * sources + x.channel_of(place),
            first_flags(span.end - k));
    }
  }

  const ConvSettings& conv_;
};

}  // namespace spikepod
