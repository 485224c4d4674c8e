// The threads that process one image. They exist for one call, so a process may fork between calls.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/feature_map.h"
#include "base/profiler.h"

namespace greenseg {

struct Kernels;

constexpr int kMaxThreads = 256;

// Throws std::invalid_argument unless `thread_count` is from 1 to kMaxThreads.
void check_thread_count(int thread_count);

// The state of one thread. It outlives the pool, so that later images reuse its memory.
struct alignas(64) Worker {
  int index = 0;
  const Kernels* kernels = nullptr;
  Profiler profiler;
  double cpu_seconds = 0;  // set when a background thread exits
  ScratchBuffer<int8_t> arena;
};

class ThreadPool {
 public:
  // Uses the first `size` workers, and appends any that are missing. The calling thread is worker
  // 0.
  ThreadPool(std::vector<Worker>& workers, int size, const Kernels& kernels);
  ~ThreadPool();

  int size() const { return size_; }
  Worker& get_main_worker() { return workers_[0]; }

  // Runs `job` once on every thread and waits for all of them. Rethrows a job's exception.
  void run_job(const std::function<void(Worker&)>& job);

  // Calls job(worker, begin, end) for each chunk of `grain_size` indices in [0, count).
  template <class Job>
  void parallel_for(int count, int grain_size, Stage stage, Job job) {
    std::atomic<int> next_index{0};
    run_job([&](Worker& worker) {
      for (int begin; (begin = next_index.fetch_add(grain_size)) < count;) {
        worker.profiler.enter_stage(stage);
        job(worker, begin, std::min(begin + grain_size, count));
      }
    });
  }

 private:
  void run_worker_loop(Worker& worker);
  void execute_job(Worker& worker);
  void join_threads();
  template <class Predicate>
  void wait_until(Predicate is_ready);
  void increment_and_notify(std::atomic<int>& counter);

  Worker* workers_;
  int size_;
  std::vector<std::thread> threads_;
  const std::function<void(Worker&)>* job_ = nullptr;  // null signals the threads to exit
  std::atomic<int> started_job_count_{0};
  std::atomic<int> finished_thread_count_{0};
  std::mutex mutex_;
  std::condition_variable counter_changed_;
  std::exception_ptr job_exception_;
};

}  // namespace greenseg
