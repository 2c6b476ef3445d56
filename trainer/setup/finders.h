#ifndef SCONCE_TRAINER_SETUP_FINDERS_H_
#define SCONCE_TRAINER_SETUP_FINDERS_H_

#include <memory>
#include <string>

#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/options/resolve.h"

namespace sconce::internal {

struct Findings {
  FoundValues values;
  // It is what auto_lr_find measured, as CSV.
  std::string lr_curve;
};

// Runs auto_scale_batch_size and auto_lr_find, if `config` asks for them, on
// spare models. The data keeps its state. Errors are thrown.
Findings RunFinders(const std::shared_ptr<DataModule>& data,
                    const ExperimentConfig& config, Console& console);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_SETUP_FINDERS_H_
