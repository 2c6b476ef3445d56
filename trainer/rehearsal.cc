#include "sconce/trainer/rehearsal.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/status.h"
#include "sconce/modules/updateable.h"
#include "sconce/trainer/data/batches.h"
#include "sconce/trainer/evaluation.h"
#include "sconce/trainer/scheduled_surgery.h"
#include "sconce/trainer/threads.h"

namespace sconce::internal {
namespace {

// One batch, gathered beforehand so that gathering is not measured.
class FixedBatch : public Dataset {
 public:
  FixedBatch(Dataset& source, std::int64_t batch_size)
      : size_(std::min(batch_size, source.size())),
        batch_(GatherRange(source, 0, size_)) {
    Object::Init(source.device(), source.dtype());
  }

  std::int64_t size() const override { return size_; }
  TensorDict Gather(const BatchRequest& /*request*/) override { return batch_; }

 private:
  std::int64_t size_;
  TensorDict batch_;
};

}  // namespace

Trial TryOneBatch(Model& model, DataModule& data, std::int64_t batch_size) {
  std::optional<FixedBatch> batch;
  OrThrow(WithContext(
      CatchAsStatus([&] { batch.emplace(*data.splits().train, batch_size); }),
      "data"));
  Trial trial;
  const auto evaluate = [&] {
    for (const auto& [name, value] : Evaluate(
             model, *batch, {.prefix = "val/", .batch_size = batch_size})) {
      trial.metric_names.insert(name);
    }
  };
  OrThrow(WithContext(CatchAsStatus([&] {
                        trial.largest_operation = LargestOperation(evaluate);
                      }),
                      "model: does not fit the data"));
  return trial;
}

void CheckMonitoredMetric(const CheckpointConfig& config, const Trial& trial,
                          const DataModule& data) {
  // Without validation, the default just ranks nothing.
  if (config.monitor() == CheckpointConfig::default_instance().monitor())
    return;
  std::set<std::string> names = {"train/loss"};
  if (data.splits().val != nullptr) {
    names.insert(trial.metric_names.begin(), trial.metric_names.end());
  }
  if (names.contains(config.monitor())) return;
  throw StatusError(absl::InvalidArgumentError(
      absl::StrCat("checkpoint.monitor: this run has no \"", config.monitor(),
                   "\"; it has ", absl::StrJoin(names, ", "))));
}

void RehearseSurgery(const ExperimentConfig& config, Model& spare,
                     DataModule& data, std::int64_t step,
                     std::int64_t steps_per_epoch) {
  const auto update = [&](std::int64_t to_step) {
    UpdateTree(spare, to_step / steps_per_epoch, to_step,
               /*on_load_weights=*/true);
  };
  std::set<std::int64_t> steps;
  for (const SurgeryConfig& surgery : config.surgery()) {
    if (surgery.step() >= step) steps.insert(surgery.step());
  }
  for (const std::int64_t due : steps) {
    if (due > 0) update(due - 1);
    ApplySurgeryDueAt(due, config.surgery(), spare);
    update(due);
    TORCH_CHECK(
        std::ranges::any_of(spare.parameters(), &at::Tensor::requires_grad),
        "the surgery at step ", due, " leaves no parameter to train");
    OrThrow(WithContext(CatchAsStatus([&] {
                          TryOneBatch(spare, data, config.data().batch_size());
                        }),
                        absl::StrCat("after the surgery at step ", due)));
  }
}

}  // namespace sconce::internal
