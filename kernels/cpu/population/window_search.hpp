// Finds the windows of a strip that have a neuron to list. A test of each would be a coin toss, so
// one pass marks them and a second packs their numbers.
#pragma once

#include "levels.hpp"
#include "windows.hpp"

namespace spikepod {

// For each of a shelf's `count` windows, the lanes in which a member is above the floor. One pass
// takes `kTogether` vectors of channels.
template <int kTogether, class Members>
__attribute__((noinline)) void mark_windows(Members members, size_t count, const Levels& levels,
                                            const float* floats, uint16_t* marks) {
  const size_t lanes = members.lanes, step = members.width * lanes, vectors = lanes / kLanes;
  for (size_t channel = 0; channel < lanes; channel += kTogether * kLanes) {
    Vec floors[kTogether];
    SPIKEPOD_UNROLL for (int q = 0; q < kTogether; ++q) floors[q] =
        levels.of(channel + q * kLanes).floor;
    const float* first = floats + channel;
    for (size_t k = channel / kLanes; k < count; k += vectors, first += step) {
      SPIKEPOD_UNROLL for (int q = 0; q < kTogether; ++q) {
        Vec highest = floors[q];
        members.for_each(Window{}, [&](Member member) {
          highest = larger(load(first + q * kLanes + member.cell), highest);
        });
        marks[k + q] = bits_of(above(highest, floors[q]));
      }
    }
  }
}

// Leaves them in the scratch, and returns their count. It calls prepare(shelf) before it reads a
// shelf's floats.
template <class Members, class Prepare>
uint32_t find_windows(const Windows& windows, Members members, Strip strip, const Levels& levels,
                      float* floats, StripScratch& scratch, Prepare prepare) {
  const uint32_t shelves = windows.shelves(strip), a_shelf = windows.a_shelf();
  constexpr int kLine = 16;  // floats: a pass that read only a part of each would fetch it again
  const auto mark =
      members.lanes % kLine ? mark_windows<1, Members> : mark_windows<kLine / kLanes, Members>;
  for (uint32_t index = 0; index < shelves; ++index) {
    const Shelf shelf = windows.shelf(strip, index);
    prepare(shelf);
    windows.blank_overhang(shelf, floats + shelf.first);
    mark(members, a_shelf, levels, floats + shelf.first, &scratch.marks[index * a_shelf]);
  }
  uint32_t* found = scratch.windows.data();
  for (uint32_t index = 0, end = a_shelf; index < shelves; ++index, end += a_shelf) {
    for (uint32_t k = end - a_shelf; k < end; k += kLanes) {
      append_numbers(found, any_flags(&scratch.marks[k]) & first_flags(end - k), k);
    }
    scratch.found_by[index] = found - scratch.windows.data();
  }
  return found - scratch.windows.data();
}

}  // namespace spikepod
