#include "sconce/trainer/device/memory.h"

#include <map>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/device/gpus.h"

namespace sconce::internal {

std::map<std::string, double> GpuMemoryMetrics(at::Device device) {
  if (device.is_cpu()) return {};
  constexpr double kMib = 1 << 20;
  const GpuMemory memory = MemoryOf(device);
  return {{"allocated_mib", static_cast<double>(memory.allocated) / kMib},
          {"peak_mib", static_cast<double>(memory.peak) / kMib},
          {"reserved_mib", static_cast<double>(memory.reserved) / kMib}};
}

absl::Status WithMemoryRemedy(const absl::Status& status) {
  if (!IsOutOfMemory(status)) return status;
  return absl::ResourceExhaustedError(absl::StrCat(
      status.message(),
      "\nTo need less memory, lower data.batch_size. In a new run, raising "
      "trainer.accumulate_grad_batches keeps the size of a step, "
      "trainer.auto_scale_batch_size finds a batch that fits, and "
      "trainer.precision=bf16_mixed shrinks the activations."));
}

bool IsOutOfMemory(const absl::Status& status) {
  return absl::StrContains(status.message(), "out of memory") ||
         absl::StrContains(status.message(), "_STATUS_ALLOC_FAILED");
}

}  // namespace sconce::internal
