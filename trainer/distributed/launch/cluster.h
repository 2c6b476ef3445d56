// Where this process stands among those that a launcher has started.

#ifndef SCONCE_TRAINER_DISTRIBUTED_LAUNCH_CLUSTER_H_
#define SCONCE_TRAINER_DISTRIBUTED_LAUNCH_CLUSTER_H_

#include <string>
#include <string_view>

#include "sconce/trainer/plugin.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {

// Set by LaunchRanks, in place of an address.
inline constexpr char kStoreFileVariable[] = "SCONCE_STORE_FILE";

// By the config's ClusterEnvironment, or else the variables of torchrun, Open
// MPI or SLURM. With none of them, or if the config asks for one process, it is
// alone. Throws for what makes no sense.
RankPlace LocateRank(const TrainerConfig& config);

// A variable that must be a whole number from 0 on. Throws if it is unset.
int NumberInEnvironment(const char* name);

// Of a list such as "gpu[03-05,09],big".
std::string FirstSlurmHost(std::string_view list);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_LAUNCH_CLUSTER_H_
