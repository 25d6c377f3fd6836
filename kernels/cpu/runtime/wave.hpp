// How a batch is cut up: into waves, which bound memory, and each wave into blocks, each small
// enough that one slab's gradients for it stay in the L2 cache.
#pragma once

#include <algorithm>
#include <vector>

#include "../settings.hpp"

namespace spikepod {

inline size_t ceil_div(size_t a, size_t b) { return (a + b - 1) / b; }

// Row `sample · steps + step` lists that step's active inputs.
struct Batch {
  int samples, steps;
  const int64_t* offsets;
  const int32_t* channels;
  const float* values;     // null when every value is 1
  const int32_t* lengths;  // null when every sample has all the steps

  int length(int sample) const { return lengths ? lengths[sample] : steps; }
};

// Some steps of some samples: all their steps in training, and a stretch at a time in evaluation.
//
// Dense tiles have a row of 64 floats for each step, and a row of zeros after each sample: a spike
// that arrives a step late then needs no test for the sample's end. Padding has no rows.
class Wave {
 public:
  Wave() = default;
  // As few blocks as fit the cache, in a multiple of `groups`.
  Wave(const Batch& batch, int first_sample, int samples, int first_step, int most_steps,
       const Tuning& tuning, int groups = 1)
      : first_sample(first_sample), samples(samples), first_step(first_step) {
    first_row_.reserve(samples + 1);
    for (int sample = 0; sample < samples; ++sample) {
      const int steps = std::clamp(batch.length(first_sample + sample) - first_step, 0, most_steps);
      first_row_.push_back(first_row_.back() + steps + 1);
      longest = std::max(longest, steps);
    }
    const size_t rounds = ceil_div(ceil_div(rows(), tuning.block_rows), groups);
    blocks = std::min<size_t>(samples, rounds * groups);
    first_of_block_ = even_cuts(blocks);
    for (int block = 0; block < blocks; ++block)
      largest_block = std::max(largest_block, rows(block));
  }

  // The first sample of each of a batch's waves, and then its end. Waves have about equal rows, and
  // a sample for every thread.
  static std::vector<int> cuts(const Batch& batch, int most_steps, const Tuning& tuning) {
    const Wave whole(batch, 0, batch.samples, 0, most_steps, tuning);
    const size_t fitting = tuning.wave_rows / ceil_div(whole.rows(), batch.samples);
    return whole.even_cuts(ceil_div(batch.samples, std::max<size_t>(tuning.threads, fitting)));
  }

  int first_sample = 0, samples = 0, first_step = 0, blocks = 0;
  int longest = 0;           // the most steps of a sample
  size_t largest_block = 0;  // in rows

  int steps(int sample) const { return first_row_[sample + 1] - first_row_[sample] - 1; }
  int begin(int block) const { return first_of_block_[block]; }
  int end(int block) const { return begin(block + 1); }
  int block_of(int sample) const {
    const auto first = first_of_block_.begin();
    return std::upper_bound(first, first_of_block_.end(), sample) - first - 1;
  }

  // A sample's first row, in the wave and in its block.
  size_t row(int sample) const { return first_row_[sample]; }
  size_t row(int block, int sample) const { return row(sample) - row(begin(block)); }
  size_t rows() const { return first_row_.back(); }
  size_t rows(int block) const { return row(block, end(block)); }

 private:
  // The bounds of `count` runs of samples, none empty.
  std::vector<int> even_cuts(int count) const {
    std::vector<int> bounds = {0};
    for (int i = 1; i <= count; ++i) {
      const auto after = std::upper_bound(first_row_.begin(), first_row_.end(), i * rows() / count);
      const int sample = after - first_row_.begin() - 1;
      bounds.push_back(std::clamp(sample, bounds.back() + 1, samples - (count - i)));
    }
    return bounds;
  }

  std::vector<size_t> first_row_ = {0};
  std::vector<int> first_of_block_;
};

}  // namespace spikepod
