// Sends tensors between ranks.

#ifndef SCONCE_TRAINER_DISTRIBUTED_MESSAGES_H_
#define SCONCE_TRAINER_DISTRIBUTED_MESSAGES_H_

#include <string>
#include <vector>

#include "sconce/checkpoint/formats/tensor_file.h"
#include "sconce/trainer/distributed/ranks.h"

namespace sconce::internal {

// Named tensors travel as the bytes of a safetensors file, and arrive on the
// CPU.
std::string EncodeMessage(const TensorFile& content);
std::vector<TensorFile> DecodeAll(std::vector<std::string> messages);

// These give the other ranks what rank 0 has. The second works in place, on the
// tensors' devices.
void ShareFile(Ranks& ranks, TensorFile& file);
void ShareTensors(Ranks& ranks, std::vector<at::Tensor> tensors);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_MESSAGES_H_
