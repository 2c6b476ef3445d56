// Reads any sample as a sequence of steps: a list of numbers has one number a
// step, a matrix one row, and an image one row of all its channels.

#ifndef SCONCE_MODULES_ZOO_OTHER_SEQUENCES_H_
#define SCONCE_MODULES_ZOO_OTHER_SEQUENCES_H_

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "sconce/modules/data_spec.h"

namespace sconce::internal {

// The number of values in a step. Throws for samples that are no sequences.
inline std::int64_t StepWidth(const DataSpec& data) {
  const at::IntArrayRef shape = data.input_shape;
  TORCH_CHECK(!shape.empty() && shape.size() <= 3 && data.input_size() > 0,
              "this model needs samples of [steps], [steps, features] or "
              "[channels, height, width], but the data's are ",
              shape);
  return shape.size() == 1 ? 1 : data.input_size() / shape[shape.size() - 2];
}

// Returns [samples, steps, StepWidth].
inline at::Tensor AsSteps(const at::Tensor& input) {
  if (input.dim() == 2) return input.unsqueeze(2);
  return input.dim() == 4 ? input.transpose(1, 2).flatten(2) : input;
}

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_ZOO_OTHER_SEQUENCES_H_
