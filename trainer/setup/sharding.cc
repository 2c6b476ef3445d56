#include "sconce/trainer/setup/sharding.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "sconce/base/status.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/config/slot.h"
#include "sconce/modules/tree/patterns.h"
#include "sconce/trainer/custom_step.h"
#include "sconce/trainer/distributed/model_shards.h"
#include "sconce/trainer/optim/optimizer.h"
#include "sconce/trainer/run/checkpoint_parts.h"
#include "sconce/trainer/run/rank_states.h"

namespace sconce::internal {
namespace {

void Refuse(bool condition, std::string_view what) {
  TORCH_CHECK(!condition, "trainer.strategy=fsdp does not work with ", what,
              "; use ddp");
}

}  // namespace

void CheckCanShard(const ExperimentConfig& config, bool own_loop) {
  const TrainerConfig& trainer = config.trainer();
  Refuse(own_loop, "a Session, whose loop calls the model itself");
  Refuse(OrThrow(SlotChoice(config.model()))->name() == "given_model",
         "a model that is built already, as an Experiment's is");
  Refuse(trainer.sync_batchnorm(), "trainer.sync_batchnorm");
  Refuse(trainer.auto_lr_find(), "trainer.auto_lr_find");
  Refuse(trainer.auto_scale_batch_size() != TrainerConfig::NO_SCALING,
         "trainer.auto_scale_batch_size");
  Refuse(std::ranges::any_of(config.surgery(), &SurgeryConfig::has_replace),
         "surgery that replaces a module");
  for (const TapConfig& tap : config.taps()) {
    Refuse(MatchesPath(tap.path(), "trainer/backward") ||
               MatchesPath(tap.path(), "trainer/update"),
           "taps on trainer/backward or trainer/update");
  }
}

void CheckCanTrainShards(const Components& run) {
  Refuse(dynamic_cast<CustomStep*>(run.model.get()) != nullptr, "a CustomStep");
  for (const OptimizerSet::Member& member :
       run.learner->optimizers().members()) {
    Refuse(
        dynamic_cast<ElementwiseOptimizer*>(member.optimizer.get()) == nullptr,
        "this " + member.field +
            "optimizer, which needs whole tensors, unlike adamw, adam, sgd, "
            "rmsprop and adagrad");
  }
}

ResumePoint WithOwnShards(ResumePoint resume, const Components& run,
                          FileSystem& files) {
  const ModelShards& shards = *ModelShards::Of(*run.model);
  run.strategy->WithPaging([&] {
    for (auto& [name, part] : resume.checkpoint.parts) {
      if (name == kModelPart || name == kModelStatePart) continue;
      TensorFile common =
          IsLargePart(name)
              ? OrThrow(ReadCheckpoint(files, resume.path, {.parts = {name}}))
                    .parts.at(name)
              : std::exchange(part, {});
      shards.KeepOwnShards(common);
      const bool has_own = !part.tensors.empty() || !part.metadata.empty();
      part = has_own ? WithJoinedTensors(part, common) : common;
    }
  });
  return resume;
}

}  // namespace sconce::internal
