// Says what TrainerConfig's fields mean, where that takes more than reading
// them. Linking this registers the checks that refuse contradictory settings.

#ifndef SCONCE_TRAINER_OPTIONS_OPTION_CHECKS_H_
#define SCONCE_TRAINER_OPTIONS_OPTION_CHECKS_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {

// Returns nothing if the field is unset or malformed.
std::optional<double> MaxSeconds(const TrainerConfig& config);

inline bool IsSet(const BatchAmountConfig& amount) {
  return amount.amount_case() != BatchAmountConfig::AMOUNT_NOT_SET;
}

inline bool IsZero(const BatchAmountConfig& amount) {
  return IsSet(amount) && amount.count() == 0 && amount.fraction() == 0;
}

inline bool Overfits(const TrainerConfig& config) {
  return IsSet(config.overfit_batches()) && !IsZero(config.overfit_batches());
}

// Returns how many of `batches` the limit leaves. Throws StatusError, naming
// trainer.`field`, for a positive fraction that leaves none.
std::int64_t LimitBatches(std::int64_t batches, const BatchAmountConfig& limit,
                          std::string_view field);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_OPTIONS_OPTION_CHECKS_H_
