// These functions count values in a tensor of any type, a piece at a time.

#ifndef SCONCE_TOOLS_CHECKPOINT_CLI_VALUES_H_
#define SCONCE_TOOLS_CHECKPOINT_CLI_VALUES_H_

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace sconce {

struct NonFiniteCount {
  std::int64_t nan = 0;
  std::int64_t infinite = 0;

  std::int64_t total() const { return nan + infinite; }
};

NonFiniteCount CountNonFinite(const at::Tensor& tensor);

// Counts the finite values of a floating tensor that are too large for a
// floating `type`. A cast makes them infinite, NaN or the largest value, by the
// type.
std::int64_t CountTooLarge(const at::Tensor& tensor, at::ScalarType type);

struct ValueDifference {
  std::int64_t count = 0;
  // This is their largest |a - b|, or NaN if one side alone is NaN.
  double largest = 0;
};

// Counts the values for which |a - b| > atol + rtol * |b|. NaN equals NaN. The
// shapes must be equal.
ValueDifference CompareValues(const at::Tensor& a, const at::Tensor& b,
                              double atol, double rtol);

}  // namespace sconce

#endif  // SCONCE_TOOLS_CHECKPOINT_CLI_VALUES_H_
