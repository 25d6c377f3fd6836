// Goes through some senders' lists in rounds, taking one pack of each a round.
//
// A list is in the order of its slabs, so a round reaches only a part of the row. That part stays
// in the L1 cache where the whole row would not, and no list's end is mispredicted.
#pragma once

#include "../runtime/pass.hpp"
#include "stripe.hpp"

namespace spikepod {

class PackWalk {
 public:
  // `room` has a cursor for each sender. `dweights`, unless null, is fetched with the packs.
  PackWalk(const Stripe& lists, const int32_t* senders, int count, const float* dweights,
           PackCursor* room)
      : packs_(lists.packs), dweights_(dweights), cursors_(room) {
    for (int k = 0; k < count; ++k) {
      const PackCursor own = {lists.start[senders[k]], lists.start[senders[k] + 1], uint32_t(k)};
      room[left_] = own;
      left_ += own.pack < own.end;
    }
  }

  bool done() const { return left_ == 0; }

  // Calls visit(the sender's place among those given, pack).
  template <class Visit>
  void round(Visit visit) {
    PackCursor* const cursors = cursors_;
    const int count = left_;
    int left = 0;
    for (int k = 0; k < count; ++k) {
      // Past the end come the next round's cursors.
      const int later = k + kAhead < count ? k + kAhead : std::min(k + kAhead - count, count - 1);
      fetch(cursors[later].pack);
      const PackCursor own = cursors[k];
      visit(own.entry, size_t(own.pack));
      cursors[left] = {own.pack + 1, own.end, own.entry};
      left += own.pack + 1 < own.end;
    }
    left_ = left;
  }

 private:
  static constexpr int kAhead = 32;

  void fetch(size_t pack) const {
    prefetch_line(packs_ + pack);
    prefetch_line(&packs_[pack].weights[kLanes - 1]);
    if (dweights_) prefetch_line(dweights_ + pack * kLanes);
  }

  const Stripe::Pack* packs_;
  const float* dweights_;
  PackCursor* cursors_;
  int left_ = 0;
};

}  // namespace spikepod
