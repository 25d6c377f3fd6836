// A convolution's neurons as pooling windows. A window spans one vector of channels, and its
// members are the vectors at its pixels; with no pooling it has one. A shelf is one row of windows.
#pragma once

#include "../map_lists.hpp"
#include "../runtime/packing.hpp"
#include "../runtime/strips.hpp"

namespace spikepod {

struct Window {
  uint32_t cell;     // of its first member, in the shelf
  uint32_t channel;  // of its first lane
  uint32_t x;        // of its first member
  uint32_t place;    // of its first lane, in the signal's row
  Flags present;     // the lanes that hold neurons
  Flags heard;       // the same, or none if pooling cuts the window off
};

struct Shelf {
  int index;
  uint32_t rows;
  size_t first;  // where it begins in its strip
};

// One that hangs over the edge of the maps has a cell too: see `Windows::blank_overhang`.
struct Member {
  uint32_t number;
  size_t cell;
  uint32_t y, x;
};

// The members of a shelf's windows. `kSide` is the windows' height and width, or 0 for any.
template <int kSide>
struct Members {
  uint32_t height, width, pitch, lanes;

  uint32_t count() const { return kSide ? kSide * kSide : height * width; }

  // Row by row.
  template <class Visit>
  inline __attribute__((always_inline)) void for_each(const Window& window, Visit visit) const {
    const uint32_t rows = kSide ? kSide : height, columns = kSide ? kSide : width;
    _Pragma("GCC unroll 2") for (uint32_t y = 0; y < rows; ++y) {
      _Pragma("GCC unroll 2") for (uint32_t x = 0; x < columns; ++x) {
        visit(Member{y * columns + x, window.cell + size_t(y) * pitch + size_t(x) * lanes, y, x});
      }
    }
  }
};

class Windows {
 public:
  Windows(const ConvSettings& conv, const Strips& strips)
      : conv_(conv),
        strips_(strips),
        a_shelf_(ceil_div(conv.x.outputs, conv.x.pool) * strips.lanes / kLanes) {}

  const Window* data() const { return windows_.data(); }
  size_t a_shelf() const { return a_shelf_; }
  int shelves() const { return ceil_div(conv_.y.outputs, conv_.y.pool); }
  size_t members() const { return size_t(conv_.y.pool) * conv_.x.pool; }

  void reserve(Memory& memory) { memory.reserve(windows_, a_shelf()); }

  void lay_out(const MapSignal& pooled) {
    Window* window = windows_.data();
    const uint32_t width = conv_.x.outputs, pool = conv_.x.pool, channels = conv_.channels;
    for (uint32_t x = 0; x < width; x += pool) {
      for (uint32_t channel = 0; channel < channels; channel += kLanes) {
        const Flags present = (1u << std::min<uint32_t>(kLanes, channels - channel)) - 1;
        *window++ = {
            uint32_t(x * strips_.lanes + channel), channel, x,
            pooled.place(x / pool, channel),       present, x + pool <= width ? present : 0};
      }
    }
  }

  template <class Visit>
  void for_each_shelf(Strip strip, Visit visit) const {
    const int rows = conv_.y.pool;
    for (int y = strip.first, index = y / rows; y < strip.end; y += rows, ++index) {
      visit(
          Shelf{index, uint32_t(std::min(rows, strip.end - y)), (y - strip.first) * strips_.pitch});
    }
  }

  // Puts the members that hang over the maps' edges below any floor, so that none is ever listed.
  void blank_overhang(Shelf shelf, float* membranes) const {
    const size_t inside = conv_.x.outputs * strips_.lanes;
    const size_t whole = a_shelf() * conv_.x.pool * kLanes;
    for (uint32_t y = 0; y < uint32_t(conv_.y.pool); ++y, membranes += strips_.pitch) {
      for (size_t i = y < shelf.rows ? inside : 0; i < whole; i += kLanes) {
        store(membranes + i, splat(-__builtin_inff()));
      }
    }
  }

  // Calls use(members), unrolled for the commonest windows.
  template <class Use>
  void with_members(Use use) const {
    const uint32_t height = conv_.y.pool, width = conv_.x.pool;
    const uint32_t pitch = strips_.pitch, lanes = strips_.lanes;
    if (height == 2 && width == 2) return use(Members<2>{height, width, pitch, lanes});
    if (height == 1 && width == 1) return use(Members<1>{height, width, pitch, lanes});
    use(Members<0>{height, width, pitch, lanes});
  }

  // Each lane's number in the order (channel, y, x).
  IndexVec neurons(Shelf shelf, const Window& window, Member member) const {
    const uint32_t height = conv_.y.outputs, width = conv_.x.outputs;
    const uint32_t y = shelf.index * conv_.y.pool + member.y;
    return lane_numbers() * (height * width) +
           ((window.channel * height + y) * width + window.x + member.x);
  }

 private:
  const ConvSettings& conv_;
  const Strips& strips_;
  const size_t a_shelf_;
  Buffer<Window> windows_;
};

}  // namespace spikepod
