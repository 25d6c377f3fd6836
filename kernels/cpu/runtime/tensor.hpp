// A tensor in the kernels' layout, with its gradient and the optimiser's state.
#pragma once

#include <numeric>

#include "split.hpp"
#include "working_copy.hpp"

namespace spikepod {

// [slab][sender][64]: a sender's weights to one slab of neurons are one row. A vector has one
// sender. Lanes past the last neuron hold zeros.
class Tensor {
 public:
  enum Field { kValue, kGradient, kMean, kSquare, kFields };
  // How far the backward pass takes the update, while each slab's gradient is in the cache.
  enum Stage { kGathered, kMeasured, kApplied };

  Tensor(const ParamSettings& param, const Split& split, int senders)
      : param(param),
        neurons(split.neurons),
        senders(senders),
        slabs(split.slabs),
        cuts(std::min(senders, split.tasks_a_slab())),
        copies_(split.copies),
        squares_(pieces()),
        copy_(param),
        backlog_(slabs) {}

  const ParamSettings param;
  const int neurons, senders, slabs;
  const int cuts;  // the pieces of a slab, each a run of senders, that are updated apart
  Stage stage = kGathered;
  bool may_defer = false;  // its owner calls `catch_up` and `settle` before it uses a slab
  uint64_t revision = 1;   // rises whenever its values may have changed

  int pieces() const { return slabs * cuts; }
  size_t size() const { return slabs * slab_size(); }
  size_t flat_size() const { return size_t(neurons) * senders; }
  size_t slab_size() const { return size_t(senders) * kSlab; }

  // Each field takes memory only from its first use. A slab's own thread is the first to touch it.
  void reserve(Memory& memory, Pool& pool, Field field) {
    const size_t each = slab_size() * (field == kGradient ? copies_ : 1);
    if (field == kValue) copy_.reserve(memory, slabs, slab_size());
    if (!memory.reserve_new(fields_[field], slabs * each)) return;
    pool.run(slabs, [&](int slab, int) {
      std::fill_n(&fields_[field][slab * each], each, 0);
      if (field == kValue) renew_copy(slab);
    });
  }
  void release(Field field) { fields_[field] = {}; }
  void clear_gradient() {
    if (fields_[kGradient].data()) fields_[kGradient].clear(size() * copies_);
  }

  const float* value(int slab) const { return fields_[kValue].data() + slab * slab_size(); }
  float* gradient(int slab, int copy) const {
    return fields_[kGradient].data() + (size_t(slab) * copies_ + copy) * slab_size();
  }

  // Calls use(rows) with the slab's working copy, unless that is `fixed`. The owner of a
  // `bfloat` tensor gets the master, and rounds it itself.
  template <class Use>
  void with_rows(int slab, Use&& use) const {
    copy_.with_rows(value(0), slab, use);
  }
  SlabRows<Fixed> fixed_rows(int slab) const { return copy_.integers(slab); }

  // These two convert one slab from and to [neuron][sender].
  void write(Field field, int slab, const float* from) {
    float* rows = first_row(field, slab);
    for_each_cell(slab, [&](size_t inner, size_t outer) { rows[inner] = from[outer]; });
    if (field == kValue) renew_copy(slab);
  }
  void read(Field field, int slab, float* to) const {
    const float* rows = first_row(field, slab);
    for_each_cell(slab, [&](size_t inner, size_t outer) { to[outer] = rows[inner]; });
  }

  // Moves the slab's whole gradient into copy 0.
  void merge_copies(int slab) { merge({slab, 0, slab_size()}); }

  // Copies that to or from the slab's part of `flat`, which has its rows without their empty lanes.
  void copy_gradient(int slab, float* flat, bool outwards) {
    merge_copies(slab);
    const size_t width = width_of(neurons, slab);
    const size_t runs = width == kSlab ? 1 : senders, run = senders * width / runs;
    float *own = gradient(slab, 0), *other = flat + slab * slab_size();
    for (size_t k = 0; k < runs; ++k, own += kSlab, other += run) {
      std::copy_n(outwards ? own : other, run, outwards ? other : own);
    }
  }

  // Merges a piece's gradient, takes it into the coordinates that the optimiser steps in, and sums
  // its squares.
  void measure(int index, Work& work) {
    const Piece piece = piece_at(index);
    merge(piece);
    work.merged += (copies_ - 1) * piece.bytes();
    if (param.frozen) return;
    float* own = gradient(piece.slab, 0);
    for (int i = 0; param.dynamics.kind && i < kSlab; ++i) {
      own[i] *= param.dynamics.stretch(value(piece.slab)[i]);
    }
    if (param.pruned) clear_absent(own, piece);
    double total = 0;
    const int used = ceil_div(width_of(neurons, piece.slab), kLanes);
    for (const float* row = own + piece.first; row < own + piece.end; row += kSlab) {
      Vec squares = {};
      SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
        if (q < used) squares += part(row, q) * part(row, q);
      }
      total += sum(squares);
    }
    squares_[index] = total;
    work.read += piece.bytes();
  }

  // The sum that `measure` or `apply` last found.
  double gradient_squares() const { return std::accumulate(squares_.begin(), squares_.end(), 0.0); }

  // Steps a piece against its slab's `gradient`, and clears that part of it. If the slab has other
  // pieces, `finish_slab` must follow.
  void apply(const Update& update, int index, float* gradient, Work& work) {
    step<true>(update, index, gradient, work);
  }
  bool needs_finishing() const { return copy_.needs_whole_slabs() && cuts > 1; }
  void finish_slab(int slab) { copy_.renew_slab(value(0), slab); }

  // A clip needs every slab's gradient before any may step. So the step is left to whoever next
  // fetches the slab, and its gradient stays until the next backward pass overwrites or clears it.
  bool defers() const { return may_defer && cuts == 1 && copies_ == 1 && !param.frozen; }
  void defer(const Update& update) {
    deferred_ = update;
    for (Backlog& backlog : backlog_) backlog.step = backlog.clearing = true;
  }
  bool has_backlog() const {
    return std::any_of(backlog_.begin(), backlog_.end(), [](auto& one) { return one.clearing; });
  }
  // Several tasks may call it for one slab.
  void catch_up(int slab, Work& work) {
    const std::lock_guard<std::mutex> lock(backlog_[slab].mutex);
    if (std::exchange(backlog_[slab].step, false)) {
      step<false>(deferred_, slab, gradient(slab, 0), work);
    }
  }
  // Says whether the slab's gradient is stale. The caller must then overwrite all of it.
  bool settle_but_for_clearing(int slab, Work& work) {
    if (!backlog_[slab].clearing) return false;
    catch_up(slab, work);
    backlog_[slab].clearing = false;
    return true;
  }
  void settle(int slab, Work& work) {
    if (!settle_but_for_clearing(slab, work)) return;
    float *row = gradient(slab, 0), *end = row + slab_size();
    for (const int width = width_of(neurons, slab); row < end; row += kSlab) {
      SPIKEPOD_UNROLL for (int i = 0; i < kSlab; i += kLanes) {
        if (i < width) store(row + i, Vec{});
      }
    }
  }

 private:
  struct Piece {
    int slab;
    size_t first, end;  // floats of the slab

    size_t bytes() const { return (end - first) * sizeof(float); }
  };
  struct alignas(64) Backlog {
    std::mutex mutex;
    bool step = false, clearing = false;
  };

  Piece piece_at(int index) const {
    const auto start = [&](int cut) { return size_t(start_of(cut, cuts, senders)) * kSlab; };
    return {index / cuts, start(index % cuts), start(index % cuts + 1)};
  }
  float* first_row(Field field, int slab) const {
    return field == kGradient ? gradient(slab, 0) : &fields_[field][slab * slab_size()];
  }

  void merge(Piece piece) {
    float* total = gradient(piece.slab, 0);
    for (int copy = 1; copy < copies_; ++copy) {
      float* other = gradient(piece.slab, copy);
      for (size_t i = piece.first; i < piece.end; i += kLanes) {
        store(total + i, load(total + i) + load(other + i));
        store(other + i, Vec{});
      }
    }
  }

  void renew_copy(int slab) {
    copy_.renew(value(0), slab * slab_size(), (slab + 1) * slab_size());
    finish_slab(slab);
  }

  template <bool kClears>
  void step(const Update update, int index, float* gradient, Work& work) {
    const Piece piece = piece_at(index);
    if (param.frozen) return std::fill(gradient + piece.first, gradient + piece.end, 0.0f);
    float* w = first_row(kValue, piece.slab);
    float* means = update.adam ? first_row(kMean, piece.slab) : w;
    float* squares = update.adam ? first_row(kSquare, piece.slab) : w;
    if (param.pruned) clear_absent(gradient, piece);
    if (param.pruned && update.adam) clear_absent(means, piece);
    const Dynamics dynamics = param.dynamics;
    const float longest = param.longest, pace = param.pace;
    const size_t width = width_of(neurons, piece.slab), ahead = 8 * kSlab;
    double total = 0;
    // move(x, g, m, v) gives the new values.
    const auto each_vector = [&](auto move) {
      for (size_t row = piece.first; row < piece.end; row += kSlab) {
        Vec norm = {};
        for (size_t i = row; i < row + width; i += kLanes) {
          for (const float* field : {gradient, w, means, squares}) {
            if (i % 16 == 0) __builtin_prefetch(field + i + ahead);
          }
          const Vec g = load(gradient + i);
          if (kClears) norm += g * g, store(gradient + i, Vec{});
          Vec m = load(means + i), v = load(squares + i);
          const Vec x = move(load(w + i), g, m, v);
          if (update.adam) store(means + i, m), store(squares + i, v);
          store(w + i, x);
        }
        if (kClears) total += sum(norm);
      }
    };
    if (longest > 0) {
      each_vector([=](Vec x, Vec g, Vec& m, Vec& v) {
        x += pace * update.displacement(g, m, v);
        return when(above(x, Vec{}), select(above(x, splat(longest)), splat(longest), x));
      });
    } else if (dynamics.kind) {
      each_vector([=](Vec x, Vec g, Vec& m, Vec& v) {
        const Vec dy = update.displacement(g, m, v);
        for (int k = 0; k < kLanes; ++k) x[k] = dynamics.move<double>(x[k], dy[k]);
        return x;
      });
    } else {
      each_vector([=](Vec x, Vec g, Vec& m, Vec& v) { return update.step(x, g, m, v); });
    }
    if (kClears) squares_[index] = total;
    work.read += (update.adam ? 4 : 2) * piece.bytes();
    const size_t first = piece.slab * slab_size();
    copy_.renew(value(0), first + piece.first, first + piece.end);
    if (cuts == 1) finish_slab(piece.slab);
  }

  // With no gradient and no momentum, a zero stays zero under every optimiser.
  void clear_absent(float* field, Piece piece) const {
    for (size_t i = piece.first; i < piece.end; i += kLanes) {
      store(field + i, when(above(magnitude(load(value(piece.slab) + i)), Vec{}), load(field + i)));
    }
  }

  // In squares of 16, so that both layouts are walked a cache line at a time.
  template <class Visit>
  void for_each_cell(int slab, Visit visit) const {
    const int width = width_of(neurons, slab);
    for (int first = 0; first < senders; first += 16) {
      const size_t last = std::min(first + 16, senders);
      for (int lane = 0; lane < width; ++lane) {
        const size_t outer = size_t(slab * kSlab + lane) * senders;
        for (size_t s = first; s < last; ++s) visit(s * kSlab + lane, outer + s);
      }
    }
  }

  const int copies_;
  std::vector<double> squares_;
  HugeBuffer<float> fields_[kFields];
  WorkingCopy copy_;
  std::vector<Backlog> backlog_;
  Update deferred_ = {};
};

using Tensors = std::vector<Tensor*>;

}  // namespace spikepod
