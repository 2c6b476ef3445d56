// Chooses the number of threads from shapes, never from timings, since it
// decides the order of sums.

#ifndef SCONCE_TRAINER_DEVICE_THREADS_H_
#define SCONCE_TRAINER_DEVICE_THREADS_H_

#include <ATen/Parallel.h>

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace sconce::internal {

// Runs `work`, and returns the most elements that one of its operations took.
std::int64_t LargestOperation(absl::FunctionRef<void()> work);

// LibTorch's thread count, up to an even share of the cgroup's processor quota
// for each of this machine's `ranks`.
int AvailableThreads(int ranks = 1);

// As many of the `available` threads as an operation of that size keeps busy.
int ThreadsFor(std::int64_t largest_operation, int available);

// Sets LibTorch's thread count while it lives.
class ScopedThreads {
 public:
  explicit ScopedThreads(int threads) : former_(at::get_num_threads()) {
    at::set_num_threads(threads);
  }
  ~ScopedThreads() { at::set_num_threads(former_); }

  ScopedThreads(const ScopedThreads&) = delete;
  ScopedThreads& operator=(const ScopedThreads&) = delete;

 private:
  int former_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DEVICE_THREADS_H_
