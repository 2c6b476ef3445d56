#include "sconce/config/schema/spelling.h"

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace sconce {
namespace {

// Insertions, deletions, replacements and swaps of neighbours.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1,
                                        std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] =
          std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                    cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string SuggestSpelling(std::string_view word,
                            const std::vector<std::string>& names) {
  constexpr size_t kMaxWordBytes = 100;
  const std::string typed =
      absl::AsciiStrToLower(word.substr(0, kMaxWordBytes));
  std::string suggestion;
  size_t least = std::numeric_limits<size_t>::max();
  for (const std::string& name : names) {
    const std::string lower = absl::AsciiStrToLower(name);
    const size_t distance = EditDistance(typed, lower);
    const bool near = distance <= (typed.size() + 2) / 3 ||
                      (typed.size() >= 3 && absl::StrContains(lower, typed));
    if (near && distance < least) {
      least = distance;
      suggestion = absl::StrCat("; did you mean ", name, "?");
    }
  }
  return suggestion;
}

}  // namespace sconce
