#include "base/thread_pool.h"

#include <stdexcept>
#include <utility>

#include "base/system.h"

namespace greenseg {
namespace {

constexpr int kSpinCount = 2000;  // most waits are shorter than a sleep and a wake-up

}  // namespace

void check_thread_count(int thread_count) {
  if (thread_count >= 1 && thread_count <= kMaxThreads) return;
  throw std::invalid_argument("threads is " + std::to_string(thread_count) + ", expected 1 to " +
                              std::to_string(kMaxThreads));
}

ThreadPool::ThreadPool(std::vector<Worker>& workers, int size, const Kernels& kernels)
    : size_(size) {
  check_thread_count(size);
  if (workers.size() < static_cast<size_t>(size)) workers.resize(size);
  workers_ = workers.data();
  for (int i = 0; i < size; ++i) {
    workers[i].index = i;
    workers[i].kernels = &kernels;
    workers[i].profiler = Profiler{};
  }
  try {
    for (int i = 1; i < size; ++i)
      threads_.emplace_back([this, i] { run_worker_loop(workers_[i]); });
  } catch (...) {
    join_threads();
    throw;
  }
}

ThreadPool::~ThreadPool() { join_threads(); }

void ThreadPool::join_threads() {
  job_ = nullptr;
  increment_and_notify(started_job_count_);
  for (std::thread& thread : threads_) thread.join();
}

template <class Predicate>
void ThreadPool::wait_until(Predicate is_ready) {
  for (int spin = 0; spin < kSpinCount; ++spin) {
    if (is_ready()) return;
    std::this_thread::yield();
  }
  std::unique_lock<std::mutex> lock(mutex_);
  counter_changed_.wait(lock, is_ready);
}

void ThreadPool::increment_and_notify(std::atomic<int>& counter) {
  ++counter;
  {
    // Acquiring the mutex prevents a lost wake-up.
    const std::lock_guard<std::mutex> lock(mutex_);
  }
  counter_changed_.notify_all();
}

void ThreadPool::execute_job(Worker& worker) {
  try {
    (*job_)(worker);
  } catch (...) {
    const std::lock_guard<std::mutex> lock(mutex_);
    job_exception_ = std::current_exception();
  }
  worker.profiler.enter_stage(Stage::kIdle);
}

void ThreadPool::run_worker_loop(Worker& worker) {
  for (int completed_job_count = 0;; ++completed_job_count) {
    wait_until([&] { return started_job_count_ > completed_job_count; });
    if (job_ == nullptr) break;
    execute_job(worker);
    increment_and_notify(finished_thread_count_);
  }
  worker.cpu_seconds = get_thread_cpu_seconds();
}

void ThreadPool::run_job(const std::function<void(Worker&)>& job) {
  job_ = &job;
  finished_thread_count_ = 0;
  increment_and_notify(started_job_count_);
  execute_job(get_main_worker());
  wait_until([&] { return finished_thread_count_ == size_ - 1; });
  if (job_exception_) std::rethrow_exception(std::exchange(job_exception_, nullptr));
}

}  // namespace greenseg
