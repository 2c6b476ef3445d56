#include "sconce/trainer/experiment.h"

#include <torch/data/transforms/stack.h>

#include <vector>

namespace sconce {

Samples::Batch Samples::Stacked(const std::vector<Batch>& samples) {
  return torch::data::transforms::Stack<>().apply_batch(samples);
}

}  // namespace sconce
