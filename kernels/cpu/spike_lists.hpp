// What passes between layers: spike lists, by step for the forward pass and by sender for the
// backward pass.
#pragma once

#include <numeric>
#include <vector>

#include "../common/divider.hpp"
#include "runtime/packing.hpp"
#include "runtime/split.hpp"

namespace spikepod {

struct SpikeCounts {
  int64_t fired = 0, dropped = 0, listed = 0;
};

// One sample's lists: step t has the senders index[start[t]] … index[start[t + 1] − 1].
struct Rows {
  const int64_t* start;
  const int32_t* index;
  const float* value;  // null when every value is 1

  size_t entries(int steps) const { return start[steps] - start[0]; }
};

// What a layer that goes back by rows needs besides.
struct ListedRows {
  Rows near;
  float *dspikes, *dnear;  // ∂L/∂s of each entry
};

// The order of one sender's entries. Each product then reads one run of them.
enum Entry { kMaskedSpike, kSpike, kNear, kMaskedNear, kEntryKinds };  // masked by dropout

// One block's listed entries for up to 64 senders. Its rows are cut into bands that suit a cache,
// and list `band · 64 + sender` has that sender's entries in the band, by kind and row.
class Columns {
 public:
  // A `cell` is row · 64 + sender: an entry's place in a tile.
  const uint32_t* cells() const { return cells_.data(); }
  // Each entry's value, if the signal is `valued`.
  float* data() const { return data_.data(); }
  size_t size() const { return start_[keys()]; }
  int lists() const { return bands_ * kSlab; }
  size_t begin(int list, int kind) const { return start_[list * kEntryKinds + kind]; }

  // ∂L/∂s of each entry comes in several shares, from the next layer's tasks.
  float* dspike(int share) const { return dspike_.data() + share * padded_size(); }
  // Sums the shares into the first.
  float* total_dspike(int shares) const {
    float* const total = dspike(0);
    for (int share = 1; share < shares; ++share) {
      const float* other = dspike(share);
      for (size_t k = 0, end = size(); k < end; k += kLanes) {
        store(total + k, load(total + k) + load(other + k));
      }
    }
    return total;
  }
  size_t padded_size() const { return padded(size()); }

  void reserve(Memory& memory, size_t bands, size_t entries, int shares, bool valued) {
    memory.reserve(start_, bands * kSlab * kEntryKinds + 1);
    memory.reserve(cells_, entries);
    memory.reserve(data_, valued ? entries : 0);
    memory.reserve(dspike_, shares * padded(entries));
  }

  // To fill it: `clear`, count the entries, `allocate`, and place each by the rank that it got
  // among those of its list and kind. To count again while placing would make each wait for the
  // last.
  void clear(size_t rows, int band_rows) {
    band_of_ = Divider(band_rows);
    bands_ = band_of_(rows - 1) + 1;
    std::fill_n(start_.resize(keys() + 1), keys() + 1, 0);
  }
  void allocate(int shares, bool valued) {
    std::partial_sum(start_.data(), start_.data() + keys() + 1, start_.data());
    Memory memory(Memory::kAllocate);
    reserve(memory, bands_, size(), shares, valued);
  }

  // For a run of entries, each a cell · 4 + its kind, with their cells from `first` on. Placing
  // replaces each by its position.
  void count_all(const uint32_t* entries, size_t count, uint32_t first, uint32_t* ranks) {
    uint32_t* const start = start_.data() + 1;
    for_each_key(entries, count, first,
                 [=](size_t k, uint32_t, size_t key) { ranks[k] = start[key]++; });
  }
  void place_all(uint32_t* entries, size_t count, uint32_t first, const uint32_t* ranks) {
    uint32_t *const start = start_.data(), *const cells = cells_.data();
    for_each_key(entries, count, first, [=](size_t k, uint32_t cell, size_t key) {
      const uint32_t at = start[key] + ranks[k];
      cells[at] = cell;
      entries[k] = at;
    });
  }

 private:
  friend struct Signal;
  static constexpr uint32_t kKeys = kSlab * kEntryKinds;  // of a band

  template <class Visit>
  void for_each_key(const uint32_t* entries, size_t count, uint32_t first, Visit visit) const {
    const Divider band_of = band_of_;
    const bool banded = bands_ > 1;
    for (size_t k = 0; k < count; ++k) {
      const uint32_t entry = entries[k], cell = first + entry / kEntryKinds;
      visit(k, cell, (banded ? size_t(band_of(cell / kSlab)) * kKeys : 0) + entry % kKeys);
    }
  }

  // Whole cache lines, with room for a vector to run past the end.
  static size_t padded(size_t size) { return (size + 3 + 15) / 16 * 16; }

  size_t keys() const { return size_t(lists()) * kEntryKinds; }

  Divider band_of_{1};
  int bands_ = 0;
  Buffer<uint32_t> start_, cells_;
  Buffer<float> data_, dspike_;
};

// All that a layer, or the input, hands to the next layer in one wave.
struct Signal {
  int senders = 0;
  int lag = 0;                 // `rows` has it applied; `columns` has not
  int shares = 0;              // of ∂L/∂s; 0 if nothing wants it
  float scale = 1;             // of every spike, from dropout
  bool valued = false;         // the entries are inputs with values other than 1
  bool by_rows = false;        // see `Split`
  double expected_spikes = 0;  // as a share of the senders
  double expected_listed = 0;  // likewise, in the columns
  std::vector<Rows> rows;
  std::vector<Columns> columns;
  std::vector<ListedRows> listed_rows;  // in their place, if `by_rows`

  int slabs() const { return slabs_for(senders); }
  Columns& at(int block, int slab) { return columns[size_t(block) * slabs() + slab]; }

  // `listed` is the share of the senders that is expected in the columns, which its owner sorts
  // `by_slabs`, or else with `sort`.
  void reserve(Memory& memory, const Pass& pass, const Tuning& tuning, double listed,
               bool by_slabs = false) {
    const Wave& wave = pass.wave;
    expected_listed = listed;
    memory.reserve_each(rows, wave.samples, [](Rows&) {});
    if (!pass.training) return;
    if (by_rows) return memory.reserve_each(listed_rows, wave.samples, [](ListedRows&) {});
    const size_t block = wave.largest_block, entries = listed * block * senders / slabs();
    const size_t bands = ceil_div(block, tuning.rows_a_band(entries, block, width_of(senders, 0)));
    memory.reserve_each(columns, size_t(wave.blocks) * slabs(),
                        [&](Columns& one) { one.reserve(memory, bands, entries, shares, valued); });
    const size_t ranks = by_slabs ? entries : slabs() * (entries + bands * Columns::kKeys);
    memory.reserve_each(pass.scratch, tuning.threads,
                        [&](Scratch& scratch) { memory.reserve(scratch.ranks, ranks); });
  }

  // Fills a block's columns with at most that many `entries`. each(visit) calls visit(row, sender,
  // kind, datum) on them all, and is called twice. The second time, visit returns the entry's
  // position.
  template <class Each>
  void sort(const Wave& wave, int block, const Tuning& tuning, size_t entries, Scratch& scratch,
            Each each) {
    Columns* own = &at(block, 0);
    const size_t rows = wave.rows(block);
    const int band_rows = tuning.rows_a_band(entries, rows, senders);
    // One table has all the slabs' counts, and then their starts: [band][sender][kind].
    const Divider band_of(band_rows);
    const size_t bands = band_of(rows - 1) + 1, band_keys = size_t(slabs()) * Columns::kKeys;
    uint32_t *const table = scratch.ranks.resize(bands * band_keys + entries),
                    *rank = table + bands * band_keys;
    const auto key = [=](uint32_t row, size_t sender, Entry kind) {
      return band_of(row) * band_keys + sender * kEntryKinds + kind;
    };
    std::fill(table, rank, 0);
    each([=, &rank](uint32_t row, uint32_t sender, Entry kind, float) {
      return *rank++ = table[key(row, sender, kind)]++;
    });
    for (int slab = 0; slab < slabs(); ++slab) {
      own[slab].clear(rows, band_rows);
      uint32_t *const start = own[slab].start_.data(), *const part = table + slab * Columns::kKeys;
      for (size_t band = 0; band < bands; ++band) {
        std::copy_n(part + band * band_keys, Columns::kKeys, start + band * Columns::kKeys + 1);
      }
      own[slab].allocate(shares, valued);
      for (size_t band = 0; band < bands; ++band) {
        std::copy_n(start + band * Columns::kKeys, Columns::kKeys, part + band * band_keys);
      }
    }
    rank = table + bands * band_keys;
    each([=, &rank, valued = valued](uint32_t row, uint32_t sender, Entry kind, float datum) {
      const Columns& columns = own[sender / kSlab];
      const uint32_t at = table[key(row, sender, kind)] + *rank++;
      columns.cells_[at] = row * kSlab + sender % kSlab;
      if (valued) columns.data_[at] = datum;
      return at;
    });
  }
};

// In place of a burst: a vector of items at a time, which pays for busy words where one instruction
// packs a vector.
constexpr int kByVectors = 0;

// Appends base + i for each set bit i, and returns the new end. A test for each bit would
// mispredict on most words, so it writes `kBurst` items and then fours, and some of them past that
// end.
template <int kBurst = 2, class Index>
inline Index* append_bits(Bits bits, uint32_t base, Index* out) {
  if constexpr (kBurst == kByVectors) {
    uint32_t* list = reinterpret_cast<uint32_t*>(out);
    SPIKEPOD_UNROLL for (uint32_t lane = 0; lane < kSlab; lane += kLanes) {
      append_numbers(list, bits >> lane & kAllLanes, base + lane);
    }
    return reinterpret_cast<Index*>(list);
  }
  Index* const end = out + __builtin_popcountll(bits);
  const auto write = [&](int count) {
    SPIKEPOD_UNROLL for (int i = 0; i < count; ++i) {
      // Or GCC gathers them in a vector first, at twice the cost.
      *const_cast<volatile Index*>(out++) = base + lowest_bit(bits);
      bits &= bits - 1;
    }
  };
  for (write(kBurst); bits;) write(4);
  return end;
}

constexpr int kLongestBurst = 9;

// Calls use(burst), with a constant that few of these words have more bits than, or `kByVectors`.
template <class Use>
inline auto with_burst(size_t bits, size_t words, Use&& use) {
  if (4 * bits < words) return use(std::integral_constant<int, 1>{});
  if (4 * bits < 5 * words) return use(std::integral_constant<int, 3>{});
  if (2 * bits < 7 * words) return use(std::integral_constant<int, 6>{});
  return use(std::integral_constant<int, kMaskRegisters ? kByVectors : kLongestBurst>{});
}

}  // namespace spikepod
