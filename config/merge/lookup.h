// These functions find the fields that users name. Their errors give the cause
// and a suggestion.

#ifndef SCONCE_CONFIG_MERGE_LOOKUP_H_
#define SCONCE_CONFIG_MERGE_LOOKUP_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/config/schema/schema.h"

namespace sconce {

struct PathStep {
  // This names a field or a component, or stood between an item's brackets.
  std::string text;
  bool is_item = false;
};

// Splits "callbacks[0].patience" or "model.[sconce.mlp].hidden".
absl::StatusOr<std::vector<PathStep>> ParsePath(std::string_view path);

// Finds the component written "[sconce.sgd]", "sconce.sgd" or, where that is
// enough, "sgd".
absl::StatusOr<const FieldDescriptor*> FindComponent(const Descriptor& slot,
                                                     std::string_view name);

// Finds what a name in a file means: a field of `type`, by its own or its JSON
// name, or else a component.
absl::StatusOr<const FieldDescriptor*> FindField(const Descriptor& type,
                                                 std::string_view name);

// Finds what a name in a path means, first in the component of `message`.
// Returns the field, after that component if it was found there.
absl::StatusOr<std::vector<const FieldDescriptor*>> FindPathField(
    const Message& message, const PathStep& step);

// Returns the index of the list's item or the map's entry that `step` names.
absl::StatusOr<int> FindItem(const Message& parent, const FieldDescriptor& list,
                             const PathStep& step);

}  // namespace sconce

#endif  // SCONCE_CONFIG_MERGE_LOOKUP_H_
