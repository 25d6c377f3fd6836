// The threads. Any of them may run any task, so a task's result must not depend on which does.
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
  explicit Pool(int threads) {
    try {
      for (int thread = 1; thread < threads; ++thread) {
        crew_->workers.emplace_back([this, thread] { serve(thread); });
      }
    } catch (...) {
      close();
      throw;
    }
  }
  ~Pool() { forked() ? void(crew_.release()) : close(); }

  int threads() const { return crew_->workers.size() + 1; }

  // Calls task(index, thread) for each index below `count`, and waits. The caller is thread 0.
  void run(int count, const std::function<void(int, int)>& task) {
    task_ = &task;
    count_ = unfinished_ = count;
    unclaimed_ = count;
    wake(crew_->work);
    work(0);
    await(crew_->done, [this] { return unfinished_ == 0; });
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  struct Event {
    std::condition_variable signal;
    std::atomic<int> sleepers{0};
  };

  struct Crew {
    std::vector<std::thread> workers;
    std::mutex mutex;
    Event work, done;
  };

  // A forked child has none of the workers. It does every task itself, and abandons the crew: to
  // join, wake or destroy any of it would wait for ever.
  bool forked() const { return getpid() != process_; }

  void serve(int thread) {
    while (!closing_) {
      work(thread);
      await(crew_->work, [this] { return unclaimed_ > 0 || closing_; });
    }
  }

  void work(int thread) {
    FlushDenormals flush;
    for (int left = unclaimed_; left > 0; left = unclaimed_) {
      if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
      try {
        (*task_)(count_ - left, thread);
      } catch (...) {
        std::lock_guard<std::mutex> lock(crew_->mutex);
        error_ = std::current_exception();
      }
      if (--unfinished_ == 0) wake(crew_->done);
    }
  }

  // Phases follow each other within microseconds, so look for a while before sleeping. Yielding
  // between looks gives the core away when there are more threads than cores.
  template <class Ready>
  void await(Event& event, Ready ready) {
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
  const std::function<void(int, int)>* task_ = nullptr;
  int count_ = 0;
  std::atomic<int> unclaimed_{0}, unfinished_{0};
  std::atomic<bool> closing_{false};
  std::exception_ptr error_;
};

}  // namespace spikepod
