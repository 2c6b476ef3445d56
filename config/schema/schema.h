// These functions read the slots, rules and defaults that a proto declares.

#ifndef SCONCE_CONFIG_SCHEMA_SCHEMA_H_
#define SCONCE_CONFIG_SCHEMA_SCHEMA_H_

#include <string>
#include <vector>

#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "sconce/config/options.pb.h"

namespace sconce {

using ::google::protobuf::Descriptor;
using ::google::protobuf::FieldDescriptor;
using ::google::protobuf::Message;
using ::google::protobuf::Reflection;

inline bool IsSlot(const Descriptor& type) {
  return type.extension_range_count() > 0;
}

inline bool IsString(const FieldDescriptor& field) {
  return field.cpp_type() == FieldDescriptor::CPPTYPE_STRING;
}

inline bool IsFloating(const FieldDescriptor& field) {
  return field.cpp_type() == FieldDescriptor::CPPTYPE_FLOAT ||
         field.cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE;
}

bool IsInteger(const FieldDescriptor& field);

// A map's value has the rules of its map.
const FieldRules& RulesOf(const FieldDescriptor& field);
bool IsRequired(const FieldDescriptor& field);

// Returns the field that MessageRules.shorthand names, or null.
const FieldDescriptor* ShorthandOf(const Descriptor& type);

// Returns the components of `slot` that are linked in, sorted by name.
std::vector<const FieldDescriptor*> LinkedComponents(const Descriptor& slot);

// Returns the components that `slot` holds: one at most, in a valid config.
std::vector<const FieldDescriptor*> ChosenComponents(const Message& slot);

// Returns "the linked components are [sconce.cnn], [sconce.mlp]", for errors.
std::string DescribeComponents(const Descriptor& slot);

// Returns the name as a config file writes it: "hidden" or "[sconce.mlp]".
std::string FieldName(const FieldDescriptor& field);

// Returns "int32", "MlpConfig", "list of double" or "map from string to bool".
// With `one_item`, it returns the type of a list's items.
std::string TypeName(const FieldDescriptor& field, bool one_item = false);

// Returns the field's bounds, such as "at least 0 and less than 1", or "".
std::string DescribeBounds(const FieldDescriptor& field);

// Returns whether FillDefaults makes the message `field` when it is absent.
bool IsFilledWhenAbsent(const FieldDescriptor& field);

// Returns whether an unset `field` stands for its declared default.
inline bool HasUsableDefault(const FieldDescriptor& field) {
  return field.has_default_value() && field.real_containing_oneof() == nullptr;
}

}  // namespace sconce

#endif  // SCONCE_CONFIG_SCHEMA_SCHEMA_H_
