// The threads. Each has a home among a phase's tasks, the same one whenever there are as many, so
// that a slab stays in one core's cache and on its memory node. A thread that runs out takes tasks
// from the others' homes, so a task's result must not depend on which thread runs it.
#pragma once

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "simd.hpp"

namespace spikepod {

class Pool {
 public:
  using Task = std::function<void(int index, int thread)>;
  // The seconds that each of a phase's tasks took.
  struct Phase {
    std::vector<double> chores, tasks;
  };

  // A `traced` pool starts no thread. It does each task in the name of its home's, and times it.
  explicit Pool(int threads, bool traced = false) : homes_(threads), traced_(traced) {
    try {
      for (int thread = 1; thread < threads && !traced; ++thread) {
        crew_->workers.emplace_back([this, thread] { serve(thread); });
      }
    } catch (...) {
      close();
      throw;
    }
  }
  ~Pool() { forked() ? void(crew_.release()) : close(); }

  int threads() const { return homes_.size(); }
  std::vector<Phase> take_trace() { return std::exchange(trace_, {}); }

  // These two add to the next phase work that it does not depend on. Chores come before its tasks,
  // on any thread. The caller does `errand`, while the others begin.
  void add_chores(int count, Task chore) { next_.count = count, next_.chore = std::move(chore); }
  void add_errand(std::function<void()> errand) { next_.errand = std::move(errand); }
  void drop_additions() { next_ = {}; }

  // A phase: calls task(index, thread) for each index below `count`, and waits. The caller is
  // thread 0.
  void run(int count, const Task& task) {
    const Additions added = std::exchange(next_, {});
    if (traced_) return trace(count, task, added);
    task_ = &task;
    chore_ = &added.chore;
    unfinished_ = count + added.count;
    chores_.deal(0, added.count);
    for (int thread = 0; thread < threads(); ++thread) {
      homes_[thread].deal(first_of(thread, count), first_of(thread + 1, count));
    }
    if (count + added.count + bool(added.errand) > 1) {
      ++phases_;
      wake(crew_->work);
    }
    if (added.errand) attempt(added.errand);
    work(0);
    await(crew_->done, [this] { return unfinished_ == 0; });
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  // The tasks that no thread has taken yet. Its own takes them from the front, and the others from
  // the back.
  class alignas(64) Home {
   public:
    void deal(uint64_t first, uint64_t end) { left_.store(end << 32 | first, kRelease); }
    // An index, or −1.
    int take(bool from_back) {
      for (uint64_t left = left_; uint32_t(left) < left >> 32;) {
        const uint64_t fewer = from_back ? left - (uint64_t{1} << 32) : left + 1;
        if (left_.compare_exchange_weak(left, fewer)) return from_back ? fewer >> 32 : left;
      }
      return -1;
    }

   private:
    static constexpr auto kRelease = std::memory_order_release;
    std::atomic<uint64_t> left_{0};
  };

  struct Additions {
    int count = 0;
    Task chore;
    std::function<void()> errand;
  };

  struct Event {
    std::condition_variable signal;
    std::atomic<int> sleepers{0};
  };

  struct Crew {
    std::vector<std::thread> workers;
    std::mutex mutex;
    Event work, done;
  };

  int first_of(int thread, int64_t count) const {
    return (thread * count + threads() - 1) / threads();
  }

  // A forked child has none of the workers. It does every task itself, and abandons the crew: to
  // join, wake or destroy any of it would wait for ever.
  bool forked() const { return getpid() != process_; }

  void serve(int thread) {
    for (uint64_t seen = 0; !closing_;) {
      await(crew_->work, [&] { return phases_ != seen || closing_; });
      seen = phases_;
      work(thread);
    }
  }

  void work(int thread) {
    FlushDenormals flush;
    int done = 0;
    const auto drain = [&](Home& home, bool from_back, const Task* const& task) {
      for (int index; (index = home.take(from_back)) >= 0; ++done) {
        attempt([&] { (*task)(index, thread); });
      }
    };
    drain(chores_, false, chore_);
    for (int k = 0; k < threads(); ++k) drain(homes_[(thread + k) % threads()], k > 0, task_);
    if (done && (unfinished_ -= done) == 0) wake(crew_->done);
  }

  template <class Call>
  void attempt(const Call& call) {
    try {
      call();
    } catch (...) {
      std::lock_guard<std::mutex> lock(crew_->mutex);
      error_ = std::current_exception();
    }
  }

  void trace(int count, const Task& task, const Additions& added) {
    Phase& phase = trace_.emplace_back();
    const auto timed = [](auto call) {
      const auto start = std::chrono::steady_clock::now();
      call();
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    };
    if (added.errand) phase.chores.push_back(timed(added.errand));
    FlushDenormals flush;
    for (int k = 0; k < added.count; ++k) phase.chores.push_back(timed([&] { added.chore(k, 0); }));
    for (int k = 0, thread = 0; k < count; ++k) {
      while (k >= first_of(thread + 1, count)) ++thread;
      phase.tasks.push_back(timed([&] { task(k, thread); }));
    }
  }

  // Phases follow each other within microseconds, so look for a while before sleeping. Yielding
  // between looks gives the core away when there are more threads than cores.
  template <class Ready>
  void await(Event& event, Ready ready) {
    if (ready()) return;
    const auto until = std::chrono::steady_clock::now() + std::chrono::microseconds(500);
    do {
      for (int look = 0; look < 100; ++look) {
        if (ready()) return;
        relax();
      }
      std::this_thread::yield();
    } while (std::chrono::steady_clock::now() < until);
    std::unique_lock<std::mutex> lock(crew_->mutex);
    ++event.sleepers;
    event.signal.wait(lock, ready);
    --event.sleepers;
  }

  void wake(Event& event) {
    if (event.sleepers == 0 || forked()) return;
    std::lock_guard<std::mutex> lock(crew_->mutex);
    event.signal.notify_all();
  }

  void close() {
    closing_ = true;
    wake(crew_->work);
    for (std::thread& worker : crew_->workers) worker.join();
  }

  const pid_t process_ = getpid();
  std::unique_ptr<Crew> crew_ = std::make_unique<Crew>();
  std::vector<Home> homes_;
  const bool traced_;
  const Task *task_ = nullptr, *chore_ = nullptr;
  Home chores_;
  // Idle threads watch one cache line, and busy ones write to another.
  alignas(64) std::atomic<uint64_t> phases_{0};
  std::atomic<bool> closing_{false};
  alignas(64) std::atomic<int> unfinished_{0};
  alignas(64) Additions next_;
  std::exception_ptr error_;
  std::vector<Phase> trace_;
};

}  // namespace spikepod
