#ifndef SCONCE_MODULES_SCHEDULED_VALUE_H_
#define SCONCE_MODULES_SCHEDULED_VALUE_H_

#include <cstdint>

#include "sconce/modules/scheduled_value.pb.h"  // IWYU pragma: export

namespace sconce {

// The value of a validated `config` at this point of a run, or `otherwise` if
// it holds neither a constant nor a curve. Call it from UpdateStep.
double ValueAt(const ScheduledValueConfig& config, std::int64_t epoch,
               std::int64_t global_step, double otherwise = 0);

}  // namespace sconce

#endif  // SCONCE_MODULES_SCHEDULED_VALUE_H_
