#include "sconce/trainer/state/training_data.h"

#include <cstdint>
#include <memory>
#include <utility>

#include "sconce/modules/data_spec.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/evaluate/evaluation.h"

namespace sconce::internal {

TrainingData::TrainingData(LoadedData loaded, const ExperimentConfig& config,
                           int rank)
    : loaded_(std::move(loaded)) {
  MakePlan(config, rank);
}

void TrainingData::MakePlan(const ExperimentConfig& config, int rank) {
  batches_ = std::make_unique<BatchSource>(loaded_.module, config, rank);
  plan_ = std::make_unique<Plan>(config.trainer(), batches_->epoch());
  // These refuse a limit that does not fit.
  ValidationPhase(module(), config);
  TestPhase(module(), config);
}

DataFingerprint TrainingData::fingerprint() const {
  DataFingerprint now = loaded_.fingerprint;
  if (hasher_ != nullptr) now.hashed = hasher_->progress();
  return now;
}

void TrainingData::StartHashing() {
  const DataFingerprint& data = loaded_.fingerprint;
  if (data.hashed.bytes < data.hashed.total_bytes)
    hasher_ = std::make_unique<BackgroundHasher>(data.files, data.hashed);
}

bool TrainingData::ReloadIfDue(const ExperimentConfig& config,
                               const Progress& progress, Strategy& strategy,
                               Model& model) {
  const std::int64_t interval =
      config.trainer().reload_dataloaders_every_n_epochs();
  if (interval == 0 || !progress.ends_epoch() || progress.epoch % interval != 0)
    return false;
  const KeepRandomState keep_random_state;
  const std::int64_t stream_offset = batches_->stream_offset();
  // The data must never be in memory twice.
  hasher_.reset();
  batches_.reset();
  loaded_.module.reset();
  loaded_ =
      LoadData(config, {.fitted = loaded_.fitted,
                        .split = {.former = loaded_.split, .is_own = true}});
  const DataSpec& now = module().spec();
  TORCH_CHECK(
      now.input_shape == fitted().spec.input_shape &&
          now.num_classes == fitted().spec.num_classes &&
          now.vocabulary_size == fitted().spec.vocabulary_size,
      "data: when it was built again, its shape or its classes had changed");
  CheckRanksHaveOneData(config, loaded_.fingerprint, strategy);
  MakePlan(config, strategy.rank());
  batches_->set_stream_offset(stream_offset);
  batches_->FitBatchesTo(model);
  return true;
}

}  // namespace sconce::internal
