#ifndef SCONCE_TRAINER_EVALUATE_EVALUATION_H_
#define SCONCE_TRAINER_EVALUATE_EVALUATION_H_

#include <cstdint>
#include <functional>

#include "absl/functional/function_ref.h"
#include "sconce/modules/logger.h"
#include "sconce/modules/metric.h"
#include "sconce/modules/model.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/distributed/strategy.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/progress.h"

namespace sconce::internal {

// The first `count` samples of a data set. With none, the phase is off.
struct Phase {
  // Starts each name: "val/" or "test/".
  const char* prefix = "val/";
  Dataset* dataset = nullptr;
  std::int64_t count = 0;
  // Its ranks share the work, and each gets the result of all.
  Strategy* strategy = Strategy::SingleProcess().get();
  // If set, it gets each of this rank's batches, with its first sample's index.
  std::function<void(const EvaluatedBatch&, std::int64_t)> observe;
};

// These apply the config's limits. They throw for a limit that does not fit.
// `instead`, if given, takes the place of the data's split.
Phase ValidationPhase(const DataModule& data, const ExperimentConfig& config,
                      Dataset* instead = nullptr);
Phase TestPhase(const DataModule& data, const ExperimentConfig& config,
                Dataset* instead = nullptr);

// Whether the run validates on too few targets to tell its weights apart.
bool ValidatesOnAHandful(const DataModule& data,
                         const ExperimentConfig& config);

// Throws for a metric that cannot be built for this data.
void CheckMetrics(const ExperimentConfig& config, const DataSpec& spec);

// Runs the model's `passes` with the config's kernels and precision. Autograd
// is on only for a model that asks for it, whose results then need Detach.
void InEvaluation(Model& model, const TrainerConfig& config,
                  absl::FunctionRef<void()> passes);
void Detach(TensorDict& tensors);

struct Evaluated {
  Metrics metrics;
  // The results that are not single numbers, without the prefix.
  TensorDict tensors;
};

// Returns the config's metrics, and the weighted means of the loss, of the
// model's metrics and of the scalars that its modules log. `record`, if given,
// gets the histograms, images and texts of the first batch. Leaves the modules'
// modes and the random state as they were. What the model or the data throws
// passes through.
Evaluated Evaluate(Model& model, const Phase& phase,
                   const ExperimentConfig& config, const DataSpec& spec,
                   LogRecord* record = nullptr);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_EVALUATE_EVALUATION_H_
