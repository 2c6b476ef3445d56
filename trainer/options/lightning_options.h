// Handles the options that exist only because Lightning has them. Linking this
// registers the check that refuses those which Sconce cannot honour.

#ifndef SCONCE_TRAINER_OPTIONS_LIGHTNING_OPTIONS_H_
#define SCONCE_TRAINER_OPTIONS_LIGHTNING_OPTIONS_H_

#include <string>
#include <vector>

#include "sconce/trainer/callback.pb.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {

struct NamedCallback {
  // The field that an error in it should name.
  std::string field;
  CallbackConfig config;
};

// Returns `callbacks`, and the one that stochastic_weight_avg stands for.
std::vector<NamedCallback> CallbacksOf(const TrainerConfig& config);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_OPTIONS_LIGHTNING_OPTIONS_H_
