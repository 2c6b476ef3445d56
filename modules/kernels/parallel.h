// Loops on LibTorch's own OpenMP threads. at::parallel_for is a template, and
// runs on one thread unless its caller is compiled with -fopenmp.

#ifndef SCONCE_MODULES_KERNELS_PARALLEL_H_
#define SCONCE_MODULES_KERNELS_PARALLEL_H_

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace sconce::internal::kernels {

// How many threads to use for `work`, if each should have `grain` of it: from 1
// to at::get_num_threads(), and 1 inside a parallel loop.
int TasksFor(std::int64_t work, std::int64_t grain);

// Runs `task(0)` to `task(count - 1)`, each number always on the same thread.
// An exception reaches the caller. Tasks do not see the caller's thread-local
// state, such as grad mode, so they should work on raw memory.
void RunTasks(int count, absl::FunctionRef<void(int)> task);

struct Range {
  std::int64_t size() const { return end - begin; }

  std::int64_t begin = 0;
  std::int64_t end = 0;
};

// Part `task` of [0, count) cut evenly, at multiples of `unit`.
Range ShareOf(std::int64_t count, int task, int tasks, std::int64_t unit = 1);

// Covers [0, count) with calls of `body`. Each of `tasks` threads goes through
// its own share in shrinking ranges, and then takes from the ends of others',
// since cores rarely run equally fast. So the ranges differ from call to call,
// and results must not depend on them.
void ShareOut(std::int64_t count, int tasks,
              absl::FunctionRef<void(Range)> body);

// Calls `body(begin, end)` for each of TasksFor(count, grain) shares.
void ParallelFor(std::int64_t count, std::int64_t grain,
                 absl::FunctionRef<void(std::int64_t, std::int64_t)> body);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_PARALLEL_H_
