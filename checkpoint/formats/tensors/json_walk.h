// WalkJson reads JSON as a stream of values. Unlike a tree it keeps the order
// of keys, shows repeated ones, and takes no memory for what the caller
// ignores.

#ifndef SCONCE_CHECKPOINT_FORMATS_TENSORS_JSON_WALK_H_
#define SCONCE_CHECKPOINT_FORMATS_TENSORS_JSON_WALK_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace sconce {

struct JsonValue {
  enum class Kind : std::uint8_t {
    kObject,
    kArray,
    kString,
    kCount,  // An integer from 0 to the largest int64.
    kNull,
    kOther,
  };

  // These keys lead to the value. An array's elements have an empty key.
  std::span<const std::string> path;
  Kind kind = Kind::kOther;
  std::string_view text;
  std::int64_t count = 0;
};

// Calls `visit` for each value, an object or array before its members, until
// the first error.
absl::Status WalkJson(std::string_view json,
                      absl::FunctionRef<absl::Status(const JsonValue&)> visit);

// Returns `text` as a JSON string. Refuses what is not UTF-8.
absl::StatusOr<std::string> JsonString(std::string_view text);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TENSORS_JSON_WALK_H_
