// Lists a convolution's neurons, pools their spikes into what the next layer hears, and hands that
// layer's gradient back to them. It works on whole windows, so that no step depends on one neuron.
#pragma once

#include <cmath>

#include "window_search.hpp"

namespace spikepod {

// Two sets of lanes, of which the second fired.
struct LanePair {
  uint16_t listed, fired;
};

// One sample's listed neurons. Each window that has any gets a record: its number in the strip, a
// pair of lanes for its entries in the signal, and then a pair for each member.
struct alignas(64) ListedNeurons {
  union Word {
    uint32_t window;
    LanePair lanes;
  };
  static constexpr int kHead = 2;
  // Of one strip at one step.
  struct Extent {
    uint32_t begin, end, first_slope;
  };

  ByStep<Extent> extents;
  Buffer<Word> records;
  Buffer<float> slopes;  // the membranes until the sample ends, and then ∂s/∂v
  uint32_t words = 0, size = 0;
  SpikeCounts counts;
};

// What a member gets from the layer above at one step.
struct MemberGradient : Member {
  const Window& window;
  Flags listed, fired;
  Vec slope;   // 0 where no neuron is listed
  Vec dspike;  // from the next layer
};

class MapEmitter {
 public:
  MapEmitter(const Settings& settings, int index, const Strips& strips)
      : signal(settings.layers[index].conv->channels, settings.layers[index].conv->y.pooled(),
               settings.layers[index].conv->x.pooled(),
               strips.rows / settings.layers[index].conv->y.pool),
        windows(*settings.layers[index].conv, strips),
        settings_(settings),
        population_(settings.layers[index].population),
        conv_(*settings.layers[index].conv),
        strips_(strips),
        index_(index),
        cutoff_(population_.dropout * 0x1p32) {
    signal.expected = std::min(1.0, settings.expected.listed * windows.members());
  }

  MapSignal signal;
  Windows windows;
  std::vector<ListedNeurons> listed;

  void reserve(Memory& memory, const Pass& pass) {
    const Wave& wave = pass.wave;
    const double share = settings_.expected.listed;
    const double records = (1 - std::pow(1 - share, windows.members() * kLanes)) *
                           windows.a_strip() * strips_.count() * wave.longest;
    signal.reserve(memory, pass);
    windows.reserve(memory);
    memory.reserve_each(listed, wave.samples, [&](ListedNeurons& own) {
      own.extents.reserve(memory, strips_.count(), wave.longest);
      memory.reserve(own.records, records * record_size());
      memory.reserve(own.slopes, share * population_.size * wave.longest + kLanes);
    });
  }
  void reserve(Memory& memory, StripScratch& scratch) const {
    memory.reserve(scratch.marks, windows.a_strip() + kLanes);
    memory.reserve(scratch.windows, windows.a_strip() + kLanes);
    memory.reserve(scratch.found_by, windows.shelves());
    memory.reserve(scratch.entries_before, windows.a_strip() + 1);
    memory.reserve(scratch.places, (windows.a_strip() + 1) * kLanes);
  }

  void begin_sample(int sample) {
    listed[sample].words = listed[sample].size = signal.samples[sample].size = 0;
    listed[sample].counts = {};
    listed[sample].extents.clear(-1);
    signal.samples[sample].runs.clear(-1);
  }

  // Lists a strip's neurons that are above their floor. For `prepare`, see `find_windows`.
  template <class Prepare>
  void emit(const Pass& pass, Strip strip, int t, const Levels& levels, float* floats,
            StripScratch& scratch, Prepare prepare) {
    windows.with_members([&](auto members) {
      const uint32_t count =
          find_windows(windows, members, strip, levels, floats, scratch, prepare);
      with_routing(pass, strip, t, [&](auto routing) {
        list(members, routing, pass, strip, t, levels, floats, count, scratch);
      });
    });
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

  // Calls visit(MemberGradient) on the members of each window that a strip listed at step t, and
  // then done(window, the sum of what that returned). The gradients are multiplied by `factor`.
  template <class Visit, class Done>
  __attribute__((noinline)) void hand_back(const Pass& pass, Strip strip, int t, float factor,
                                           Visit visit, Done done) const {
    const ListedNeurons& own = listed[strip.sample];
    const auto extent = own.extents[t][strip.index];
    const MapLists& out = signal.samples[strip.sample];
    const Run run = first_row(strip) < signal.height ? out.runs[t][first_row(strip)] : Run{};
    factor *= scale(pass);
    windows.with_members([&](auto members) {
      with_routing(pass, strip, t, [&](auto routing) {
        const Window* table = windows.data();
        const float* slopes = &own.slopes[extent.first_slope];
        const float *spikes = &out.gradients[run.spikes.begin],
                    *near = &out.gradients[run.near.begin];
        const Word* const end = &own.records[extent.end];
        for (const Word* record = &own.records[extent.begin]; record < end;
             record += kHead + members.count()) {
          const Window window = table[record[0].window];
          const LanePair entries = record[1].lanes;
          const Flags quiet = entries.listed & ~entries.fired;
          const Vec dspike = factor * (take(spikes, entries.fired) + take(near, quiet));
          Flags unclaimed = entries.fired;
          Vec total = {};
          prefetch_earlier(record), prefetch_earlier(slopes), prefetch_earlier(spikes);
          members.for_each(window, [&](Member member) {
            const LanePair lanes = record[kHead + member.number].lanes;
            Flags takes = routing.kept(window, member);
            if (routing.max()) {
              takes &= (lanes.fired & unclaimed) | (member.number ? 0 : quiet);
              unclaimed &= ~takes;
            }
            total += visit(MemberGradient{member, window, lanes.listed, lanes.fired,
                                          take(slopes, lanes.listed),
                                          routing.plain ? dspike : when(mask_of(takes), dspike)});
          });
          done(window, total);
        }
      });
    });
  }

  // Calls visit(window, member, the lanes that fired) on each member that a strip listed at step t.
  template <class Visit>
  void for_each_listed(Strip strip, int t, Visit visit) const {
    const ListedNeurons& own = listed[strip.sample];
    const auto extent = own.extents[t][strip.index];
    windows.with_members([&](auto members) {
      for (size_t at = extent.begin; at < extent.end; at += kHead + members.count()) {
        const Word* record = &own.records[at];
        const Window window = windows.data()[record[0].window];
        members.for_each(window, [&](Member member) {
          visit(window, member, Flags(record[kHead + member.number].lanes.fired));
        });
      }
    });
  }

  // Marks the wave's spikes in an array of the shape (samples, steps, size).
  void draw(const Pass& pass, bool* raster) const {
    const Wave& wave = pass.wave;
    for (int sample = 0; sample < wave.samples; ++sample) {
      size_t row = size_t(wave.first_sample + sample) * pass.batch.steps + wave.first_step;
      for (int t = 0; t < wave.steps(sample); ++t, ++row) {
        strips_.for_each(sample, [&](Strip strip) {
          for_each_listed(strip, t, [&](const Window& window, Member member, Flags fired) {
            const IndexVec neurons = windows.neurons(strip, window, member);
            for (; fired; fired &= fired - 1) {
              raster[row * population_.size + neurons[__builtin_ctz(fired)]] = true;
            }
          });
        });
      }
    }
  }

 private:
  using Word = ListedNeurons::Word;
  static constexpr int kHead = ListedNeurons::kHead;

  // Which spikes reach a window's entry. Plain routing is a sum with no dropout.
  template <bool kPlain>
  struct Routing {
    static constexpr bool plain = kPlain;
    const Windows& windows;
    Strip strip;
    bool takes_max;
    unsigned key, cutoff, first_draw;

    bool max() const { return !kPlain && takes_max; }
    // The lanes that dropout leaves: `dropped_out`, for a vector.
    Flags kept(const Window& window, Member member) const {
      if (kPlain || !cutoff) return kAllLanes;
      const IndexVec draws = draw_each(key, first_draw + windows.neurons(strip, window, member));
      return bits_of(above((Vec)((draws >= cutoff) & (IntVec)splat(1)), Vec{}));
    }
  };

  template <class Use>
  void with_routing(const Pass& pass, Strip strip, int t, Use use) const {
    const unsigned cutoff = pass.training ? cutoff_ : 0;
    if (!cutoff && !conv_.max_pool) return use(Routing<true>{windows, strip});
    const unsigned key =
        dropout_key(pass.seed, index_, pass.share.first + pass.wave.first_sample + strip.sample);
    use(Routing<false>{windows, strip, conv_.max_pool, key, cutoff,
                       unsigned(t) * population_.size});
  }

  int first_row(Strip strip) const { return strip.index * signal.band; }  // of the signal
  size_t record_size() const { return kHead + windows.members(); }
  // Of every spike, from dropout.
  float scale(const Pass& pass) const { return pass.training ? training_scale_ : 1; }

  // Gives each window of a channel one entry. Under max pooling its gradient goes to the window's
  // first spike, or with no spike to its first neuron.
  template <class Members, class Routing>
  __attribute__((noinline)) void list(Members members, Routing routing, const Pass& pass,
                                      Strip strip, int t, const Levels& levels, float* floats,
                                      uint32_t count, StripScratch& scratch) {
    ListedNeurons& own = listed[strip.sample];
    MapLists& out = signal.samples[strip.sample];
    const uint32_t words = checked_entries(own.words + count * record_size());
    const size_t most = own.size + (size_t(count) * members.count() + 1) * kLanes;
    Word* record = own.records.grow(words, own.words) + own.words;
    float* kept = own.slopes.grow(checked_entries(most), own.size) + own.size;
    out.make_room(size_t(count) * kLanes);
    uint32_t *const places = &out.places[out.size], *const near = scratch.places.data();
    float* const values = &out.values[out.size];
    const Window* table = windows.data();
    const Vec factor = splat(levels.factor()), keeps = splat(levels.keeps()),
              spike = splat(scale(pass));
    const uint32_t top = signal.place(first_row(strip), 0, 0);
    const uint32_t end_heard = signal.place(signal.height - first_row(strip), 0, 0);
    EntryCounts made = {}, *before = scratch.entries_before.data();
    Vec spikes = {};  // exact, as a layer has under 2²⁴ neurons
    const uint16_t* marks = scratch.marks.data();
    for (const uint32_t *found = scratch.windows.data(), *end = found + count; found < end;
         ++found) {
      const Window window = table[*found];
      const Levels::Lanes& lanes = levels.of(window.channel);
      const Vec floor = lanes.floor, threshold = lanes.threshold, rest = lanes.rest,
                reset = lanes.reset;
      Flags any_listed = routing.plain ? marks[*found] : 0;
      Vec total = {};
      prefetch_later(kept), prefetch_later(record), prefetch_later(values + made.spikes),
          prefetch_later(places + made.spikes);
      members.for_each(window, [&](Member member) {
        const Vec u = load(floats + member.cell);
        const Mask over = above(u, threshold);
        const Mask near_enough = above(u, floor);
        store_where(over, floats + member.cell, keeps * u + reset, u);
        append_where(kept, near_enough, factor * u + rest);
        const Flags listed = bits_of(near_enough), fired = bits_of(over);
        record[kHead + member.number].lanes = {uint16_t(listed), uint16_t(fired)};
        if (routing.plain) return void(total = select(over, total + 1, total));
        const Flags sent = routing.kept(window, member);
        spikes = select(over, spikes + 1, spikes);
        total = select(mask_of(fired & sent), total + spike, total);
        any_listed |= (routing.max() && member.number ? fired : listed) & sent;
      });
      if (routing.plain) spikes += total;
      const Flags heard = -Flags(window.place < end_heard);
      const Flags any_fired = bits_of(above(total, Vec{})) & heard;
      any_listed &= heard;
      record[0].window = *found;
      record[1].lanes = {uint16_t(any_listed), uint16_t(any_fired)};
      record += kHead + members.count();
      const Flags quiet = any_listed & ~any_fired;
      const IndexVec first_place = top + window.place + IndexVec{};
      store(values + made.spikes, packed(any_fired, routing.max() ? spike : total));
      store(places + made.spikes, packed_numbers(any_fired, first_place));
      store(near + made.near, packed_numbers(quiet, first_place));
      *before++ = made;
      made.spikes += count_of(any_fired), made.near += count_of(quiet);
    }
    *before = made;

    const uint32_t size = kept - own.slopes.data();
    own.extents[t][strip.index] = {own.words, words, own.size};
    if (t >= 0) own.counts.fired += int64_t(sum(spikes));
    if (t >= 0 && pass.training) own.counts.listed += size - own.size;
    own.words = words, own.size = size;
    end_band(out, strip, t, made, scratch);
  }

  // Puts the entries that have no spike behind those that have, and notes where each row's lie.
  void end_band(MapLists& out, Strip strip, int t, EntryCounts made,
                const StripScratch& scratch) const {
    const uint32_t spikes = out.size, near = spikes + made.spikes;
    for (uint32_t k = 0; k < made.near; k += kLanes)
      store(&out.places[near + k], load(&scratch.places[k]));
    out.size = near + made.near;
    Run* runs = out.runs[t] + first_row(strip);
    EntryCounts from = {};
    for (int y = 0, rows = std::min(signal.band, signal.height - first_row(strip)); y < rows; ++y) {
      const EntryCounts to = scratch.entries_before[scratch.found_by[y]];
      runs[y] = {{spikes + from.spikes, spikes + to.spikes}, {near + from.near, near + to.near}};
      from = to;
    }
  }

  const Settings& settings_;
  const PopulationSettings& population_;
  const ConvSettings& conv_;
  const Strips& strips_;
  const int index_;
  const unsigned cutoff_;
  const float training_scale_ = 1 / (1 - population_.dropout);
};

}  // namespace spikepod
