#ifndef SCONCE_TRAINER_LOGGING_TAPS_H_
#define SCONCE_TRAINER_LOGGING_TAPS_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "sconce/modules/logger.h"
#include "sconce/modules/monitor.h"
#include "sconce/trainer/taps.pb.h"

namespace sconce::internal {

using TapList = google::protobuf::RepeatedPtrField<TapConfig>;

// Attaches the taps that cover `step`, counted from 1. They write into
// `record`, if it is not null, until the handles are dropped. A path that
// surgery has yet to add, or has removed, is passed over.
std::vector<TapHandle> AttachTaps(const TapList& taps, std::int64_t step,
                                  Monitor& monitor, LogRecord* record);

// Fails, listing the choices, unless `tap` names something in `monitor`.
absl::Status CheckTapPath(const TapConfig& tap, Monitor& monitor);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_TAPS_H_
