// These functions parse text format. Protobuf's own parser cannot tell an empty
// list from an absent one, reads 1e999 as infinity and knows no links.

#ifndef SCONCE_CONFIG_PARSE_TEXT_PARSER_H_
#define SCONCE_CONFIG_PARSE_TEXT_PARSER_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "sconce/config/parse/syntax.h"

namespace sconce {

// Parses the fields of a whole file into a message node.
absl::StatusOr<Node> ParseTextFile(std::string_view text, const Source& source);

// Parses what follows an override's '='. For a string field, all but a quoted
// string or a link is taken as it stands, brackets and braces included.
absl::StatusOr<Node> ParseOverrideValue(std::string_view text,
                                        bool for_string_field,
                                        const Source& source);

}  // namespace sconce

#endif  // SCONCE_CONFIG_PARSE_TEXT_PARSER_H_
