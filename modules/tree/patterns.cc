#include "sconce/modules/tree/patterns.h"

#include <fnmatch.h>

#include <algorithm>
#include <functional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace sconce::internal {

bool MatchesPath(std::string_view pattern, std::string_view path) {
  return pattern == path || fnmatch(std::string(pattern).c_str(),
                                    std::string(path).c_str(), 0) == 0;
}

bool MatchesPathOrParent(std::string_view pattern, std::string_view path) {
  return MatchesPath(pattern, path) ||
         MatchesPath(absl::StrCat(pattern, ".*"), path);
}

absl::Status NoMatchError(std::string_view kind, std::string_view pattern,
                          std::vector<std::string> paths) {
  constexpr std::size_t kPathsShown = 20;
  std::erase(paths, "");
  const bool cut = paths.size() > kPathsShown;
  if (cut) {
    // The longest shared start first, and then the shallowest.
    std::ranges::stable_sort(
        paths, std::greater(), [&](const std::string& path) {
          return std::pair(absl::FindLongestCommonPrefix(path, pattern).size(),
                           -std::ranges::count(path, '.'));
        });
    paths.resize(kPathsShown);
  }
  return absl::NotFoundError(absl::StrCat(
      "no ", kind, " matches \"", pattern, "\"; there are: ",
      paths.empty() ? "none" : absl::StrJoin(paths, ", "), cut ? ", ..." : ""));
}

}  // namespace sconce::internal
