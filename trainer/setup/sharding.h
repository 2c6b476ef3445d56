// What setting a run up takes under trainer.strategy=fsdp. Errors are thrown.

#ifndef SCONCE_TRAINER_SETUP_SHARDING_H_
#define SCONCE_TRAINER_SETUP_SHARDING_H_

#include "sconce/base/file_system.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/run/find_start.h"
#include "sconce/trainer/state/components.h"

namespace sconce::internal {

// These refuse what does not work on shards.
void CheckCanShard(const ExperimentConfig& config, bool own_loop);
void CheckCanTrainShards(const Components& run);

// `resume` lacks its large parts. This reads them, but for the model, and keeps
// this rank's shards.
ResumePoint WithOwnShards(ResumePoint resume, const Components& run,
                          FileSystem& files);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_SETUP_SHARDING_H_
