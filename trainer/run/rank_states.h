// Saves and restores what each rank has of its own: its random numbers, and the
// state that its model, its data, its callbacks and its user declare.

#ifndef SCONCE_TRAINER_RUN_RANK_STATES_H_
#define SCONCE_TRAINER_RUN_RANK_STATES_H_

#include "absl/functional/function_ref.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/formats/tensor_file.h"
#include "sconce/trainer/distributed/strategy.h"
#include "sconce/trainer/run/find_start.h"

namespace sconce::internal {

// Returns to rank 0 the part "ranks", with what the others `capture`. It is
// empty for one process.
TensorFile GatherRankStates(Strategy& strategy,
                            absl::FunctionRef<Checkpoint()> capture);

// Puts this rank's state in the place of rank 0's. Returns false if it has
// none, as with another number of ranks.
bool TakeUpRankState(const Strategy& strategy, ResumePoint& resume);

// A rank's own part has placeholders for its shards, which are saved with the
// `common` part. This fills them from there.
TensorFile WithJoinedTensors(TensorFile own, const TensorFile& common);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RUN_RANK_STATES_H_
