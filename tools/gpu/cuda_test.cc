// Tests what only a real GPU can run: the choice among CUDA's kernels.

#include <ATen/record_function.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <memory>
#include <set>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"
#include "sconce/modules/build.h"
#include "sconce/modules/custom_prediction.h"
#include "sconce/modules/device/autocast.h"
#include "sconce/modules/find.h"
#include "sconce/modules/layers/resize.h"
#include "sconce/registry/zoo.h"
#include "sconce/tools/gpu/on_gpu.h"
#include "sconce/trainer/device/devices.h"
#include "sconce/trainer/learner.h"

namespace sconce::internal {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

class OnCuda : public OnGpu {
 protected:
  void SetUp() override {
    if (!IsReal()) GTEST_SKIP() << "it needs a real GPU";
    OnGpu::SetUp();
    at::manual_seed(1);
  }
};

TrainerConfig Deterministic() {
  return OrThrow(ParseConfig<TrainerConfig>("deterministic: true"));
}

double RelativeError(const at::Tensor& actual, const at::Tensor& expected) {
  return ((actual.to(at::kDouble) - expected).norm() / expected.norm())
      .item<double>();
}

// Returns the names of the operations that this thread calls during `work`.
std::multiset<std::string> OperationsOf(absl::FunctionRef<void()> work) {
  static std::multiset<std::string> names;
  names.clear();
  const auto handle = at::addThreadLocalCallback(
      at::RecordFunctionCallback([](const at::RecordFunction& call)
                                     -> std::unique_ptr<at::ObserverContext> {
        names.insert(call.name());
        return nullptr;
      }));
  const absl::Cleanup remove = [handle] { at::removeCallback(handle); };
  work();
  return names;
}

TEST_F(OnCuda, DeterministicResizingIsTheUsualOne) {
  const at::Tensor x =
      at::randn({2, 3, 5, 7}, at::device(Gpu(0)).dtype(at::kDouble))
          .requires_grad_();
  for (const auto kind : {Interpolation::kBilinear, Interpolation::kBicubic}) {
    const at::Tensor expected = Resize(x, {10, 4}, kind);
    const ScopedSwitches switches(Deterministic());
    EXPECT_LT(RelativeError(Resize(x, {10, 4}, kind), expected), 1e-12);
  }
}

TensorDict TrainEntry(const ZooEntry& entry,
                      TrainerConfig::Precision precision) {
  at::manual_seed(1);
  const auto model = std::dynamic_pointer_cast<Model>(entry.build());
  if (model == nullptr) return {};
  model->Init(Gpu(0), at::kFloat);
  const auto learner = OrThrow(Learner::Create(
      model,
      {.optimizer = OrThrow(ParseConfig<OptimizerConfig>("[sconce.adamw] {}")),
       .precision = precision}));
  TensorDict batch = entry.make_batch();
  batch.Transform([&](const std::string& /*name*/, const at::Tensor& tensor) {
    return model->TensorTo(tensor);
  });
  for (int step = 0; step < 3; ++step) learner->Step(batch, 0, step);
  return StateDict(*model);
}

TEST_F(OnCuda, TheZooIsDeterministic) {
  setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*replace=*/0);
  const ScopedSwitches switches(Deterministic());
  for (const auto precision :
       {TrainerConfig::FP32, TrainerConfig::BF16_MIXED}) {
    for (const std::string& name : Zoo::Global().names()) {
      SCOPED_TRACE(name + " in " + TrainerConfig::Precision_Name(precision));
      const ZooEntry& entry = *OrThrow(Zoo::Global().Find(name));
      EXPECT_OK(CatchAsStatus([&] {
        const TensorDict first = TrainEntry(entry, precision);
        for (const auto& [path, value] : TrainEntry(entry, precision))
          TORCH_CHECK(first.at(path).equal(value), path, " differs");
      }));
    }
  }
}

std::shared_ptr<Model> GroupedLlama() {
  const auto model = OrThrow(BuildModule<Model>(
      OrThrow(ParseConfig<ModelConfig>(
          "[sconce.llama] { layers: 1 width: 256 heads: 4 key_value_heads: 2 "
          "generate { tokens: 3 } }")),
      DataSpec{.input_shape = {16}, .vocabulary_size = 50}));
  model->Init(Gpu(0), at::kFloat);
  return model;
}

TEST_F(OnCuda, GroupedQueriesNeverTakeTheQuadraticKernel) {
  const at::Tensor ones =
      at::ones({2, 16}, at::device(Gpu(0)).dtype(at::kLong));
  for (const at::ScalarType type : {at::kFloat, at::kBFloat16}) {
    const Autocast autocast(at::kCUDA, type);
    EXPECT_THAT(
        OperationsOf([&] {
          GroupedLlama()->forward({{"input", ones}});
          GroupedLlama()->forward({{"input", ones}, {"attention_mask", ones}});
        }),
        Not(Contains(HasSubstr("attention_math"))));
  }
}

TEST_F(OnCuda, GenerationBuildsNoCudnnPlans) {
  const Autocast autocast(at::kCUDA, at::kBFloat16);
  const auto model = GroupedLlama();
  EXPECT_THAT(
      OperationsOf([&] {
        dynamic_cast<CustomPrediction&>(*model).Predict(
            {{"input", at::ones({2, 4}, at::device(Gpu(0)).dtype(at::kLong))}});
      }),
      Not(Contains(HasSubstr("cudnn"))));
  EXPECT_TRUE(at::globalContext().userEnabledCuDNNSDP());
}

}  // namespace
}  // namespace sconce::internal
