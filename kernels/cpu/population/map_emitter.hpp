// Lists a convolution's neurons, and pools their spikes into what the next layer hears. It takes a
// shelf at a time: the rows of one row of pooling windows.
#pragma once

#include "../map_lists.hpp"
#include "../runtime/strips.hpp"

namespace spikepod {

// One sample's listed neurons, with a run for each shelf and step.
struct alignas(64) ListedNeurons {
  Runs runs;
  Buffer<uint32_t> cells;    // in the shelf
  Buffer<float> slopes;      // the membranes until the sample ends, and then ∂s/∂v
  Buffer<uint32_t> entries;  // of the signal, whose gradient each gets
  uint32_t size = 0;
  SpikeCounts counts;
};

class MapEmitter {
 public:
  MapEmitter(const Settings& settings, int index, const Strips& strips)
      : signal(settings.layers[index].conv->channels, settings.layers[index].conv->y.pooled(),
               settings.layers[index].conv->x.pooled()),
        settings_(settings),
        population_(settings.layers[index].population),
        conv_(*settings.layers[index].conv),
        strips_(strips),
        index_(index),
        cutoff_(population_.dropout * 0x1p32) {
    signal.expected = std::min(1.0, settings.expected.listed * conv_.y.pool * conv_.x.pool);
  }

  MapSignal signal;
  std::vector<ListedNeurons> listed;

  size_t shelf_size() const { return conv_.y.pool * strips_.pitch; }
  // For each word of a strip, its lanes that hold neurons.
  const Bits* present() const { return present_.data(); }
  // Of every spike, from dropout.
  float scale(const Pass& pass) const { return pass.training ? 1 / (1 - population_.dropout) : 1; }

  // Calls visit(shelf, where it begins in the strip, its size).
  template <class Visit>
  void for_each_shelf(Strip strip, Visit visit) const {
    const int rows = conv_.y.pool;
    for (int y = strip.first, shelf = y / rows; y < strip.end; y += rows, ++shelf) {
      visit(shelf, (y - strip.first) * strips_.pitch,
            std::min(rows, strip.end - y) * strips_.pitch);
    }
  }

  // In the order (channel, y, x).
  uint32_t neuron(int shelf, uint32_t cell) const {
    return vectors_[cell / kLanes].neuron +
           (cell % kLanes * conv_.y.outputs + shelf * conv_.y.pool) * conv_.x.outputs;
  }

  void reserve(Memory& memory, const Pass& pass) {
    const Wave& wave = pass.wave;
    const size_t neurons = settings_.expected.listed * population_.size * wave.longest + kLanes;
    signal.reserve(memory, pass);
    memory.reserve(vectors_, shelf_size() / kLanes);
    memory.reserve(present_, strips_.size() / kSlab);
    memory.reserve_each(listed, wave.samples, [&](ListedNeurons& own) {
      own.runs.reserve(memory, shelves(), wave.longest);
      memory.reserve(own.cells, neurons);
      memory.reserve(own.slopes, neurons);
      memory.reserve(own.entries, neurons);
    });
  }
  void reserve(Memory& memory, StripScratch& scratch) const {
    memory.reserve(scratch.words, shelf_size() / kSlab + 1);
    memory.reserve(scratch.cells, shelf_size() + 3);
    memory.reserve(scratch.latest, signal.place(signal.width, 0));
  }

  void lay_out() {
    const ConvAxis& axis = conv_.x;
    present_.clear(strips_.size() / kSlab);
    for (size_t cell = 0; cell < strips_.size(); cell += kLanes) {
      const int y = cell / strips_.pitch, x = cell % strips_.pitch / strips_.lanes;
      const int channel = cell % strips_.pitch % strips_.lanes;
      if (x >= axis.outputs) continue;
      const int lanes = std::min(kLanes, conv_.channels - channel);
      present_[cell / kSlab] |= ((Bits{1} << lanes) - 1) << cell % kSlab;
      if (cell >= shelf_size()) continue;
      vectors_[cell / kLanes] = {uint32_t((channel * conv_.y.outputs + y) * axis.outputs + x),
                                 signal.place(x / axis.pool, channel),
                                 x / axis.pool >= signal.width, y == 0 && x % axis.pool == 0};
    }
  }

  void begin_sample(int sample, StripScratch& scratch) {
    listed[sample].size = 0;
    listed[sample].counts = {};
    listed[sample].runs.clear(-1);
    signal.samples[sample].size = 1;
    signal.samples[sample].runs.clear(-1);
    scratch.latest.clear(signal.place(signal.width, 0));
  }

  // Lists the neurons that `scratch.bits` marks in a shelf of that `size`.
  void emit(const Pass& pass, int sample, int t, int shelf, const float* membranes, size_t size,
            StripScratch& scratch) {
    ListedNeurons& own = listed[sample];
    const Run run = own.runs[t][shelf] = list(own, membranes, find_cells(size, scratch), scratch);
    if (t >= 0) own.counts.fired += run.spikes_end - run.begin;
    if (t >= 0 && pass.training) own.counts.listed += run.end - run.begin;
    if (shelf == signal.height) {
      std::fill(&own.entries[run.begin], &own.entries[run.end], 0);
    } else if (pass.training && cutoff_) {
      const unsigned key = dropout_key(pass.seed, index_, pass.wave.first_sample + sample);
      signal.samples[sample].runs[t][shelf] =
          pool(sample, run, scale(pass), scratch, [&](uint32_t cell) {
            return dropped_out(key, cutoff_, t, population_.size, neuron(shelf, cell));
          });
    } else {
      signal.samples[sample].runs[t][shelf] =
          pool(sample, run, 1, scratch, [](uint32_t) { return false; });
    }
  }

  void end_sample(const Pass& pass, int sample) {
    if (!pass.training) return;
    signal.samples[sample].clear_gradients();
    const ListedNeurons& own = listed[sample];
    const ReadoutUnits shared = settings_.readout;
    const float threshold = population_.threshold;
    store(&own.slopes[own.size], Vec{});
    for (float *v = own.slopes.data(), *end = v + own.size; v < end; v += kLanes) {
      store(v, surrogate(shared.surrogate, shared.slope, load(v) - threshold));
    }
  }

  // Marks the wave's spikes in an array of the shape (samples, steps, size).
  void draw(const Pass& pass, bool* raster) const {
    const Wave& wave = pass.wave;
    for (int sample = 0; sample < wave.samples; ++sample) {
      size_t row = size_t(wave.first_sample + sample) * pass.batch.steps + wave.first_step;
      for (int t = 0; t < wave.steps(sample); ++t, ++row) {
        for (int shelf = 0; shelf < shelves(); ++shelf) {
          const Run run = listed[sample].runs[t][shelf];
          for (uint32_t k = run.begin; k < run.spikes_end; ++k) {
            raster[row * population_.size + neuron(shelf, listed[sample].cells[k])] = true;
          }
        }
      }
    }
  }

 private:
  // What holds for the first lane of one vector of a shelf.
  struct Vector {
    uint32_t neuron;
    uint32_t place : 30;   // of its window, in the signal's row
    uint32_t cut_off : 1;  // it lies in no window
    uint32_t leads : 1;    // it is its window's first
  };

  int shelves() const { return ceil_div(conv_.y.outputs, conv_.y.pool); }

  // Finds the words that have a bit first: a test of each word would be a coin toss.
  uint32_t find_cells(size_t size, StripScratch& scratch) const {
    const Bits *bits = scratch.bits.data(), *present = present_.data();
    uint32_t *words = scratch.words.data(), *cells = scratch.cells.data(), count = 0;
    for (uint32_t word = 0; word < size / kSlab; ++word) {
      words[count] = word;
      count += (bits[word] & present[word]) != 0;
    }
    for (uint32_t k = 0; k < count; ++k) {
      cells = append_bits(bits[words[k]] & present[words[k]], words[k] * kSlab, cells);
    }
    return cells - scratch.cells.data();
  }

  // Spikes fill the run from its start, in order, and near neurons from its end.
  Run list(ListedNeurons& own, const float* membranes, uint32_t count,
           StripScratch& scratch) const {
    const uint32_t begin = own.size, end = checked_entries(size_t(begin) + count);
    const uint32_t* found = scratch.cells.data();
    uint32_t* cells = own.cells.grow(end, begin);
    float* kept = own.slopes.grow(size_t(end) + kLanes, begin);
    own.entries.grow(end, begin);
    const float threshold = population_.threshold;
    uint32_t spikes = begin, near = end - 1;
    for (uint32_t k = 0; k < count; ++k) {
      const uint32_t cell = found[k];
      const float v = membranes[cell];
      const uint32_t fired = v > threshold, at = near ^ ((near ^ spikes) & -fired);
      cells[at] = cell;
      kept[at] = v;
      spikes += fired;
      near += fired - 1;
    }
    own.size = end;
    return {begin, spikes, end};
  }

  // Gives each window of a channel one entry. Under max pooling its gradient goes to the window's
  // first spike, or with no spike to its first neuron. Entries are numbered upwards through the
  // sample, so `latest` needs no clearing between runs.
  template <class Hidden>
  Run pool(int sample, Run run, float scale, StripScratch& scratch, Hidden hidden) {
    MapLists& out = signal.samples[sample];
    out.make_room(run.end - run.begin);
    const Vector* vectors = vectors_.data();
    const uint32_t *cells = listed[sample].cells.data(), begin = out.size;
    uint32_t *entries = listed[sample].entries.data(), *latest = scratch.latest.data();
    uint32_t *places = out.places.data(), end = begin;
    float* values = out.values.data();
    const bool max = conv_.max_pool;
    // The window's entry, or 0 if another neuron has taken its gradient.
    const auto enter = [&](uint32_t place) {
      const uint32_t fresh = latest[place] < begin;
      const uint32_t entry = latest[place] = std::max(latest[place], end & -fresh);
      places[end] = place;
      values[end] = 0;
      end += fresh;
      return entry & -(fresh | !max);
    };
    values[0] = 0;
    for (uint32_t k = run.begin; k < run.spikes_end; ++k) {
      const Vector vector = vectors[cells[k] / kLanes];
      const bool unheard = vector.cut_off || hidden(cells[k]);
      values[entries[k] = unheard ? 0 : enter(vector.place + cells[k] % kLanes)] += scale;
    }
    const uint32_t spikes_end = end;
    for (uint32_t k = run.spikes_end; k < run.end; ++k) {
      const Vector vector = vectors[cells[k] / kLanes];
      const bool unheard = vector.cut_off || (max && !vector.leads) || hidden(cells[k]);
      entries[k] = unheard ? 0 : enter(vector.place + cells[k] % kLanes);
    }
    out.size = end;
    return {begin, spikes_end, end};
  }

  const Settings& settings_;
  const PopulationSettings& population_;
  const ConvSettings& conv_;
  const Strips& strips_;
  const int index_;
  const unsigned cutoff_;
  Buffer<Vector> vectors_;
  Buffer<Bits> present_;
};

}  // namespace spikepod
