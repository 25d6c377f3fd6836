// Aligned arrays that grow and never shrink, so that a training step allocates nothing, and the
// account through which they are sized.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <utility>
#include <vector>

namespace spikepod {

// Huge pages keep an array physically contiguous, so that it fills the L2 cache's sets evenly. Each
// such array wastes up to a page, so they are for weights and tiles, and not for the many lists.
enum class Pages { kSmall, kHuge };

template <class T, Pages kPages = Pages::kSmall>
class Buffer {
 public:
  T* data() const { return data_.get(); }
  T& operator[](size_t index) const { return data()[index]; }

  // Room for `size` items. What it held may be lost.
  T* resize(size_t size) { return grow(size, 0); }

  // Room for `size` items, of which the first `kept` stay as they are.
  T* grow(size_t size, size_t kept) {
    if (size > capacity_ || !data_) {
      const size_t capacity = size + (data_ ? size / 4 : 0);
      Pointer larger(allocate(capacity));
      if (kept) std::memcpy(larger.get(), data(), kept * sizeof(T));
      data_ = std::move(larger);
      capacity_ = capacity;
    }
    return data();
  }

  // Clears the first `size` items, for which it must have room.
  T* clear(size_t size) const { return static_cast<T*>(std::memset(data(), 0, size * sizeof(T))); }

 private:
  friend class Memory;
  struct Free {
    void operator()(T* memory) const { std::free(memory); }
  };
  using Pointer = std::unique_ptr<T, Free>;
  static constexpr size_t kLine = 64, kHugePage = 2 << 20;

  static size_t alignment(size_t items) {
    return kPages == Pages::kHuge && items * sizeof(T) >= kHugePage / 8 ? kHugePage : kLine;
  }
  static size_t footprint(size_t items) {
    return (items * sizeof(T) + alignment(items) - 1) / alignment(items) * alignment(items);
  }

  static T* allocate(size_t items) {
    void* memory = nullptr;
    if (posix_memalign(&memory, alignment(items), std::max(footprint(items), kLine))) {
      throw std::bad_alloc();
    }
#ifdef MADV_HUGEPAGE
    if (alignment(items) == kHugePage) madvise(memory, footprint(items), MADV_HUGEPAGE);
#endif
    return static_cast<T*>(memory);
  }

  Pointer data_;
  size_t capacity_ = 0;
};

template <class T>
using HugeBuffer = Buffer<T, Pages::kHuge>;

// Every part of a network sizes its buffers in a function `reserve`, through one of these. Before a
// pass it allocates them. For a plan it only adds them up, and nothing may then be run.
class Memory {
 public:
  enum Purpose { kAllocate, kCount };
  explicit Memory(Purpose purpose) : counts_(purpose == kCount) {}

  double bytes() const { return bytes_; }

  template <class T, Pages kPages>
  void reserve(Buffer<T, kPages>& buffer, size_t size) {
    if (!counts_) return void(buffer.resize(size));
    if (size <= buffer.capacity_) return;
    bytes_ += copies_ * (buffer.footprint(size) - buffer.footprint(buffer.capacity_));
    buffer.capacity_ = size;
  }

  // Says whether there is fresh memory to fill.
  template <class T, Pages kPages>
  bool reserve_new(Buffer<T, kPages>& buffer, size_t size) {
    const size_t before = buffer.capacity_;
    reserve(buffer, size);
    return !counts_ && buffer.capacity_ != before;
  }

  // For a buffer that holds zeros whenever it is new.
  template <class T, Pages kPages>
  void reserve_zeros(Buffer<T, kPages>& buffer, size_t size) {
    if (reserve_new(buffer, size)) buffer.clear(buffer.capacity_);
  }

  // Makes `count` items, and calls reserve_one(item) on each. A plan lets one stand for them all.
  template <class T, class Reserve>
  void reserve_each(std::vector<T>& items, size_t count, Reserve reserve_one) {
    const double outer = std::exchange(copies_, copies_ * count);
    if (items.empty()) bytes_ += copies_ * sizeof(T);
    if (counts_) count = 1;
    if (items.size() < count) items.resize(count);
    std::for_each_n(items.begin(), count, reserve_one);
    copies_ = outer;
  }

 private:
  const bool counts_;
  double bytes_ = 0, copies_ = 1;
};

}  // namespace spikepod
