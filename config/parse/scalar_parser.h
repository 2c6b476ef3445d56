#ifndef SCONCE_CONFIG_PARSE_SCALAR_PARSER_H_
#define SCONCE_CONFIG_PARSE_SCALAR_PARSER_H_

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "sconce/config/parse/syntax.h"
#include "sconce/config/schema/schema.h"
#include "sconce/config/schema/value.h"

namespace sconce {

// Reads `node` as one value of the field's type, and makes a path absolute. The
// error gives only the cause.
absl::StatusOr<Scalar> ParseScalar(const Node& node,
                                   const FieldDescriptor& field,
                                   const Source& source);

// Expands a leading "~", starts a relative path from the absolute `folder`, and
// removes ".", ".." and a last slash.
std::filesystem::path ResolvePath(std::string_view path,
                                  const std::filesystem::path& folder);

}  // namespace sconce

#endif  // SCONCE_CONFIG_PARSE_SCALAR_PARSER_H_
