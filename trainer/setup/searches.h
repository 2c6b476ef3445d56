// The two finders' rules, apart from any model.

#ifndef SCONCE_TRAINER_SETUP_SEARCHES_H_
#define SCONCE_TRAINER_SETUP_SEARCHES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"

namespace sconce::internal {

struct RatePoint {
  double lr = 0;
  // Smoothed.
  double loss = 0;
};

// Calls `step`, which returns its loss, at 100 rates from 1e-8 to 1, or until
// the smoothed loss is four times its best.
std::vector<RatePoint> SweepRates(absl::FunctionRef<double(double lr)> step);

// Where the loss falls fastest against the rate's logarithm, leaving out the
// first ten points and the last. Nothing if it never falls there.
std::optional<double> SteepestRate(const std::vector<RatePoint>& curve);

// The largest size up to `most` that `fits`, among the powers of two from 2 and
// `most` itself or, with `bisect`, among all. 0 if not even 1 fits.
std::int64_t LargestFitting(std::int64_t most, bool bisect,
                            absl::FunctionRef<bool(std::int64_t size)> fits);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_SETUP_SEARCHES_H_
