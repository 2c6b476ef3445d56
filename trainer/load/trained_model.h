// Finds and loads trained weights, to evaluate or predict with. It only reads,
// so their run may be live. Errors are thrown as StatusError.

#ifndef SCONCE_TRAINER_LOAD_TRAINED_MODEL_H_
#define SCONCE_TRAINER_LOAD_TRAINED_MODEL_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "sconce/checkpoint/checkpoint.h"
#include "sconce/modules/model.h"
#include "sconce/trainer/data/files/fingerprint.h"
#include "sconce/trainer/data/fitted_data.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/load/build.h"
#include "sconce/trainer/run/storage.h"

namespace sconce::internal {

// Throws unless `run_dir` is a run's folder.
void CheckIsRun(const std::filesystem::path& run_dir);

// The run whose folder, checkpoint or model.safetensors `weights` is, or empty.
std::filesystem::path RunThatWrote(const std::string& weights);

// The run whose folder is or holds `weights`, or empty.
std::filesystem::path RunHolding(const std::filesystem::path& weights);

// The config, as text, of the run that saved the checkpoint at `path`. Nothing
// if it is not one of the trainer's checkpoints; it throws for a damaged one.
std::optional<std::string> ConfigOfCheckpoint(
    const std::filesystem::path& path);

class TrainedModel {
 public:
  // `run_dir` may be empty. `checkpoint` is "best" for the run's result,
  // "last", or the path of a run, a checkpoint or weights. With the first two
  // and no run, the config's model.weights or published model are meant. It
  // reads the weights at once, since a live run may delete them.
  TrainedModel(ExperimentConfig config, const std::filesystem::path& run_dir,
               const std::string& checkpoint);

  const ExperimentConfig& config() const { return config_; }
  // Where the weights are.
  std::string source() const;
  // Null unless they belong to a run that stored it.
  const std::shared_ptr<const FittedData>& fitted() const { return fitted_; }

  // Of the data that trained them, if that is known.
  std::optional<DataFingerprint> Fingerprint() const;
  // How `config`'s data is to be read and split for them.
  DataHistory HistoryFor(const ExperimentConfig& config) const;
  // The config that trained them, as far as it is known.
  ExperimentConfig TrainingConfig() const;

  // The folder of the published model, if the weights are just as it has them;
  // or nothing.
  const std::filesystem::path& published() const { return published_; }

  // Call it once, since it gives up the weights that were read.
  std::shared_ptr<Model> Build(const DataSpec& spec);

  // Gives `data` the state of the weights' last step.
  void Replay(Object& data) const;

 private:
  void Read(const std::filesystem::path& weights);

  ExperimentConfig config_;
  std::shared_ptr<RunFiles> files_;
  // Empty if the config's own are meant.
  std::filesystem::path weights_;
  std::filesystem::path run_dir_;
  std::filesystem::path published_;
  // Set if the weights are a checkpoint.
  std::optional<Checkpoint> checkpoint_;
  std::shared_ptr<const FittedData> fitted_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOAD_TRAINED_MODEL_H_
