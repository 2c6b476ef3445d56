// What the built-in metrics read from a batch. All of it throws for data or
// tensors that do not fit.

#ifndef SCONCE_MODULES_METRICS_INPUTS_H_
#define SCONCE_MODULES_METRICS_INPUTS_H_

#include <cstdint>

#include "sconce/modules/metric.h"

namespace sconce::internal {

// The data's classes or tokens, or 0 if it does not say.
std::int64_t ExpectClasses(const DataSpec& data);
void ExpectRegression(const DataSpec& data);
// Refuses multi-label data.
std::int64_t ExpectOneClassEach(const DataSpec& data);
// `classes` may be 0, for unknown.
void ExpectTwoClasses(std::int64_t classes);

// A batch's decisions, one for each sample, token or pixel.
struct Decisions {
  // A lone logit is that of class 1, against 0 for class 0.
  explicit Decisions(const EvaluatedBatch& evaluated);

  std::int64_t classes() const { return logits.size(1); }

  at::Tensor logits;   // [decisions, classes]
  at::Tensor counted;  // [decisions]; false where the target is negative.
  at::Tensor target;   // [decisions]; 0 where it is not counted.
};

// A batch of multi-label data. Both are [samples, labels].
struct LabelDecisions {
  explicit LabelDecisions(const EvaluatedBatch& evaluated);

  at::Tensor logits;
  at::Tensor applies;  // Booleans.
};

// Both are [samples, targets], in 64 bits.
struct Residuals {
  explicit Residuals(const EvaluatedBatch& evaluated);

  at::Tensor target;
  at::Tensor error;
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_METRICS_INPUTS_H_
