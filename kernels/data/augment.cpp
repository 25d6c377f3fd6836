// Shifts, thins, mirrors and warps a batch. In NumPy's dozen passes it took a third of an epoch.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "../common/divider.hpp"
#include "../common/regularisers.hpp"

namespace nb = nanobind;

namespace {

template <class T>
using Vector = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Shifts = nb::ndarray<const int32_t, nb::shape<-1, 5>, nb::c_contig, nb::device::cpu>;
using Knots = nb::ndarray<const double, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

// Reverses each run of a row's entries that lie in the same `span` of channels.
void reverse_runs(int32_t* channels, float* values, int64_t count, uint32_t span) {
  for (int64_t first = 0, end = 0; first < count; first = end) {
    const uint32_t start = channels[first] / span * span;
    while (end < count && channels[end] - start < span) ++end;
    for (int64_t entry = first; entry < end; ++entry)
      channels[entry] = start + (span - 1 - (channels[entry] - start));
    std::reverse(channels + first, channels + end);
    if (values) std::reverse(values + first, values + end);
  }
}

// Fills the `new_` arrays, which have the sizes of the old ones. `values` is empty when all are 1.
// `shifts` holds each sample's steps, columns and rows, and whether it is then mirrored left to
// right and top to bottom. A line of channels has `height` 0.
// An entry is dropped if its draw is below `cutoff`, which is floor(drop · 2³²).
void augment(Vector<int64_t> new_offsets, Vector<int32_t> new_channels, Vector<float> new_values,
             Vector<const int64_t> offsets, Vector<const int32_t> channels,
             Vector<const float> values, Shifts shifts, uint32_t width, uint32_t height,
             uint32_t key, uint32_t cutoff) {
  const int64_t samples = shifts.shape(0), rows = int64_t(offsets.size()) - 1;
  const int64_t* const starts = offsets.data();
  const bool valued = values.size() > 0;
  bool fits = samples > 0 && rows > 0 && rows % samples == 0 && width > 0 &&
              new_offsets.size() == offsets.size() && new_channels.size() == channels.size() &&
              new_values.size() == values.size() && (!valued || values.size() == channels.size()) &&
              starts[0] == 0 && starts[rows] == int64_t(channels.size());
  for (int64_t row = 0; fits && row < rows; ++row) fits = starts[row] <= starts[row + 1];
  if (!fits) throw std::invalid_argument("augment: the arrays are not one batch");

  const int32_t* const from = channels.data();
  int32_t* const to = new_channels.data();
  const int64_t steps = rows / samples;
  const spikepod::Divider line_of(width), plane_of(std::max(height, 1u));
  int64_t kept = 0;
  new_offsets(0) = 0;
  for (int64_t sample = 0; sample < samples; ++sample) {
    // Unsigned, so that a place before the edge wraps to one far beyond it.
    const uint32_t across = shifts(sample, 1), down = height ? shifts(sample, 2) : 0;
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t origin = step - shifts(sample, 0), row = sample * steps + origin;
      const bool exists = origin >= 0 && origin < steps;
      const int64_t first = exists ? starts[row] : 0, end = exists ? starts[row + 1] : 0;
      for (int64_t entry = first; entry < end; ++entry) {
        const uint32_t channel = from[entry], line = line_of(channel);
        const uint32_t x = channel - line * width, y = line - plane_of(line) * height;
        const bool inside =
            height ? (x + across < width) & (y + down < height) : channel + across < width;
        // Always written and counted only if kept: a branch here would be unpredictable.
        to[kept] = channel + across + down * width;
        if (valued) new_values.data()[kept] = values.data()[entry];
        kept += inside & (!cutoff || spikepod::draw(key, unsigned(entry)) >= cutoff);
      }
      new_offsets(sample * steps + step + 1) = kept;
      // Reversing a whole plane mirrors it both ways. Entries that were in order stay so.
      const int64_t begin = new_offsets(sample * steps + step);
      float* const row_values = valued ? new_values.data() + begin : nullptr;
      const bool upside_down = height && shifts(sample, 4);
      if (upside_down) reverse_runs(to + begin, row_values, kept - begin, width * height);
      if (upside_down != bool(shifts(sample, 3)))
        reverse_runs(to + begin, row_values, kept - begin, width);
    }
  }
}

// Makes each new row from the old one that `origins` names, or from none if that is negative.
// Each sample's `knots` are where evenly spaced places from 0 to `width` go, in rising order; a
// column fills what lies between its two edges' new places. A row keeps at most `most` entries.
void warp(Vector<int64_t> new_offsets, Vector<int32_t> new_channels, Vector<float> new_values,
          Vector<const int64_t> offsets, Vector<const int32_t> channels, Vector<const float> values,
          Vector<const int64_t> origins, Knots knots, uint32_t width, int64_t most) {
  const int64_t samples = knots.shape(0), pieces = knots.shape(1) - 1, rows = origins.size();
  const bool valued = values.size() > 0;
  bool fits =
      samples > 0 && pieces > 0 && rows % samples == 0 && width > 0 && most >= 0 &&
      int64_t(offsets.size()) == rows + 1 && new_offsets.size() == offsets.size() &&
      (!valued || (values.size() == channels.size() && new_values.size() == new_channels.size())) &&
      offsets(0) == 0 && offsets(rows) == int64_t(channels.size());
  for (int64_t row = 0; fits && row < rows; ++row)
    fits = offsets(row) <= offsets(row + 1) && origins(row) < rows;
  if (!fits) throw std::invalid_argument("warp: the arrays are not one batch");

  const int64_t steps = rows / samples, room = new_channels.size();
  std::vector<uint32_t> edges(width + 1);
  int64_t kept = 0;
  new_offsets(0) = 0;
  for (int64_t sample = 0; sample < samples; ++sample) {
    for (int64_t edge = 0; edge <= width; ++edge) {
      const double place = double(edge * pieces) / width;
      const int64_t piece = std::min(int64_t(place), pieces - 1);
      const double left = knots(sample, piece), right = knots(sample, piece + 1);
      edges[edge] = std::clamp(left + (place - piece) * (right - left) + 0.5, 0.0, double(width));
    }
    for (int64_t row = sample * steps; row < (sample + 1) * steps; ++row) {
      const int64_t origin = origins(row), full = std::min(room, kept + most);
      const int64_t first = origin < 0 ? 0 : offsets(origin);
      const int64_t end = origin < 0 ? 0 : offsets(origin + 1);
      for (int64_t entry = first; entry < end; ++entry) {
        const uint32_t channel = channels(entry), column = channel % width;
        for (uint32_t x = edges[column]; x < edges[column + 1] && kept < full; ++x, ++kept) {
          new_channels(kept) = channel - column + x;
          if (valued) new_values(kept) = values(entry);
        }
      }
      new_offsets(row + 1) = kept;
    }
  }
}

}  // namespace

NB_MODULE(_augment, module) {
  module.def("augment", &augment);
  module.def("warp", &warp);
}
