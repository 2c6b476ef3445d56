#include "sconce/trainer/distributed/data_parallel.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "sconce/base/status.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/formats/tensor_file.h"
#include "sconce/checkpoint/state.h"
#include "sconce/modules/find.h"
#include "sconce/modules/model.h"
#include "sconce/modules/tree/row_changes.h"
#include "sconce/modules/tree/tree.h"
#include "sconce/modules/updateable.h"
#include "sconce/trainer/distributed/messages.h"
#include "sconce/trainer/distributed/model_shards.h"
#include "sconce/trainer/distributed/ranks.h"
#include "sconce/trainer/distributed/reducer.h"
#include "sconce/trainer/distributed/sync_batch_norm.h"
#include "sconce/trainer/optim/accumulated_loss.h"
#include "sconce/trainer/options/rank_counts.h"
#include "sconce/trainer/plugin.h"
#include "sconce/trainer/profiling/sections.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/sized_batch.h"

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

DataParallel::DataParallel(const RankPlace& place, const TrainerConfig& config)
    : ranks_(std::make_shared<Ranks>(place, RankTimeout(config))),
      sync_batchnorm_(config.sync_batchnorm()),
      bucket_bytes_(BucketBytes(config)) {}

std::vector<std::int64_t> DataParallel::Max(std::vector<std::int64_t> numbers) {
  const TimedSection section("ranks");
  return ranks_->Max(std::move(numbers));
}

std::string DataParallel::Broadcast(std::string bytes) {
  return ranks_->Broadcast(std::move(bytes));
}

void DataParallel::BroadcastState(StateRegistry state) {
  TensorFile file = OrThrow(state.Capture());
  ShareFile(*ranks_, file);
  if (!is_rank_zero()) OrThrow(state.Restore(file));
}

void DataParallel::BroadcastCheckpoint(Checkpoint& checkpoint) {
  std::vector<std::string> names;
  names.reserve(checkpoint.parts.size());
  for (const auto& [name, part] : checkpoint.parts) names.push_back(name);
  StateRegistry outline;
  outline.Add("step", &checkpoint.step);
  outline.Add("epoch", &checkpoint.epoch);
  outline.Add("parts", &names);
  BroadcastState(outline);
  for (const std::string& name : names)
    ShareFile(*ranks_, checkpoint.parts[name]);
}

void DataParallel::BroadcastWeights(Model& model) {
  std::vector<at::Tensor> tensors;
  for (const NamedNode& member : ListTree(AsTreeNode(model))) {
    const torch::nn::Module* const module = member.node.module;
    if (module == nullptr) continue;
    for (const auto& own : {module->parameters(false), module->buffers(false)})
      tensors.insert(tensors.end(), own.begin(), own.end());
  }
  std::erase_if(tensors, [&](const at::Tensor& tensor) {
    return WholeNumel(model, tensor) != tensor.numel();
  });
  ShareIfAlike(*ranks_, std::move(tensors));
}

void DataParallel::BroadcastBuffers(Model& model) {
  const TimedSection section("ranks");
  std::vector<at::Tensor> buffers = model.buffers();
  if (!buffers.empty()) ShareIfAlike(*ranks_, std::move(buffers));
}

std::vector<std::string> DataParallel::AllGather(const std::string& bytes) {
  return ranks_->AllGather(bytes);
}

std::vector<TensorFile> DataParallel::AllGatherTensors(const TensorFile& mine) {
  return DecodeAll(ranks_->AllGather(EncodeMessage(mine)));
}

std::vector<TensorFile> DataParallel::GatherTensors(const TensorFile& mine) {
  return DecodeAll(ranks_->Gather(EncodeMessage(mine)));
}

void DataParallel::Average(Metrics& metrics) {
  if (!Any(!metrics.empty())) return;
  TensorFile own;
  for (const auto& [name, value] : metrics)
    own.tensors.Set(name, at::scalar_tensor(value, at::kDouble));
  std::map<std::string, std::pair<double, int>> sums;
  for (const TensorFile& file : AllGatherTensors(own)) {
    for (const auto& [name, value] : file.tensors) {
      sums[name].first += value.item<double>();
      ++sums[name].second;
    }
  }
  for (const auto& [name, sum] : sums) metrics[name] = sum.first / sum.second;
}

// Each rank has drawn its own new parameters, so all take rank 0's.
void DataParallel::FollowParameters(Model& model) {
  if (!device_.has_value()) {
    device_ = model.device();
    ranks_->Open(Ranks::Channel::kGradients, *device_);
  }
  const std::vector<at::Tensor> now = model.parameters();
  const auto same = [](const Known& known, const at::Tensor& parameter) {
    return known.parameter.is_same(parameter) &&
           parameter.sizes() == known.sizes;
  };
  if (std::ranges::equal(known_, now, same)) return;
  known_.clear();
  for (const at::Tensor& parameter : now)
    known_.push_back({parameter, parameter.sizes().vec()});
  BroadcastWeights(model);
  FollowRows(model);
}

void DataParallel::Forward(const SizedBatch& batch,
                           absl::FunctionRef<void()> forward) {
  std::optional<SyncBatchNorm> synchronised;
  if (sync_batchnorm_) synchronised.emplace(*ranks_, batch.fraction, unit_);
  forward();
}

// A batch without tensors stands for none.
Loss DataParallel::Differentiate(Parameters parameters,
                                 std::span<const SizedBatch> batches,
                                 Passes passes) {
  GradientReducer& reducer = ReducerFor(parameters.name, parameters.list());
  TORCH_CHECK(
      !sync_batchnorm_ || std::ranges::none_of(batches, &TensorDict::empty,
                                               &SizedBatch::tensors),
      "with trainer.sync_batchnorm, every rank needs a batch; give one "
      "that should not count a fraction of 0");
  AccumulatedLoss own(batches.size());
  *unit_ = at::Tensor();
  at::Tensor objective;
  for (const SizedBatch& batch : batches) {
    if (batch.tensors.empty()) continue;
    if (objective.defined()) passes.backward(std::exchange(objective, {}));
    Forward(batch,
            [&] { objective = own.Add(passes.forward(batch.tensors), batch); });
    *unit_ = own.guess();
  }
  const at::Tensor sums =
      objective.defined()
          ? at::stack({own.sum(), own.total()})
          : at::zeros({2}, at::dtype(at::kDouble).device(device_));
  reducer.Reduce(own.guess(), sums, [&] {
    if (objective.defined()) passes.backward(objective);
  });

  const TimedSection section("ranks");
  const at::Tensor joined = reducer.Finish();
  return {.value = joined[0] / joined[1], .weight = joined[1]};
}

absl::Status DataParallel::Fail(const absl::Status& error) {
  return ranks_->Fail(error);
}

bool DataParallel::IsLostRank(const absl::Status& error) const {
  return absl::IsUnavailable(error);
}

// Each rank would choose rows by its own samples and random numbers.
void DataParallel::FollowRows(Model& model) {
  row_arbiters_.clear();
  for (const auto& [name, tensor] : StateDict(model)) {
    if (!IsGrowable(tensor)) continue;
    row_arbiters_.push_back(BeforeRowChange(tensor, [this](RowChange& change) {
      TensorFile file = {.tensors = {{"keep", change.keep.cpu()},
                                     {"appended", change.appended.cpu()}}};
      ShareFile(*ranks_, file);
      change.keep = file.tensors.at("keep");
      change.appended = file.tensors.at("appended");
    }));
  }
}

GradientReducer& DataParallel::ReducerFor(const std::string& name,
                                          const TensorDict& parameters) {
  std::vector<at::Tensor> trained;
  for (const auto& [path, parameter] : parameters) {
    if (parameter.requires_grad()) trained.push_back(parameter);
  }
  std::unique_ptr<GradientReducer>& reducer = reducers_[name];
  // NCCL may deadlock if ranks interleave two groups' messages differently.
  const bool overlaps = !sync_batchnorm_ || device_ == at::Device(at::kCPU);
  if (reducer == nullptr)
    reducer =
        std::make_unique<GradientReducer>(*ranks_, bucket_bytes_, overlaps);
  reducer->Follow(trained);
  return *reducer;
}

}  // namespace sconce::internal
