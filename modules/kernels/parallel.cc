#include "sconce/modules/kernels/parallel.h"

#include <ATen/Parallel.h>
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <exception>

namespace sconce::internal::kernels {
namespace {

// Whichever runtime LibTorch has loaded. LLVM's, Intel's and GNU's all have
// these functions.
struct OpenMp {
  template <typename Function>
  static Function* Find(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
  }

  using Parallel = void(void (*)(void*), void*, unsigned, unsigned);
  Parallel* parallel = Find<Parallel>("GOMP_parallel");
  int (*thread)() = Find<int()>("omp_get_thread_num");
  int (*threads)() = Find<int()>("omp_get_num_threads");
};

const OpenMp& Runtime() {
  static const OpenMp kRuntime;
  return kRuntime;
}

struct Region {
  int count;
  absl::FunctionRef<void(int)> task;
  std::atomic_flag failed;
  std::exception_ptr failure;
};

void RunThreadsTasks(void* data) {
  Region& region = *static_cast<Region*>(data);
  const int threads = Runtime().threads();
  try {
    for (int i = Runtime().thread(); i < region.count; i += threads) {
      region.task(i);
    }
  } catch (...) {
    if (!region.failed.test_and_set())
      region.failure = std::current_exception();
  }
}

}  // namespace

int TasksFor(std::int64_t work, std::int64_t grain) {
  const std::int64_t most = work / std::max<std::int64_t>(grain, 1);
  if (most < 2 || at::in_parallel_region()) return 1;
  return static_cast<int>(std::min<std::int64_t>(most, at::get_num_threads()));
}

void RunTasks(int count, absl::FunctionRef<void(int)> task) {
  if (count < 2 || Runtime().parallel == nullptr || at::in_parallel_region()) {
    for (int i = 0; i < count; ++i) task(i);
    return;
  }
  at::internal::lazy_init_num_threads();
  Region region = {.count = count, .task = task};
  // Always the whole team, since GNU's runtime ends the threads left out.
  Runtime().parallel(RunThreadsTasks, &region, /*threads=*/0, /*flags=*/0);
  if (region.failure) std::rethrow_exception(region.failure);
}

Range ShareOf(std::int64_t count, int task, int tasks, std::int64_t unit) {
  if (tasks == 1) return {.end = count};
  const std::int64_t units = (count + unit - 1) / unit;
  return {.begin = std::min(count, units * task / tasks * unit),
          .end = std::min(count, units * (task + 1) / tasks * unit)};
}

void ParallelFor(std::int64_t count, std::int64_t grain,
                 absl::FunctionRef<void(std::int64_t, std::int64_t)> body) {
  const int tasks = TasksFor(count, grain);
  RunTasks(tasks, [&](int task) {
    const Range share = ShareOf(count, task, tasks);
    if (share.size() > 0) body(share.begin, share.end);
  });
}

}  // namespace sconce::internal::kernels
