#include "sconce/trainer/data/loader/prefetcher.h"

#include <ATen/Parallel.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <dlfcn.h>

#include <algorithm>
#include <utility>

namespace sconce::internal {
namespace {

// Null if LibTorch was built without the function's library.
template <typename Function>
Function* Loaded(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

// Keeps this thread's operations to itself. at::set_num_threads would reach
// other threads too, and empties oneDNN's cache.
class OnOneThread {
 public:
  OnOneThread()
      : former_(at::get_num_threads()), former_of_mkl_(SetMklThreads(1)) {
    SetOpenMpThreads(1);
  }
  ~OnOneThread() {
    SetMklThreads(former_of_mkl_);
    SetOpenMpThreads(former_);
  }

  OnOneThread(const OnOneThread&) = delete;
  OnOneThread& operator=(const OnOneThread&) = delete;

 private:
  static void SetOpenMpThreads(int count) {
    static auto* const kSet = Loaded<void(int)>("omp_set_num_threads");
    if (kSet != nullptr) kSet(count);
  }

  // Returns the former count.
  static int SetMklThreads(int count) {
    static auto* const kSet = Loaded<int(int)>("MKL_Set_Num_Threads_Local");
    return kSet != nullptr ? kSet(count) : 0;
  }

  int former_;
  int former_of_mkl_;
};

TensorDict GatherAlone(Dataset& dataset, const BatchRequest& request) {
  const OnOneThread one_thread;
  const c10::AutoGradMode no_gradients(false);
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(
      c10::autocast_dispatch_keyset);
  return dataset.Gather(request);
}

}  // namespace

Prefetcher::Prefetcher(Dataset& dataset, int workers, int depth)
    : dataset_(dataset), depth_(depth) {
  TORCH_CHECK(workers >= 0 && depth > 0, "cannot prefetch ", depth,
              " batches with ", workers, " workers");
  try {
    // A thread's first operation writes LibTorch's global settings, so the
    // workers get that over with in turn, while the caller waits.
    std::unique_lock lock(mutex_);
    for (int i = 0; i < workers; ++i) {
      workers_.emplace_back(&Prefetcher::Work, this);
      finished_.wait(lock, [&] { return workers_ready_ == workers_.size(); });
    }
  } catch (...) {
    Stop();
    throw;
  }
}

Prefetcher::~Prefetcher() { Stop(); }

void Prefetcher::Stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  pushed_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void Prefetcher::Push(BatchRequest request) {
  TORCH_CHECK(!full(), "the prefetcher is full");
  {
    const std::scoped_lock lock(mutex_);
    jobs_.push_back({.request = std::move(request)});
  }
  pushed_.notify_one();
}

TensorDict Prefetcher::Pop() {
  TORCH_CHECK(!empty(), "the prefetcher is empty");
  std::unique_lock lock(mutex_);
  while (!jobs_.front().done) {
    if (started_ < jobs_.size()) {
      RunNextJob(lock);
    } else {
      finished_.wait(lock);
    }
  }
  Job job = std::move(jobs_.front());
  jobs_.pop_front();
  --started_;
  if (job.error != nullptr) std::rethrow_exception(job.error);
  return std::move(job.batch);
}

void Prefetcher::Clear() {
  std::unique_lock lock(mutex_);
  jobs_.resize(started_);
  finished_.wait(lock, [&] { return std::ranges::all_of(jobs_, &Job::done); });
  jobs_.clear();
  started_ = 0;
}

void Prefetcher::Work() {
  at::internal::lazy_init_num_threads();
  std::unique_lock lock(mutex_);
  ++workers_ready_;
  finished_.notify_one();
  while (true) {
    pushed_.wait(lock, [&] { return stopping_ || started_ < jobs_.size(); });
    if (stopping_) return;
    RunNextJob(lock);
    finished_.notify_one();
  }
}

void Prefetcher::RunNextJob(std::unique_lock<std::mutex>& lock) {
  // A deque's items stay in place while its ends change.
  Job& job = jobs_[started_++];
  lock.unlock();
  try {
    job.batch = GatherAlone(dataset_, job.request);
  } catch (...) {
    job.error = std::current_exception();
  }
  lock.lock();
  job.done = true;
}

}  // namespace sconce::internal
