// Field types and list arithmetic for every vertex.
#pragma once

#include <poplar/HalfFloat.hpp>
#include <poplar/Vertex.hpp>

#include "affine.hpp"
#include "layout.hpp"
#include "regularisers.hpp"
#include "surrogates.hpp"

namespace spikepod {

template <class T, unsigned kAlign = alignof(T)>
using Array = poplar::Vector<T, poplar::VectorLayout::ONE_PTR, kAlign>;

template <class T, unsigned kAlign = alignof(T)>
using Reads = poplar::Input<Array<T, kAlign>>;
template <class T, unsigned kAlign = alignof(T)>
using Writes = poplar::Output<Array<T, kAlign>>;
template <class T, unsigned kAlign = alignof(T)>
using Updates = poplar::InOut<Array<T, kAlign>>;

// Any number of regions. An edge that only some layers have is a list of one region, or none.
template <class T>
using ReadsEach = poplar::Vector<Reads<T>>;
template <class T>
using UpdatesEach = poplar::Vector<Updates<T>>;

// Two neurons side by side: the IPU's float2. W is even, so every row is aligned for it.
typedef float Pair __attribute__((vector_size(8), may_alias));

SPIKEPOD_INLINE Pair load(const float* p) { return *reinterpret_cast<const Pair*>(p); }
SPIKEPOD_INLINE Pair load(const half* p) { return Pair{float(p[0]), float(p[1])}; }
SPIKEPOD_INLINE Pair& pair_at(float* p) { return *reinterpret_cast<Pair*>(p); }

SPIKEPOD_INLINE unsigned smaller(unsigned a, unsigned b) { return a < b ? a : b; }
SPIKEPOD_INLINE unsigned index_of(unsigned entry) { return entry & (kHidden - 1); }

// Where a worker's part of `count` items begins.
SPIKEPOD_INLINE unsigned share(unsigned count, unsigned worker) {
  return count * worker / poplar::MultiVertex::numWorkers();
}

// The first slot in [begin, end) with an index of at least `index`, or else `end`.
SPIKEPOD_INLINE unsigned seek(const unsigned* list, unsigned begin, unsigned end, unsigned index) {
  for (unsigned length = end - begin; length > 0;) {
    const unsigned middle = length / 2;
    const bool above = index_of(list[kFirstSlot + begin + middle]) < index;
    begin = above ? begin + middle + 1 : begin;
    length = above ? length - middle - 1 : middle;
  }
  return begin;
}

constexpr unsigned kNoSlot = ~0u;

// A neuron's slot among the spikes or among the near neurons, or kNoSlot.
SPIKEPOD_INLINE unsigned slot_of(const unsigned* list, unsigned neuron, bool fired) {
  const unsigned end = list[fired ? kSpikes : kListed];
  const unsigned slot = seek(list, fired ? 0 : list[kSpikes], end, neuron);
  return slot < end && index_of(list[kFirstSlot + slot]) == neuron ? slot : kNoSlot;
}

// The sum of the weights of a list's spikes, for the two neurons whose columns start at `columns`.
template <bool kWithHidden, class Weight>
SPIKEPOD_INLINE Pair add_rows(const Weight* columns, unsigned width, const unsigned* list) {
  Pair sum = {0.0f, 0.0f};
  for (unsigned slot = 0; slot < list[kSpikes]; ++slot) {
    const unsigned entry = list[kFirstSlot + slot];
    if (kWithHidden || entry < kHidden) sum += load(columns + index_of(entry) * width);
  }
  return sum;
}

// The same for the network's input, whose entries have values.
template <class Weight>
SPIKEPOD_INLINE Pair add_rows(const Weight* columns, unsigned width, const unsigned* list,
                              const float* values) {
  Pair sum = {0.0f, 0.0f};
  for (unsigned slot = 0; slot < list[kSpikes]; ++slot) {
    sum += load(columns + list[kFirstSlot + slot] * width) * values[slot];
  }
  return sum;
}

// Calls visit(Neuron{}) for the neuron at that place in for_each_tile_neuron.
template <class Visit>
SPIKEPOD_INLINE void with_neuron(unsigned kind, Visit&& visit) {
  unsigned place = 0;
  for_each_tile_neuron([&](auto neuron) {
    if (place++ == kind) visit(neuron);
  });
}

}  // namespace spikepod
