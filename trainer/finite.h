#ifndef SCONCE_TRAINER_FINITE_H_
#define SCONCE_TRAINER_FINITE_H_

#include <torch/nn/module.h>

#include <optional>
#include <string>

namespace sconce::internal {

// The name of the first parameter that is not finite, or of the first buffer
// with a NaN. Buffers may be infinite, as masks are. Waits for the device.
std::optional<std::string> FindNonFiniteWeight(const torch::nn::Module& model);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_FINITE_H_
