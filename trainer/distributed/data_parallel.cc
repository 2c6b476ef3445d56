#include "sconce/trainer/distributed/data_parallel.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "sconce/modules/tree/tree.h"
#include "sconce/trainer/distributed/messages.h"
#include "sconce/trainer/distributed/reducer.h"
#include "sconce/trainer/distributed/sync_batch_norm.h"
#include "sconce/trainer/optim/accumulated_loss.h"
#include "sconce/trainer/profiling/sections.h"

namespace sconce::internal {
namespace {

std::size_t BucketBytes(const TrainerConfig& config) {
  constexpr double kUsualMib = 25;
  return static_cast<std::size_t>(0x1p20 * (config.has_gradient_bucket_mib()
                                                ? config.gradient_bucket_mib()
                                                : kUsualMib));
}

void ShareIfAlike(Ranks& ranks, std::vector<at::Tensor> tensors) {
  std::int64_t elements = 0;
  for (const at::Tensor& tensor : tensors) elements += tensor.numel();
  const auto extremes = ranks.Max({elements, -elements});
  TORCH_CHECK(extremes[0] == -extremes[1],
              "the ranks' models differ: they have ", -extremes[1], " to ",
              extremes[0], " values to share");
  ShareTensors(ranks, std::move(tensors));
}

}  // namespace

void ShareWeights(Ranks& ranks, Model& model) {
  std::vector<at::Tensor> tensors;
  for (const NamedNode& member : ListTree(AsTreeNode(model))) {
    const torch::nn::Module* const module = member.node.module;
    if (module == nullptr) continue;
    for (const auto& own : {module->parameters(false), module->buffers(false)})
      tensors.insert(tensors.end(), own.begin(), own.end());
  }
  ShareIfAlike(ranks, std::move(tensors));
}

DataParallel::DataParallel(Ranks& ranks, Model& model,
                           const TrainerConfig& config)
    : ranks_(ranks),
      model_(model),
      sync_batchnorm_(config.sync_batchnorm()),
      bucket_bytes_(BucketBytes(config)) {
  ranks_.Open(Ranks::Channel::kGradients, model.device());
}

DataParallel::~DataParallel() = default;

void DataParallel::FollowParameters() {
  const std::vector<at::Tensor> now = model_.parameters();
  const auto same = [](const Known& known, const at::Tensor& parameter) {
    return known.parameter.is_same(parameter) &&
           parameter.sizes() == known.sizes;
  };
  if (std::ranges::equal(known_, now, same)) return;
  known_.clear();
  for (const at::Tensor& parameter : now)
    known_.push_back({parameter, parameter.sizes().vec()});
  ShareWeights(ranks_, model_);
}

void DataParallel::ShareBuffers() {
  const TimedSection section("ranks");
  std::vector<at::Tensor> buffers = model_.buffers();
  if (!buffers.empty()) ShareIfAlike(ranks_, std::move(buffers));
}

void DataParallel::Forward(const SizedBatch& batch,
                           absl::FunctionRef<void()> forward) {
  std::optional<SyncBatchNorm> synchronised;
  if (sync_batchnorm_) synchronised.emplace(ranks_, batch.fraction, unit_);
  forward();
}

Loss DataParallel::Differentiate(const std::string& name,
                                 const TensorDict& parameters,
                                 std::span<const SizedBatch> window,
                                 Passes passes) {
  GradientReducer& reducer = ReducerFor(name, parameters);
  TORCH_CHECK(
      !sync_batchnorm_ || std::ranges::none_of(window, &TensorDict::empty,
                                               &SizedBatch::tensors),
      "with trainer.sync_batchnorm, every rank needs a batch; give one "
      "that should not count a fraction of 0");
  AccumulatedLoss own(window.size());
  *unit_ = at::Tensor();
  at::Tensor objective;
  for (const SizedBatch& batch : window) {
    if (batch.tensors.empty()) continue;
    if (objective.defined()) passes.backward(std::exchange(objective, {}));
    Forward(batch,
            [&] { objective = own.Add(passes.forward(batch.tensors), batch); });
    *unit_ = own.guess();
  }
  const at::Tensor sums =
      objective.defined()
          ? at::stack({own.sum(), own.total()})
          : at::zeros({2}, at::dtype(at::kDouble).device(model_.device()));
  reducer.Reduce(own.guess(), sums, [&] {
    if (objective.defined()) passes.backward(objective);
  });

  const TimedSection section("ranks");
  const at::Tensor joined = reducer.Finish();
  return {.value = joined[0] / joined[1], .weight = joined[1]};
}

GradientReducer& DataParallel::ReducerFor(const std::string& name,
                                          const TensorDict& parameters) {
  std::vector<at::Tensor> trained;
  for (const auto& [path, parameter] : parameters) {
    if (parameter.requires_grad()) trained.push_back(parameter);
  }
  std::unique_ptr<GradientReducer>& reducer = reducers_[name];
  // NCCL may deadlock if ranks interleave two groups' messages differently.
  const bool overlaps = !sync_batchnorm_ || model_.device().is_cpu();
  if (reducer == nullptr)
    reducer =
        std::make_unique<GradientReducer>(ranks_, bucket_bytes_, overlaps);
  reducer->Follow(trained);
  return *reducer;
}

}  // namespace sconce::internal
