#ifndef SCONCE_TRAINER_TESTING_COMPONENTS_H_
#define SCONCE_TRAINER_TESTING_COMPONENTS_H_

#include <filesystem>
#include <string>
#include <vector>

#include "sconce/trainer/testing/experiment.h"  // IWYU pragma: export

namespace sconce {

// A token_model on counting data, with SGD: three unshuffled epochs of batches
// of 2 (seven of them), 9 validation and 9 test samples, and every step logged.
ExperimentConfig CountingConfig(const std::vector<std::string>& overrides = {});

// The values of `name` in metrics.jsonl, and the steps of their lines.
std::vector<double> LoggedValues(const std::filesystem::path& run_dir,
                                 const std::string& name);
std::vector<double> LoggedSteps(const std::filesystem::path& run_dir,
                                const std::string& name);

}  // namespace sconce

#endif  // SCONCE_TRAINER_TESTING_COMPONENTS_H_
