// Writes values in text format.

#ifndef SCONCE_CONFIG_SCHEMA_PRINTER_H_
#define SCONCE_CONFIG_SCHEMA_PRINTER_H_

#include <string>

#include "sconce/config/schema/schema.h"

namespace sconce {

// The message's fields, one a line, with nested ones indented.
std::string PrintFields(const Message& message);

// One value on one line: `3`, `[1, 2]` or `{ a: 1 b {} }`. `index` names a
// list's item, or is kWholeField.
std::string PrintValue(const Message& parent, const FieldDescriptor& field,
                       int index);

}  // namespace sconce

#endif  // SCONCE_CONFIG_SCHEMA_PRINTER_H_
