// These functions find where a config breaks its proto's rules.

#ifndef SCONCE_CONFIG_SCHEMA_VIOLATION_H_
#define SCONCE_CONFIG_SCHEMA_VIOLATION_H_

#include <functional>
#include <optional>

#include "absl/status/status.h"
#include "sconce/config/schema/field_path.h"
#include "sconce/config/schema/schema.h"

namespace sconce {

struct Violation {
  FieldPath path;
  // It does not name the path.
  absl::Status cause;
  // It is `path`, or the field within it that a rule's cause starts with.
  FieldPath culprit = path;
};

// Returns the first one. A message's fields are checked before its own rules.
std::optional<Violation> FindViolation(const Message& config);

// Adds a rule for each message whose generated class is that of `prototype()`.
void AddMessageRule(const Message& (*prototype)(),
                    std::function<absl::Status(const Message&)> rule);

}  // namespace sconce

#endif  // SCONCE_CONFIG_SCHEMA_VIOLATION_H_
