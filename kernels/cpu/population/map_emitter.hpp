// Lists a convolution's neurons, pools their spikes into what the next layer hears, and hands that
// layer's gradient back to them. It works on whole windows, so that no step depends on one neuron.
#pragma once

#include <cmath>

#include "leaky_maps.hpp"
#include "windows.hpp"

namespace spikepod {

// Two sets of lanes, of which the second fired.
struct LanePair {
  uint16_t listed, fired;
};

// One sample's listed neurons. Each window that has any gets a record: its number in the shelf, a
// pair of lanes for its entries in the signal, and then a pair for each member.
struct alignas(64) ListedNeurons {
  union Word {
    uint32_t window;
    LanePair lanes;
  };
  static constexpr int kHead = 2;
  // Of one shelf at one step.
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
struct MemberGradient {
  size_t cell;  // in the shelf
  Flags fired;
  Vec slope;   // 0 where no neuron is listed
  Vec dspike;  // from the next layer
};

class MapEmitter {
 public:
  MapEmitter(const Settings& settings, int index, const Strips& strips)
      : signal(settings.layers[index].conv->channels, settings.layers[index].conv->y.pooled(),
               settings.layers[index].conv->x.pooled()),
        windows(*settings.layers[index].conv, strips),
        settings_(settings),
        population_(settings.layers[index].population),
        conv_(*settings.layers[index].conv),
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
                           windows.a_shelf() * windows.shelves() * wave.longest;
    signal.reserve(memory, pass);
    windows.reserve(memory);
    memory.reserve_each(listed, wave.samples, [&](ListedNeurons& own) {
      own.extents.reserve(memory, windows.shelves(), wave.longest);
      memory.reserve(own.records, records * record_size());
      memory.reserve(own.slopes, share * population_.size * wave.longest + kLanes);
    });
  }
  void reserve(Memory& memory, StripScratch& scratch) const {
    memory.reserve(scratch.windows, windows.a_shelf() + 1);
    memory.reserve(scratch.places, (windows.a_shelf() + 1) * kLanes);
  }

  void begin_sample(int sample) {
    listed[sample].words = listed[sample].size = signal.samples[sample].size = 0;
    listed[sample].counts = {};
    listed[sample].extents.clear(-1);
    signal.samples[sample].runs.clear(-1);
  }

  // Lists a shelf's neurons whose membranes are above `floor`, and takes all through their `Leak`.
  template <class Leak>
  void emit(const Pass& pass, int sample, int t, Shelf shelf, const MapNeurons& neurons,
            float* membranes, float floor, StripScratch& scratch) {
    windows.blank_overhang(shelf, membranes);
    windows.with_members([&](auto members) {
      const uint32_t count = find<Leak>(members, neurons, membranes, floor, scratch.windows.data());
      with_routing(pass, sample, t, shelf, [&](auto routing) {
        list<Leak>(members, routing, pass, sample, t, shelf, neurons, membranes, floor, count,
                   scratch);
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

  // Calls visit(MemberGradient) on the members of each window that a shelf listed at step t, and
  // then done(window, the sum of what that returned). The gradients are multiplied by `factor`.
  template <class Visit, class Done>
  __attribute__((noinline)) void hand_back(const Pass& pass, int sample, int t, Shelf shelf,
                                           float factor, Visit visit, Done done) const {
    const ListedNeurons& own = listed[sample];
    const auto extent = own.extents[t][shelf.index];
    const MapLists& out = signal.samples[sample];
    const Run run = shelf.index < signal.height ? out.runs[t][shelf.index] : Run{};
    factor *= scale(pass);
    windows.with_members([&](auto members) {
      with_routing(pass, sample, t, shelf, [&](auto routing) {
        const Window* table = windows.data();
        const float* slopes = &own.slopes[extent.first_slope];
        const float *spikes = &out.gradients[run.begin], *near = &out.gradients[run.spikes_end];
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
            total += visit(MemberGradient{member.cell, lanes.fired, take(slopes, lanes.listed),
                                          routing.plain ? dspike : when(mask_of(takes), dspike)});
          });
          done(window, total);
        }
      });
    });
  }

  // Calls visit(window, member, the lanes that fired) on each member that a shelf listed at step t.
  template <class Visit>
  void for_each_listed(int sample, int t, Shelf shelf, Visit visit) const {
    const ListedNeurons& own = listed[sample];
    const auto extent = own.extents[t][shelf.index];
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
        windows.for_each_shelf({sample, 0, conv_.y.outputs}, [&](Shelf shelf) {
          for_each_listed(sample, t, shelf, [&](const Window& window, Member member, Flags fired) {
            const IndexVec neurons = windows.neurons(shelf, window, member);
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
    Shelf shelf;
    bool takes_max;
    unsigned key, cutoff, first_draw;

    bool max() const { return !kPlain && takes_max; }
    // The lanes that dropout leaves: `dropped_out`, for a vector.
    Flags kept(const Window& window, Member member) const {
      if (kPlain || !cutoff) return kAllLanes;
      const IndexVec draws = draw_each(key, first_draw + windows.neurons(shelf, window, member));
      return bits_of(above((Vec)((draws >= cutoff) & (IntVec)splat(1)), Vec{}));
    }
  };

  template <class Use>
  void with_routing(const Pass& pass, int sample, int t, Shelf shelf, Use use) const {
    const unsigned cutoff = pass.training ? cutoff_ : 0;
    if (!cutoff && !conv_.max_pool) return use(Routing<true>{windows, shelf});
    const unsigned key =
        dropout_key(pass.seed, index_, pass.share.first + pass.wave.first_sample + sample);
    use(Routing<false>{windows, shelf, conv_.max_pool, key, cutoff,
                       unsigned(t) * population_.size});
  }

  size_t record_size() const { return kHead + windows.members(); }
  // Of every spike, from dropout.
  float scale(const Pass& pass) const { return pass.training ? training_scale_ : 1; }

  // Finds the windows that have a neuron to list first: a test of each would be a coin toss. Lanes
  // with none leak here, and the others when they are listed.
  template <class Leak, class Members>
  uint32_t find(Members members, const MapNeurons neurons, float* membranes, float floor,
                FoundWindow* found) const {
    const Window* table = windows.data();
    uint32_t count = 0;
    for (uint32_t k = 0, end = windows.a_shelf(); k < end; ++k) {
      const Window window = table[k];
      const Leak leak(neurons, window.channel);
      Vec highest = splat(floor);
      members.for_each(
          window, [&](Member member) { highest = larger(load(membranes + member.cell), highest); });
      const Mask near = above(highest, splat(floor));
      members.for_each(window, [&](Member member) {
        const Vec v = load(membranes + member.cell);
        if (Leak::kLeaks) store(membranes + member.cell, select(near, v, leak(v, Mask{})));
      });
      const Flags lanes = bits_of(near) & window.present;
      found[count] = {k, lanes};
      count += lanes != 0;
    }
    return count;
  }

  // Gives each window of a channel one entry. Under max pooling its gradient goes to the window's
  // first spike, or with no spike to its first neuron.
  template <class Leak, class Members, class Routing>
  void list(Members members, Routing routing, const Pass& pass, int sample, int t, Shelf shelf,
            const MapNeurons neurons, float* membranes, float floor, uint32_t count,
            StripScratch& scratch) {
    ListedNeurons& own = listed[sample];
    MapLists& out = signal.samples[sample];
    const uint32_t words = checked_entries(own.words + count * record_size());
    const size_t most = own.size + (size_t(count) * members.count() + 1) * kLanes;
    Word* record = own.records.grow(words, own.words) + own.words;
    float* kept = own.slopes.grow(checked_entries(most), own.size) + own.size;
    out.make_room(size_t(count) * kLanes);
    uint32_t *places = &out.places[out.size], *near = scratch.places.data();
    float* values = &out.values[out.size];
    const Window* table = windows.data();
    const Vec threshold = splat(population_.threshold), spike = splat(scale(pass));
    const Flags heard = shelf.index < signal.height ? kAllLanes : 0;
    size_t spikes = 0;
    for (const FoundWindow *found = scratch.windows.data(), *end = found + count; found < end;
         ++found) {
      const Window window = table[found->number];
      const Leak leak(neurons, window.channel);
      const Mask lanes = mask_of(found->lanes);
      Flags any_fired = 0, any_listed = routing.plain ? found->lanes : 0;
      Vec total = {};
      members.for_each(window, [&](Member member) {
        const Vec v = load(membranes + member.cell);
        const Mask over = above(lanes, v, threshold);
        const Flags listed = bits_of(above(lanes, v, splat(floor)));
        const Flags fired = bits_of(over), sent = routing.kept(window, member);
        if (Leak::kLeaks) store(membranes + member.cell, select(lanes, leak(v, over), v));
        append(kept, listed, v);
        record[kHead + member.number].lanes = {uint16_t(listed), uint16_t(fired)};
        spikes += count_of(fired);
        total = select(routing.plain ? over : mask_of(fired & sent), total + spike, total);
        any_fired |= fired & sent;
        if (!routing.plain) any_listed |= (routing.max() && member.number ? fired : listed) & sent;
      });
      any_fired &= window.heard & heard;
      any_listed &= window.heard & heard;
      record[0].window = found->number;
      record[1].lanes = {uint16_t(any_listed), uint16_t(any_fired)};
      record += kHead + members.count();
      append(values, any_fired, routing.max() ? spike : total);
      append(places, any_fired, window.place + lane_numbers());
      append(near, any_listed & ~any_fired, window.place + lane_numbers());
    }

    const uint32_t size = kept - own.slopes.data(), nears = near - scratch.places.data();
    own.extents[t][shelf.index] = {own.words, words, own.size};
    if (t >= 0) own.counts.fired += spikes;
    if (t >= 0 && pass.training) own.counts.listed += size - own.size;
    own.words = words, own.size = size;
    if (!heard) return;
    for (uint32_t k = 0; k <= nears; k += kLanes) store(places + k, load(&scratch.places[k]));
    const uint32_t spikes_end = places - out.places.data();
    out.runs[t][shelf.index] = {out.size, spikes_end, spikes_end + nears};
    out.size = spikes_end + nears;
  }

  const Settings& settings_;
  const PopulationSettings& population_;
  const ConvSettings& conv_;
  const int index_;
  const unsigned cutoff_;
  const float training_scale_ = 1 / (1 - population_.dropout);
};

}  // namespace spikepod
