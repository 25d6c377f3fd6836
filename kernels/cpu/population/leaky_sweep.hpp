// The forward sweep of `lif` neurons, with the product inside it. Their input adds straight to the
// potential, so the currents need no tile, and the neurons step while the rows are on their way.
#pragma once

#include "../connections/connection.hpp"
#include "../connections/products.hpp"
#include "neuron_choice.hpp"

namespace spikepod {

class LeakySweep {
 public:
  // With four lanes, a slab's potentials do not fit the registers.
  static bool suits(const PopulationSettings& population) {
    return kLanes > 4 && is_lif(population);
  }

  explicit LeakySweep(const PopulationSettings& population)
      : resets_to_zero_(population.neuron == Lif::name()) {}

  // Like `sweep_forward` with no history and no `self`, but it only writes the tile.
  void operator()(const SlabOfNeurons& neurons, const ForwardSweep& s, const float* bias,
                  const Arriving& x) const {
    keeping_words(neurons, s, [&] {
      resets_to_zero_ ? choose<Lif>(neurons, s, bias, x) : choose<LifSubtract>(neurons, s, bias, x);
    });
  }

 private:
  template <class Neuron>
  static void choose(const SlabOfNeurons& neurons, const ForwardSweep& s, const float* bias,
                     const Arriving& x) {
    if (x.fixed.first) return sweep<Neuron, false>(neurons, s, bias, x.fixed, x.rows, x.scale);
    x.rows.value ? sweep<Neuron, true>(neurons, s, bias, x.floats, x.rows, x.scale)
                 : sweep<Neuron, false>(neurons, s, bias, x.floats, x.rows, x.scale);
  }

  template <class Neuron, bool kValued, class Weight>
  __attribute__((noinline)) static void sweep(const SlabOfNeurons neurons, const ForwardSweep s,
                                              const float* bias, const SlabRows<Weight> weights,
                                              const Rows x, const float scale) {
    constexpr int kStrands = kSlab / kStrand;
    const Vec threshold = splat(neurons.threshold), floor = splat(s.floor);
    const auto row_of = [&](size_t k) { return weights[x.index[k]]; };
    const size_t fetched = x.start[s.steps];
    Vec v[kVectors][1];
    SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) v[q][0] = part(s.state, q);
    Mask firing[4];
    float* row = s.tile;
    for (size_t t = 0; t < size_t(s.steps); ++t, row += kSlab) {
      SPIKEPOD_UNROLL for (int strand = 0; strand < kStrands; ++strand) {
        flag_strand(s, t - 1, strand * kStrand, v + 4 * strand, threshold, floor, firing);
        SPIKEPOD_UNROLL for (int q = 4 * strand; q < 4 * strand + 4; ++q) {
          const Values<Neuron> own(neurons.values + q * kLanes, kSlab);
          Neuron::forward(v[q], own.p, threshold, firing[q % 4], part(bias, q));
        }
      }
      const size_t begin = x.start[t], end = x.start[t + 1];
      if constexpr (std::is_same_v<Weight, Fixed>) {
        sum_fixed_rows<kVectors>(row_of, begin, end, fetched,
                                 [&](int q, Vec sum) __attribute__((always_inline)) {
                                   v[q][0] += scale * weights.value_of(sum, q);
                                 });
      } else if constexpr (kMaskRegisters) {
        // There are registers for sums that do not wait for the last step's.
        Vec total[kVectors] = {};
        add_rows<kVectors>(total, row_of, kValued ? x.value : nullptr, begin, end, fetched);
        SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) v[q][0] += scale * total[q];
      } else {
        for_each_row<kVectors>(row_of, begin, end, fetched,
                               [&](size_t k, const float* own) __attribute__((always_inline)) {
                                 const float factor = kValued ? scale * x.value[k] : scale;
                                 SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) v[q][0] +=
                                     factor * part(own, q);
                               });
      }
      SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) store(row + q * kLanes, v[q][0]);
    }
    SPIKEPOD_UNROLL for (int strand = 0; strand < kStrands; ++strand) {
      flag_strand(s, s.steps - 1, strand * kStrand, v + 4 * strand, threshold, floor, firing);
    }
    SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) store(s.state + q * kLanes, v[q][0]);
  }

  const bool resets_to_zero_;
};

}  // namespace spikepod
