// A convolution's neurons as pooling windows. A window spans one vector of channels, and its
// members are the vectors at its pixels; with no pooling it has one. A shelf is one row of windows.
#pragma once

#include "../map_lists.hpp"
#include "../runtime/packing.hpp"
#include "../runtime/strips.hpp"

namespace spikepod {

struct Window {
  uint32_t cell;     // of its first member, in the strip
  uint32_t channel;  // of its first lane
  uint32_t place;    // of its first lane, in a signal that begins with the strip
  uint32_t y, x;     // of its first member, in the strip
};

struct Shelf {
  uint32_t rows;
  size_t first;  // where it begins in its strip
};

// One that hangs over the edge of the maps has a cell too: see `Windows::blank_overhang`.
struct Member {
  uint32_t number;
  size_t cell;
  uint32_t y, x;
};

// The members of the windows. `kSide` is the windows' height and width, or 0 for any.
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
  size_t shelves() const { return strips_.rows / conv_.y.pool; }  // of a strip
  size_t a_strip() const { return shelves() * a_shelf_; }
  size_t members() const { return size_t(conv_.y.pool) * conv_.x.pool; }

  void reserve(Memory& memory) { memory.reserve(windows_, a_strip()); }

  static constexpr uint32_t kCutOff = 1u << 31;  // the place of a window that pooling cuts off

  void lay_out(const MapSignal& pooled) {
    Window* window = windows_.data();
    const uint32_t width = conv_.x.outputs, pool = conv_.x.pool, channels = conv_.channels;
    for (uint32_t shelf = 0, y = 0; shelf < shelves(); ++shelf, y += conv_.y.pool) {
      for (uint32_t x = 0; x < width; x += pool) {
        for (uint32_t channel = 0; channel < channels; channel += kLanes) {
          const uint32_t cell = y * strips_.pitch + x * strips_.lanes + channel;
          const uint32_t place =
              x + pool <= width ? pooled.place(shelf, x / pool, channel) : kCutOff;
          *window++ = {cell, channel, place, y, x};
        }
      }
    }
  }

  int shelves(Strip strip) const { return (strip.rows() + conv_.y.pool - 1) / conv_.y.pool; }
  Shelf shelf(Strip strip, uint32_t index) const {
    const uint32_t rows = conv_.y.pool, y = index * rows;
    return {std::min(rows, strip.rows() - y), y * strips_.pitch};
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
  IndexVec neurons(Strip strip, const Window& window, Member member) const {
    const uint32_t height = conv_.y.outputs, width = conv_.x.outputs;
    const uint32_t y = strip.first + window.y + member.y;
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
