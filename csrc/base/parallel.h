// Parallel loops on a persistent pool. OpenMP is avoided because Paddle loads its own runtime, and
// two runtimes in one process spin against each other.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace pgl {

class ThreadPool {
 public:
  // Each calling thread has its own pool, so a sampler never queues behind the step.
  static ThreadPool& of_this_thread() {
    thread_local std::unique_ptr<ThreadPool> pool;
    // A forked child has none of the workers, and cannot join them: abandon the copy.
    if (pool && pool->process_ != getpid()) (void)pool.release();
    if (!pool) pool = std::make_unique<ThreadPool>();
    return *pool;
  }

  ~ThreadPool() {
    {
      std::lock_guard<std::mutex> lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_all();
    for (auto& worker : workers_) process_ == getpid() ? worker.join() : worker.detach();
  }

  // Calls job(0) here and job(1) ... job(threads - 1) on workers. Rethrows the first exception.
  void run(int threads, const std::function<void(int)>& job) {
    while (static_cast<int>(workers_.size()) < threads - 1) {
      const int index = static_cast<int>(workers_.size()) + 1;
      workers_.emplace_back([this, index, seen = round_.load()] { serve(index, seen); });
    }
    {
      std::lock_guard<std::mutex> lock(mutex_);
      job_ = &job;
      threads_ = threads;
      error_ = nullptr;
      running_ = threads - 1;
      ++round_;
    }
    wake_.notify_all();
    attempt(0);
    auto lock = await(done_, [this] { return running_ == 0; });
    if (error_) std::rethrow_exception(error_);
  }

 private:
  // Loops often follow each other within microseconds, sooner than a sleeping thread wakes.
  static constexpr int kSpins = 200;

  template <class Ready>
  std::unique_lock<std::mutex> await(std::condition_variable& signal, Ready ready) {
    for (int spin = 0; spin < kSpins && !ready(); ++spin) std::this_thread::yield();
    std::unique_lock<std::mutex> lock(mutex_);
    signal.wait(lock, ready);
    return lock;
  }

  void attempt(int index) {
    try {
      (*job_)(index);
    } catch (...) {
      std::lock_guard<std::mutex> lock(mutex_);
      if (!error_) error_ = std::current_exception();
    }
  }

  void serve(int index, uint64_t seen) {
    for (;;) {
      auto lock = await(wake_, [&] { return round_ != seen || stopping_; });
      if (stopping_) return;
      seen = round_;
      if (index >= threads_) continue;
      lock.unlock();
      attempt(index);
      lock.lock();
      if (--running_ == 0) done_.notify_one();
    }
  }

  const pid_t process_ = getpid();
  std::vector<std::thread> workers_;
  std::mutex mutex_;
  std::condition_variable wake_, done_;
  std::atomic<uint64_t> round_{0};
  std::atomic<int> running_{0};
  std::atomic<bool> stopping_{false};
  const std::function<void(int)>* job_ = nullptr;
  int threads_ = 0;
  std::exception_ptr error_;
};

// Calls body(begin, end, thread) over [0, count) in runs of `grain`, handed out as threads fall
// free. `thread` is below `threads`. Loops must not be nested.
template <class Body>
void parallel_for(int64_t count, int64_t grain, int threads, Body body) {
  threads = static_cast<int>(std::min<int64_t>(threads, (count + grain - 1) / grain));
  std::atomic<int64_t> next{0};
  const auto drain = [&](int thread) {
    for (int64_t begin; (begin = next.fetch_add(grain)) < count;) {
      body(begin, std::min(begin + grain, count), thread);
    }
  };
  threads <= 1 ? drain(0) : ThreadPool::of_this_thread().run(threads, drain);
}

}  // namespace pgl
