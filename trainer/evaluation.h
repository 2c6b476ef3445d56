#ifndef SCONCE_TRAINER_EVALUATION_H_
#define SCONCE_TRAINER_EVALUATION_H_

#include <cstdint>
#include <string>

#include "sconce/modules/logger.h"
#include "sconce/modules/model.h"
#include "sconce/trainer/data/dataset.h"
#include "sconce/trainer/progress.h"

namespace sconce::internal {

struct EvaluationOptions {
  // Starts each name: "val/" or "test/".
  std::string prefix;
  std::int64_t batch_size = 1;
  // If set, gets the histograms, images and texts that the first batch logs.
  LogRecord* record = nullptr;
};

// The weighted means, over `dataset`, of the loss, the model's metrics and the
// scalars that its modules log. Leaves their modes and the random state as they
// were. What the model or the data throws passes through.
Metrics Evaluate(Model& model, Dataset& dataset,
                 const EvaluationOptions& options);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_EVALUATION_H_
