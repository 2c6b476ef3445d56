#include "sconce/trainer/distributed/fsdp/fully_sharded.h"

#include <ATen/ATen.h>

#include <memory>
#include <span>
#include <vector>

#include "sconce/modules/tree/module_records.h"
#include "sconce/trainer/device/precision.h"
#include "sconce/trainer/distributed/fsdp/pager.h"
#include "sconce/trainer/optim/accumulated_loss.h"
#include "sconce/trainer/optim/gradients.h"
#include "sconce/trainer/profiling/sections.h"

namespace sconce::internal {
namespace {

ShardedModel& ShardsOf(Model& model) {
  return dynamic_cast<ShardedModel&>(*ModelShards::Of(model));
}

}  // namespace

FullySharded::FullySharded(const RankPlace& place, const TrainerConfig& config)
    : DataParallel(place, config),
      options_{.blocks = {config.blocks().begin(), config.blocks().end()},
               .bucket_bytes = bucket_bytes(),
               .compute_type = ComputeType(config.precision())} {}

void FullySharded::WithPaging(absl::FunctionRef<void()> work) {
  Pager::Run(*ranks(), work);
}

void FullySharded::Shard(Model& model) {
  RecordsOf(&model)->shards =
      std::make_shared<ShardedModel>(model, ranks(), options_);
}

void FullySharded::FollowParameters(Model& model) {
  model_ = &model;
  ShardsOf(model).CheckFits(model);
  DataParallel::FollowParameters(model);
}

// A batch without tensors stands for none.
Loss FullySharded::Differentiate(Parameters parameters,
                                 std::span<const SizedBatch> batches,
                                 Passes passes) {
  ShardedModel& shards = ShardsOf(*model_);
  AccumulatedLoss own(batches.size());
  shards.Run(
      [&] {
        for (const SizedBatch& batch : batches) {
          if (batch.tensors.empty()) continue;
          shards.schedule().Backward(
              own.Add(passes.forward(batch.tensors), batch), passes.backward);
        }
      },
      &own.guess());

  const TimedSection section("ranks");
  const at::NoGradGuard no_grad;
  const at::Tensor sums =
      own.sum().defined()
          ? at::stack({own.sum(), own.total()})
          : at::zeros({2}, at::dtype(at::kDouble).device(model_->device()));
  ranks()->StartSum(sums)();
  const at::Tensor total = sums[1];
  const std::vector<at::Tensor> gradients = GradientValues(parameters.list());
  if (!gradients.empty())
    at::_foreach_mul_(gradients, at::where(total != 0, total.reciprocal(), 0));
  return {.value = sums[0] / total, .weight = total};
}

}  // namespace sconce::internal
