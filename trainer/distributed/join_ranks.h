#ifndef SCONCE_TRAINER_DISTRIBUTED_JOIN_RANKS_H_
#define SCONCE_TRAINER_DISTRIBUTED_JOIN_RANKS_H_

#include <memory>

#include "sconce/trainer/distributed/strategy.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {

// Returns the strategy for this process's place in its job, once all ranks have
// come. It throws if the config asks for ranks that nothing has started.
std::shared_ptr<Strategy> JoinRanks(const TrainerConfig& config);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_JOIN_RANKS_H_
