// Decides which changes of its config a run can go on with. Each field says so
// itself, through the option `may_change` of config/options.proto.

#ifndef SCONCE_TRAINER_OPTIONS_RESUME_RULES_H_
#define SCONCE_TRAINER_OPTIONS_RESUME_RULES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "sconce/config/diff.h"
#include "sconce/trainer/experiment.pb.h"

namespace sconce::internal {

enum class Continuation : std::uint8_t {
  // The same run goes on in its own folder.
  kResume,
  // A new run starts from another's checkpoint.
  kBranch,
};

// Returns the changes that a run which has taken `step` steps must refuse.
std::vector<ConfigChange> BreakingChanges(const ExperimentConfig& before,
                                          const ExperimentConfig& after,
                                          std::int64_t step,
                                          Continuation continuation);

// Returns text such as "trainer.max_epochs: 10 -> 20", with "; " between
// changes.
std::string FormatChanges(const std::vector<ConfigChange>& changes);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_OPTIONS_RESUME_RULES_H_
