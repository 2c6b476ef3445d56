#ifndef SCONCE_MODULES_METRIC_H_
#define SCONCE_MODULES_METRIC_H_

#include <cstdint>
#include <span>
#include <string>

#include "sconce/base/tensor_dict.h"
#include "sconce/modules/data_spec.h"
#include "sconce/modules/model.h"

namespace sconce {

// One batch, and what the model made of it.
struct EvaluatedBatch {
  TensorDict batch;
  TensorDict outputs;
  // Its weight is always defined.
  Loss loss;
  // It is "val" or "test". A run tries one batch before it trains, as "val".
  std::string split = "val";
  // The batch's place among the split's, from 0.
  std::int64_t index = 0;
};

// A measure over many batches, whose result does not depend on how the samples
// were batched. Its state is tensors that the caller keeps, on their device.
// Register one with SCONCE_REGISTER(sconce::Metric, ...), for a config that
// extends MetricConfig. Its methods may throw.
class Metric {
 public:
  using Context = DataSpec;

  virtual ~Metric() = default;

  // The state of one batch alone. It should not wait for the device.
  virtual TensorDict Observe(const EvaluatedBatch& evaluated) const = 0;

  // Joins one or more states, of batches or of ranks. The default adds them.
  virtual TensorDict Merge(std::span<const TensorDict> states) const;

  // Results by name, such as "f1". Those of one element are logged as numbers.
  virtual TensorDict Compute(const TensorDict& state) const = 0;
};

}  // namespace sconce

#endif  // SCONCE_MODULES_METRIC_H_
