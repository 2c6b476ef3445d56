// These functions read and write a field or a list's item, whatever its type.

#ifndef SCONCE_CONFIG_SCHEMA_VALUE_H_
#define SCONCE_CONFIG_SCHEMA_VALUE_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sconce/config/schema/schema.h"

namespace sconce {

// This index means the field itself, not one of its items.
inline constexpr int kWholeField = -1;

// An enum is held as its number.
using Scalar = std::variant<std::int32_t, std::int64_t, std::uint32_t,
                            std::uint64_t, float, double, bool, std::string>;

// An unset field gives its default.
Scalar GetScalar(const Message& parent, const FieldDescriptor& field,
                 int index = kWholeField);
const Message& GetMessage(const Message& parent, const FieldDescriptor& field,
                          int index = kWholeField);

// `value` must have the field's type. On a list, kWholeField appends.
void SetScalar(Message& parent, const FieldDescriptor& field, int index,
               const Scalar& value);
Message& MutableMessage(Message& parent, const FieldDescriptor& field,
                        int index = kWholeField);

// Adds a zero, empty or default item to a list, and returns its index.
int AppendItem(Message& parent, const FieldDescriptor& field);

// Returns it as a config file writes it. A number has the fewest digits that
// read back to the same value.
std::string ScalarText(const Scalar& value, const FieldDescriptor& field);

// Returns a map's key as a path writes it, without quotes.
std::string KeyText(const Message& entry);

// Returns the index of each of a map's entries, by KeyText.
std::map<std::string, int> IndexByKey(const Message& parent,
                                      const FieldDescriptor& map);

// Returns the index of each value: kWholeField alone unless the field is a list
// or a map, whose entries come in the order of their keys.
std::vector<int> ValueIndices(const Message& parent,
                              const FieldDescriptor& field);

// For a string of the form "${...}", "$${...}" and so on, returns the number of
// dollar signs, and otherwise 0. One makes a link, and more escape it.
int LeadingLinkDollars(std::string_view text);

}  // namespace sconce

#endif  // SCONCE_CONFIG_SCHEMA_VALUE_H_
