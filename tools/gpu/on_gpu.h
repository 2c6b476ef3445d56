// The fixture of tests that need a second device. That is the fake GPU, or a
// real one if SCONCE_TEST_REAL_GPU is set.

#ifndef SCONCE_TOOLS_GPU_ON_GPU_H_
#define SCONCE_TOOLS_GPU_ON_GPU_H_

#include <gtest/gtest.h>

#include <cstdlib>

#include "absl/strings/string_view.h"
#include "sconce/trainer/device/gpus.h"
#include "sconce/trainer/testing/fake_gpu.h"

namespace sconce::internal {

inline bool IsReal() { return std::getenv("SCONCE_TEST_REAL_GPU") != nullptr; }

inline bool FindGpus() {
  // Empty, as .bazelrc makes it, it hides the real ones.
  constexpr char kVisible[] = "CUDA_VISIBLE_DEVICES";
  if (!IsReal()) {
    // LibTorch would take its pinned memory from a real one.
    setenv(kVisible, "", /*replace=*/1);
    fake_gpu::Install();
  } else if (absl::NullSafeStringView(std::getenv(kVisible)).empty()) {
    unsetenv(kVisible);
  }
  return CountGpus() > 0;
}

class OnGpu : public testing::Test {
 protected:
  void SetUp() override {
    static const bool kFound = FindGpus();
    if (!kFound) GTEST_SKIP() << "there is no GPU, since " << WhyNoGpu();
  }
};

}  // namespace sconce::internal

#endif  // SCONCE_TOOLS_GPU_ON_GPU_H_
