// Tests what only a real GPU can run: Sconce's kernels for it, CUDA graphs, and
// the choice among CUDA's own kernels.

#include <ATen/record_function.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"
#include "sconce/modules/build.h"
#include "sconce/modules/custom_prediction.h"
#include "sconce/modules/device/autocast.h"
#include "sconce/modules/find.h"
#include "sconce/modules/kernels/cuda/fused.h"
#include "sconce/modules/kernels/mode.h"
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
using Tensors = std::vector<at::Tensor>;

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

at::Tensor Leaf(at::IntArrayRef shape, at::ScalarType type = at::kFloat) {
  return at::randn(shape, at::device(Gpu(0)).dtype(type)).requires_grad_();
}

at::Tensor Wide(const at::Tensor& leaf) {
  return leaf.defined() ? leaf.detach().to(at::kDouble).requires_grad_() : leaf;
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

TEST_F(OnCuda, TheHeadAndItsLossAgreeWithAten) {
  for (const at::ScalarType type : {at::kBFloat16, at::kHalf}) {
    for (const std::int64_t classes : {1025, 4099, 50257}) {
      SCOPED_TRACE(classes);
      const at::Tensor x = Leaf({3, 101, 16});
      const at::Tensor weight = Leaf({classes, 16});
      const at::Tensor target =
          at::randint(classes, {303}, at::device(Gpu(0)).dtype(at::kLong));
      target.narrow(0, 5, 40).fill_(-100);
      target[0].fill_(classes - 1);
      at::Tensor loss;
      {
        const FastKernels kernels;
        const Autocast autocast(at::kCUDA, type);
        const at::Tensor logits = kernels::AlignedLinear(x, weight).value();
        ASSERT_EQ(logits.sizes(), at::IntArrayRef({3, 101, classes}));
        loss = kernels::CrossEntropySum(logits.flatten(0, 1), target).value();
      }
      const Tensors wide = {Wide(x), Wide(weight)};
      const at::Tensor expected =
          at::cross_entropy_loss(at::linear(wide[0], wide[1]).flatten(0, 1),
                                 target, {}, at::Reduction::Sum);
      EXPECT_LT(RelativeError(loss, expected), 1e-3);
      const Tensors wanted = torch::autograd::grad({3 * expected}, wide);
      for (const bool create_graph : {false, true}) {
        const Tensors found = torch::autograd::grad(
            {3 * loss}, {x, weight}, {}, /*retain_graph=*/true, create_graph);
        for (int i = 0; i < 2; ++i)
          EXPECT_LT(RelativeError(found[i], wanted[i]), 3e-2);
      }
    }
  }
}

TEST_F(OnCuda, TheFusedLayerNormAgreesWithAten) {
  for (const std::int64_t width : {4, 100, 768, 1280}) {
    for (const int form : {0, 1, 2, 3}) {
      SCOPED_TRACE(absl::StrCat(width, " ", form));
      const at::ScalarType type = form == 3 ? at::kHalf : at::kBFloat16;
      const std::vector<std::int64_t> shape = {3, form == 0 ? 1 : 701, width};
      const Tensors inputs = {
          Leaf(shape), form % 2 == 1 ? Leaf(shape, type) : at::Tensor(),
          Leaf({width}), form >= 2 ? Leaf({width}) : at::Tensor()};
      Tensors wide;
      for (const at::Tensor& input : inputs) wide.push_back(Wide(input));
      const at::Tensor sum = wide[1].defined() ? wide[0] + wide[1] : wide[0];
      const at::Tensor normed = at::layer_norm(sum, width, wide[2], wide[3]);
      const FastKernels kernels;
      const Autocast autocast(at::kCUDA, type);
      const auto fused = kernels::AddLayerNorm(inputs[0], inputs[1], inputs[2],
                                               inputs[3], 1e-5)
                             .value();
      EXPECT_LT(RelativeError(fused.sum, sum), 1e-6);
      EXPECT_LT(RelativeError(fused.normed, normed), 4e-3);
      const Tensors given = {at::randn_like(fused.sum),
                             at::randn_like(fused.normed)};
      torch::autograd::backward({fused.sum, fused.normed}, given);
      torch::autograd::backward({sum, normed}, given);
      for (int i = 0; i < 4; ++i) {
        if (!inputs[i].defined()) continue;
        EXPECT_LT(RelativeError(inputs[i].grad(), wide[i].grad()),
                  i == 1 ? 4e-3 : 1e-4);
      }
    }
  }
}

TEST_F(OnCuda, DeterministicResizingIsTheUsualOne) {
  const at::Tensor x = Leaf({2, 3, 5, 7}, at::kDouble);
  for (const auto kind : {Interpolation::kBilinear, Interpolation::kBicubic}) {
    const at::Tensor expected = Resize(x, {10, 4}, kind);
    const ScopedSwitches switches(Deterministic());
    EXPECT_LT(RelativeError(Resize(x, {10, 4}, kind), expected), 1e-12);
  }
}

struct Trained {
  TensorDict weights;
  bool replayed = false;
};

Trained TrainEntry(const ZooEntry& entry, TrainerConfig::Precision precision,
                   bool cuda_graph) {
  at::manual_seed(1);
  const auto model = std::dynamic_pointer_cast<Model>(entry.build());
  if (model == nullptr) return {};
  model->Init(Gpu(0), at::kFloat);
  const auto learner = OrThrow(Learner::Create(
      model,
      {.optimizer = OrThrow(ParseConfig<OptimizerConfig>("[sconce.adamw] {}")),
       .precision = precision,
       .cuda_graph = cuda_graph}));
  const TensorDict first = entry.make_batch();
  Trained trained;
  for (int step = 0; step < 6; ++step) {
    TensorDict batch = first;
    batch.Transform([&](const std::string& /*name*/, const at::Tensor& tensor) {
      return model->TensorTo(tensor.roll(step, 0));
    });
    trained.replayed = !OperationsOf([&] {
                          learner->Step(batch, 0, step);
                        }).contains("torch::autograd::AccumulateGrad");
  }
  trained.weights = FindParameters(*model);
  trained.weights.Merge(FindBuffers(*model));
  return trained;
}

TEST_F(OnCuda, TheZooIsDeterministicAndItsGraphsChangeNoBit) {
  setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*replace=*/0);
  const ScopedSwitches switches(Deterministic());
  int replayed = 0;
  for (const auto precision :
       {TrainerConfig::FP32, TrainerConfig::BF16_MIXED}) {
    for (const std::string& name : Zoo::Global().names()) {
      SCOPED_TRACE(name + " in " + TrainerConfig::Precision_Name(precision));
      const ZooEntry& entry = *OrThrow(Zoo::Global().Find(name));
      EXPECT_OK(CatchAsStatus([&] {
        const Trained eager = TrainEntry(entry, precision, false);
        const Trained graphed = TrainEntry(entry, precision, true);
        replayed += graphed.replayed ? 1 : 0;
        if (!graphed.replayed) std::cout << "Not replayed: " << name << '\n';
        for (const auto& [path, value] : eager.weights)
          TORCH_CHECK(graphed.weights.at(path).equal(value), path, " differs");
      }));
    }
  }
  EXPECT_GT(replayed, Zoo::Global().names().size());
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
