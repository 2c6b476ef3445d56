#include "sconce/trainer/device/threads.h"

#include <ATen/record_function.h>

#include <algorithm>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "sconce/base/cgroup.h"

namespace sconce::internal {
namespace {

thread_local std::int64_t largest_so_far = 0;

std::unique_ptr<at::ObserverContext> Measure(const at::RecordFunction& call) {
  std::int64_t elements = 0;
  for (const c10::IValue& input : call.inputs()) {
    if (input.isTensor()) elements += input.toTensor().numel();
  }
  largest_so_far = std::max(largest_so_far, elements);
  return nullptr;
}

}  // namespace

std::int64_t LargestOperation(absl::FunctionRef<void()> work) {
  largest_so_far = 0;
  const at::CallbackHandle handle = at::addThreadLocalCallback(
      at::RecordFunctionCallback(Measure).needsInputs(true));
  const absl::Cleanup remove = [handle] { at::removeCallback(handle); };
  work();
  return largest_so_far;
}

int AvailableThreads(int ranks) {
  return std::clamp(CgroupProcessors() / ranks, 1, at::get_num_threads());
}

int ThreadsFor(std::int64_t largest_operation, int available) {
  // Twice the share below which ATen's own kernels stay on one thread.
  constexpr std::int64_t kElementsPerThread = 65536;
  return static_cast<int>(std::clamp<std::int64_t>(
      largest_operation / kElementsPerThread, 1, available));
}

}  // namespace sconce::internal
