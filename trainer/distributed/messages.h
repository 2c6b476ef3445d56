// Named tensors between ranks. They arrive on the CPU.

#ifndef SCONCE_TRAINER_DISTRIBUTED_MESSAGES_H_
#define SCONCE_TRAINER_DISTRIBUTED_MESSAGES_H_

#include <vector>

#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/state.h"
#include "sconce/trainer/distributed/ranks.h"

namespace sconce::internal {

// Each rank's, as Ranks has them.
std::vector<TensorFile> AllGather(Ranks& ranks, const TensorFile& mine);
std::vector<TensorFile> Gather(Ranks& ranks, const TensorFile& mine);

// These give the other ranks what rank 0 has.
void ShareState(Ranks& ranks, StateRegistry state);
void ShareCheckpoint(Ranks& ranks, Checkpoint& checkpoint);
// In place, on their devices.
void ShareTensors(Ranks& ranks, std::vector<at::Tensor> tensors);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_MESSAGES_H_
