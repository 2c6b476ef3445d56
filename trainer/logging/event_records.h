// The framing of an event file: each record is a length, a payload, and a
// checksum of each.

#ifndef SCONCE_TRAINER_LOGGING_EVENT_RECORDS_H_
#define SCONCE_TRAINER_LOGGING_EVENT_RECORDS_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "sconce/base/file_system.h"

namespace sconce::internal {

void AppendRecord(std::string_view payload, std::string& out);

// Passes each payload to `visit`, up to the first torn or damaged record.
absl::Status ReadRecords(
    const ReadableFile& file,
    absl::FunctionRef<absl::Status(std::string_view payload)> visit);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_EVENT_RECORDS_H_
