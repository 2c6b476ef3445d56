#include "sconce/modules/kernels/parallel.h"

#include <ATen/Parallel.h>
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <limits>

#include "absl/container/fixed_array.h"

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

// What is left of one thread's share.
class alignas(64) Share {
 public:
  void Reset(Range range) {
    left_.store({static_cast<std::int32_t>(range.begin),
                 static_cast<std::int32_t>(range.end)},
                std::memory_order_relaxed);
  }

  // Takes half, or nothing if nothing is left.
  Range Take(bool from_end) {
    Bounds left = left_.load(std::memory_order_relaxed);
    while (left.begin < left.end) {
      const std::int32_t size = std::max((left.end - left.begin) / 2, 1);
      const std::int32_t cut = from_end ? left.end - size : left.begin + size;
      if (left_.compare_exchange_weak(
              left, from_end ? Bounds{left.begin, cut} : Bounds{cut, left.end},
              std::memory_order_relaxed)) {
        return from_end ? Range{cut, left.end} : Range{left.begin, cut};
      }
    }
    return {};
  }

 private:
  struct alignas(8) Bounds {
    std::int32_t begin;
    std::int32_t end;
  };

  std::atomic<Bounds> left_;
};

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

void ShareOut(std::int64_t count, int tasks,
              absl::FunctionRef<void(Range)> body) {
  if (tasks == 1) {
    body({.end = count});
    return;
  }
  TORCH_CHECK(count <= std::numeric_limits<std::int32_t>::max());
  absl::FixedArray<Share, 16> shares(tasks);
  for (int i = 0; i < tasks; ++i) shares[i].Reset(ShareOf(count, i, tasks));
  RunTasks(tasks, [&](int task) {
    for (int i = 0; i < tasks; ++i) {
      Share& share = shares[(task + i) % tasks];
      for (Range next; next = share.Take(/*from_end=*/i > 0), next.size() > 0;)
        body(next);
    }
  });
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
