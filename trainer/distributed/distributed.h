// Several processes, for a `main` of your own:
//
//   const TrainerConfig& trainer = config.trainer();
//   ABSL_ASSIGN_OR_RETURN(const bool launches, MustLaunchRanks(trainer));
//   if (launches)
//     return LaunchRanks(trainer, {argv + 1, argv + argc}, &HandleSignals());
//   // Each rank gets here, and trains as one process would.

#ifndef SCONCE_TRAINER_DISTRIBUTED_DISTRIBUTED_H_
#define SCONCE_TRAINER_DISTRIBUTED_DISTRIBUTED_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/interrupts.h"
#include "sconce/trainer/plugin.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce {

// Whether the config asks for several processes, and nothing has started them.
absl::StatusOr<bool> MustLaunchRanks(const TrainerConfig& config);

// Runs this program again with `arguments`, once for each of this machine's
// ranks, and waits until none is left. It passes on `interrupts`, which may be
// null. Returns their exit status, or an error if one was killed. Five seconds
// after a rank fails, the others are killed.
absl::StatusOr<int> LaunchRanks(const TrainerConfig& config,
                                const std::vector<std::string>& arguments,
                                Interrupts* interrupts);

// This process's place in the last run that it began to create: for data that
// shards itself, or a simulator that needs a seed of its own. Before any, it is
// alone.
const RankPlace& ThisRank();

namespace internal {
void SetThisRank(const RankPlace& place);
}  // namespace internal

}  // namespace sconce

#endif  // SCONCE_TRAINER_DISTRIBUTED_DISTRIBUTED_H_
