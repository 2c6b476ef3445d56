#ifndef SCONCE_MODULES_TREE_PATTERNS_H_
#define SCONCE_MODULES_TREE_PATTERNS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace sconce::internal {

// Patterns are as find.h describes.
bool MatchesPath(std::string_view pattern, std::string_view path);
bool MatchesPathOrParent(std::string_view pattern, std::string_view path);

// Says that `pattern` matches no `kind`, and lists the paths most like it.
absl::Status NoMatchError(std::string_view kind, std::string_view pattern,
                          std::vector<std::string> paths);

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_TREE_PATTERNS_H_
