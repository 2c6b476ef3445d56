// These functions write text format. Protobuf's own printer cannot put a list
// of strings or an empty message on one line, and would need its numbers and
// strings overridden, for the shortest digits and to escape a link's "${".

#ifndef SCONCE_CONFIG_SCHEMA_PRINTER_H_
#define SCONCE_CONFIG_SCHEMA_PRINTER_H_

#include <string>

#include "sconce/config/schema/schema.h"

namespace sconce {

// Returns the message's fields, one a line, with nested ones indented.
std::string PrintFields(const Message& message);

// Returns one value on one line: `3`, `[1, 2]` or `{ a: 1 b {} }`. `index`
// names a list's item, or is kWholeField.
std::string PrintValue(const Message& parent, const FieldDescriptor& field,
                       int index);

}  // namespace sconce

#endif  // SCONCE_CONFIG_SCHEMA_PRINTER_H_
