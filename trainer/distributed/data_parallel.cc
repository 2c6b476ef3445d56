#include "sconce/trainer/distributed/data_parallel.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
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
#include "sconce/trainer/device/devices.h"
#include "sconce/trainer/distributed/distributed.h"
#include "sconce/trainer/distributed/launch/cluster.h"
#include "sconce/trainer/distributed/messages.h"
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

// Each rank measures how busy the GPUs are at another moment, so those of one
// machine take the order of its first.
void AgreeOnGpuOrder(Ranks& ranks) {
  std::array<char, 256> host = {};
  gethostname(host.data(), host.size() - 1);
  const std::vector<std::string> machines = ranks.AllGather(absl::StrCat(
      host.data(), " ",
      absl::NullSafeStringView(std::getenv("CUDA_VISIBLE_DEVICES"))));
  const std::vector<std::string> orders = ranks.AllGather(
      std::string(LeastUsedGpus().begin(), LeastUsedGpus().end()));
  const std::string& order =
      orders[std::ranges::find(machines, machines[ranks.rank()]) -
             machines.begin()];
  SetLeastUsedGpus({order.begin(), order.end()});
}

// Every rank holds the whole model, and the ranks add up their gradients.
class DataParallel final : public Strategy {
 public:
  DataParallel(const RankPlace& place, const TrainerConfig& config)
      : ranks_(place, RankTimeout(config)),
        sync_batchnorm_(config.sync_batchnorm()),
        bucket_bytes_(BucketBytes(config)) {}

  Ranks& ranks() { return ranks_; }
  int rank() const override { return ranks_.rank(); }
  int size() const override { return ranks_.size(); }

  std::vector<std::int64_t> Max(std::vector<std::int64_t> numbers) override {
    const TimedSection section("ranks");
    return ranks_.Max(std::move(numbers));
  }

  std::string Broadcast(std::string bytes) override {
    return ranks_.Broadcast(std::move(bytes));
  }

  void BroadcastState(StateRegistry state) override {
    TensorFile file = OrThrow(state.Capture());
    ShareFile(ranks_, file);
    if (!is_rank_zero()) OrThrow(state.Restore(file));
  }

  void BroadcastCheckpoint(Checkpoint& checkpoint) override {
    std::vector<std::string> names;
    names.reserve(checkpoint.parts.size());
    for (const auto& [name, part] : checkpoint.parts) names.push_back(name);
    StateRegistry outline;
    outline.Add("step", &checkpoint.step);
    outline.Add("epoch", &checkpoint.epoch);
    outline.Add("parts", &names);
    BroadcastState(outline);
    for (const std::string& name : names)
      ShareFile(ranks_, checkpoint.parts[name]);
  }

  void BroadcastWeights(Model& model) override {
    std::vector<at::Tensor> tensors;
    for (const NamedNode& member : ListTree(AsTreeNode(model))) {
      const torch::nn::Module* const module = member.node.module;
      if (module == nullptr) continue;
      for (const auto& own :
           {module->parameters(false), module->buffers(false)})
        tensors.insert(tensors.end(), own.begin(), own.end());
    }
    ShareIfAlike(ranks_, std::move(tensors));
  }

  void BroadcastBuffers(Model& model) override {
    const TimedSection section("ranks");
    std::vector<at::Tensor> buffers = model.buffers();
    if (!buffers.empty()) ShareIfAlike(ranks_, std::move(buffers));
  }

  std::vector<std::string> AllGather(const std::string& bytes) override {
    return ranks_.AllGather(bytes);
  }

  std::vector<TensorFile> AllGatherTensors(const TensorFile& mine) override {
    return DecodeAll(ranks_.AllGather(EncodeMessage(mine)));
  }

  std::vector<TensorFile> GatherTensors(const TensorFile& mine) override {
    return DecodeAll(ranks_.Gather(EncodeMessage(mine)));
  }

  void Average(Metrics& metrics) override {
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
  void FollowParameters(Model& model) override {
    if (!device_.has_value()) {
      device_ = model.device();
      ranks_.Open(Ranks::Channel::kGradients, *device_);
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

  void Forward(const SizedBatch& batch,
               absl::FunctionRef<void()> forward) override {
    std::optional<SyncBatchNorm> synchronised;
    if (sync_batchnorm_) synchronised.emplace(ranks_, batch.fraction, unit_);
    forward();
  }

  // A batch without tensors stands for none.
  Loss Differentiate(Parameters parameters, std::span<const SizedBatch> batches,
                     Passes passes) override {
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
      Forward(batch, [&] {
        objective = own.Add(passes.forward(batch.tensors), batch);
      });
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

  absl::Status Fail(const absl::Status& error) override {
    return ranks_.Fail(error);
  }

  bool IsLostRank(const absl::Status& error) const override {
    return absl::IsUnavailable(error);
  }

 private:
  struct Known {
    at::Tensor parameter;
    std::vector<std::int64_t> sizes;
  };

  // Each rank would choose rows by its own samples and random numbers.
  void FollowRows(Model& model) {
    row_arbiters_.clear();
    for (const auto& [name, tensor] : StateDict(model)) {
      if (!IsGrowable(tensor)) continue;
      row_arbiters_.push_back(BeforeRowChange(tensor, [this](
                                                          RowChange& change) {
        TensorFile file = {.tensors = {{"keep", change.keep.cpu()},
                                       {"appended", change.appended.cpu()}}};
        ShareFile(ranks_, file);
        change.keep = file.tensors.at("keep");
        change.appended = file.tensors.at("appended");
      }));
    }
  }

  GradientReducer& ReducerFor(const std::string& name,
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
          std::make_unique<GradientReducer>(ranks_, bucket_bytes_, overlaps);
    reducer->Follow(trained);
    return *reducer;
  }

  Ranks ranks_;
  bool sync_batchnorm_;
  std::size_t bucket_bytes_;
  // It is the model's, once there is one.
  std::optional<at::Device> device_;
  std::vector<Known> known_;
  std::vector<std::shared_ptr<void>> row_arbiters_;
  std::map<std::string, std::unique_ptr<GradientReducer>> reducers_;
  // This rank's gradients are divided by it in the step under way.
  std::shared_ptr<at::Tensor> unit_ = std::make_shared<at::Tensor>();
};

}  // namespace

std::shared_ptr<Strategy> JoinRanks(const TrainerConfig& config) {
  const RankPlace place = LocateRank(config);
  SetThisRank(place);
  if (place.size == 1) {
    TORCH_CHECK(LocalProcessCount(config) == 1 && config.num_nodes() <= 1,
                "trainer.devices or trainer.num_nodes asks for several ranks, "
                "but this is one process; start it with a launcher, or "
                "call LaunchRanks in its main");
    return Strategy::SingleProcess();
  }
  // This comes first, so that an absent GPU is this rank's error, and no
  // mystery to all.
  CheckHasDevice(config);
  const auto strategy = std::make_shared<DataParallel>(place, config);
  if (strategy->Any(config.auto_select_gpus()))
    AgreeOnGpuOrder(strategy->ranks());
  return strategy;
}

}  // namespace sconce::internal
