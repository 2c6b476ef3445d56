#ifndef SCONCE_TOOLS_TRAIN_CLI_PREDICT_H_
#define SCONCE_TOOLS_TRAIN_CLI_PREDICT_H_

#include "sconce/tools/train_cli/command_line.h"
#include "sconce/tools/train_cli/outcome.h"
#include "sconce/trainer/experiment.pb.h"

namespace sconce::train_cli {

// Does `train predict`, and returns its exit status. Only predictions go to
// `out`.
int Predict(const ExperimentConfig& config, const CommandLine& line,
            const Surroundings& surroundings);

}  // namespace sconce::train_cli

#endif  // SCONCE_TOOLS_TRAIN_CLI_PREDICT_H_
