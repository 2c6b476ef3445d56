#ifndef SCONCE_TRAINER_DATA_TABLE_READ_PLACE_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_PLACE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace sconce::internal {

// Where a row is in a table's files. It prints as "line 5", or as
// "part-2.parquet: row 5".
struct Place {
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Place& place) {
    sink.Append(absl::StrCat(place.label ? *place.label : "line ", place.line));
  }

  std::int64_t line = 0;
  // What comes before the number. Null stands for "line ".
  std::shared_ptr<const std::string> label;
};

// Returns the error "PLACE: CAUSE".
inline absl::Status ErrorAt(const Place& place, std::string_view cause) {
  return absl::InvalidArgumentError(absl::StrCat(place, ": ", cause));
}

inline absl::Status ErrorAt(std::int64_t line, std::string_view cause) {
  return ErrorAt(Place{.line = line}, cause);
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_PLACE_H_
