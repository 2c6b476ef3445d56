#ifndef SCONCE_TOOLS_TRAIN_CLI_SWEEP_H_
#define SCONCE_TOOLS_TRAIN_CLI_SWEEP_H_

#include <filesystem>

#include "sconce/config/load.h"
#include "sconce/tools/train_cli/outcome.h"
#include "sconce/trainer/experiment.pb.h"

namespace sconce::train_cli {

// Fits each combination of `config.sweep()` in a folder of its own under
// `folder`, and prints their ranking. `config` is what `request` loads. Returns
// the exit status.
int RunSweep(const ConfigRequest& request, const ExperimentConfig& config,
             const std::filesystem::path& folder,
             const Surroundings& surroundings);

}  // namespace sconce::train_cli

#endif  // SCONCE_TOOLS_TRAIN_CLI_SWEEP_H_
