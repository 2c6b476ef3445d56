#include "sconce/trainer/state/save_and_resume.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/assign.h"
#include "sconce/checkpoint/formats/tensor_file.h"
#include "sconce/checkpoint/state.h"
#include "sconce/config/diff.h"
#include "sconce/config/print.h"
#include "sconce/trainer/data/loader/batch_source.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/learner.h"
#include "sconce/trainer/load/saved_model.h"
#include "sconce/trainer/optim/schedule.pb.h"
#include "sconce/trainer/options/lightning_options.h"
#include "sconce/trainer/options/rank_counts.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/run/checkpoint_parts.h"

namespace sconce::internal {
namespace {

std::string OptimizerPart(std::size_t index) {
  return index == 0 ? kOptimizerPart
                    : absl::StrCat(kExtraOptimizerPart, index - 1);
}

StateRegistry LearnerState(Learner& learner) {
  StateRegistry state;
  learner.DeclareState(state);
  return state;
}

// It is named for the kind of device, so that another kind passes over it.
StateRegistry DeviceRandom(at::Device device) {
  StateRegistry state;
  if (device.is_cpu()) return state;
  state.Add(
      c10::DeviceTypeName(device.type(), /*lower_case=*/true),
      [device] { return DeviceRandomState(device); },
      [device](const at::Tensor& saved) {
        SetDeviceRandomState(device, saved);
      });
  return state;
}

StateRegistry TrainerState(const Components& run, LoopState& loop,
                           RunRecord& record, bool weights_only) {
  StateRegistry state;
  record.DeclareState(state);
  loop.latest.DeclareState(state);
  if (weights_only) return state;
  loop.DeclareState(state);
  state.Add("random/cpu", RandomState, SetRandomState);
  DeclareTreeState(run.data->module(), state.Scope("data"));
  run.callbacks->DeclareState(state);
  return state;
}

bool SameSchedule(const ExperimentConfig& a, const ExperimentConfig& b) {
  ScheduleConfig stretched = a.schedule();
  stretched.clear_total_steps();
  if (b.schedule().has_total_steps())
    stretched.set_total_steps(b.schedule().total_steps());
  return DiffConfigs(stretched, b.schedule()).empty();
}

// Their state fits neither other callbacks nor other learning rates.
bool CallbacksFit(const ExperimentConfig& former,
                  const ExperimentConfig& config) {
  const auto same = [](const auto& a, const auto& b) {
    return DiffConfigs(a, b).empty();
  };
  return same(former.optimizer(), config.optimizer()) &&
         SameSchedule(former, config) &&
         std::ranges::equal(CallbacksOf(former.trainer()),
                            CallbacksOf(config.trainer()), same,
                            &NamedCallback::config, &NamedCallback::config);
}

// A branch's main schedule may be another, with other state or none.
void RestoreLearner(const Checkpoint& checkpoint, bool has_same_schedule,
                    Learner& learner) {
  const auto members = learner.optimizers().members();
  for (std::size_t i = 0; i < members.size(); ++i) {
    const auto part = checkpoint.parts.find(OptimizerPart(i));
    TORCH_CHECK(part != checkpoint.parts.end(), "it has no ", OptimizerPart(i));
    OrThrow(WithContext(members[i].optimizer->Restore(part->second.tensors),
                        part->first));
  }
  if (has_same_schedule) {
    RestorePart(checkpoint, kLearnerPart, LearnerState(learner));
  } else if (checkpoint.parts.contains(kLearnerPart)) {
    StateRegistry main_schedule = LearnerState(learner).Scope("schedules/0");
    const TensorFile fresh = OrThrow(main_schedule.Capture());
    OrThrow(LearnerState(learner).Restore(checkpoint.parts.at(kLearnerPart),
                                          Strictness::kLenient));
    OrThrow(main_schedule.Restore(fresh));
  }
}

}  // namespace

Checkpoint CaptureRun(const Components& run, LoopState& state,
                      bool weights_only) {
  Checkpoint checkpoint = CaptureModel(*run.model, state.progress);
  RunRecord record = {PrintConfig(run.schedule_lengths->AppliedTo(run.config)),
                      run.data->fingerprint()};
  CapturePart(TrainerState(run, state, record, weights_only), kTrainerPart,
              checkpoint);
  if (weights_only) return checkpoint;
  const auto members = run.learner->optimizers().members();
  for (std::size_t i = 0; i < members.size(); ++i)
    checkpoint.parts[OptimizerPart(i)].tensors = members[i].optimizer->State();
  CapturePart(LearnerState(*run.learner), kLearnerPart, checkpoint);
  CapturePart(DeviceRandom(run.model->device()), kDeviceRandomPart, checkpoint);
  CapturePart(run.user_state, kUserPart, checkpoint);
  run.callbacks->Save(checkpoint);
  run.schedule_lengths->Save(run.data->plan(), checkpoint);
  // A part is a file to write and to sync, so these are there only if needed.
  if (!run.config.trainer().max_time().empty())
    CapturePart(state.Clock(), kClockPart, checkpoint);
  if (run.data->batches().stream_offset() != 0)
    CapturePart(run.data->batches().State(), kStreamPart, checkpoint);
  return checkpoint;
}

void ResumeRun(const ResumePoint& resume, const Components& run,
               LoopState& state) {
  const Checkpoint& checkpoint = resume.checkpoint;
  const ExperimentConfig& former = resume.former;
  const auto has = [&](const char* part) {
    return checkpoint.parts.contains(part);
  };
  ReplayData(checkpoint, run.data->module());
  RestoreLearner(checkpoint, SameSchedule(former, run.config), *run.learner);
  RestorePart(checkpoint, kUserPart, run.user_state);
  // This comes after whatever may draw numbers, since it has the random state.
  RunRecord record;
  OrThrow(WithContext(TrainerState(run, state, record, /*weights_only=*/false)
                          .Restore(MigratedTrainerPart(checkpoint))
                          .status(),
                      kTrainerPart));
  if (has(kDeviceRandomPart)) {
    OrThrow(WithContext(DeviceRandom(run.model->device())
                            .Restore(checkpoint.parts.at(kDeviceRandomPart),
                                     Strictness::kLenient)
                            .status(),
                        kDeviceRandomPart));
  }
  state.elapsed_seconds = state.train_seconds;
  if (has(kClockPart)) RestorePart(checkpoint, kClockPart, state.Clock());

  // Callbacks that had stopped the run would stop its branch too.
  const bool afresh = resume.is_branch() && (state.stop_requested ||
                                             !CallbacksFit(former, run.config));
  run.callbacks->Restore(checkpoint, afresh, *run.model);
  // A request that no callback of the config can have made stands.
  if (afresh && !former.trainer().callbacks().empty())
    state.stop_requested = false;
  if (resume.is_branch()) state.ended_step = -1;
  // A branch's folder has none of the checkpoints that earned the scores, and
  // other validation samples would have given others.
  const std::uint64_t scored_on = record.fingerprint.val_digest;
  if (resume.is_branch() ||
      (scored_on != 0 && scored_on != run.data->val_digest()))
    state.best_scores.clear();

  BatchSource& batches = run.data->batches();
  if (has(kStreamPart)) RestorePart(checkpoint, kStreamPart, batches.State());
  batches.FollowChangeOfRanks(state.progress, ShareCount(former.trainer()));
  // Data that is built again may have shrunk.
  Progress& at = state.progress;
  if (at.position > 0 &&
      at.position >= batches.epoch().samples.value_or(at.position + 1))
    at = {.step = at.step, .epoch = at.epoch + 1};
}

}  // namespace sconce::internal
