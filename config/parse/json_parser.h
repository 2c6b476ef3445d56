#ifndef SCONCE_CONFIG_PARSE_JSON_PARSER_H_
#define SCONCE_CONFIG_PARSE_JSON_PARSER_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "sconce/config/parse/syntax.h"

namespace sconce {

// Returns whether `text` starts with '{', which text format never does.
bool LooksLikeJson(std::string_view text);

// Parses a JSON object, which may have comments, into a message node.
absl::StatusOr<Node> ParseJsonFile(std::string_view text, const Source& source);

}  // namespace sconce

#endif  // SCONCE_CONFIG_PARSE_JSON_PARSER_H_
