#include "sconce/trainer/data/table/categories.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "sconce/trainer/data/table/read/doubts.h"
#include "sconce/trainer/data/table/values/numbers.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

std::optional<double> NumberIn(std::string_view text, const Column& column) {
  // Longer codes would lose digits.
  if (text.size() > 15) return std::nullopt;
  const Quantity quantity = ParseQuantity(text);
  if (!quantity.unit.empty()) return std::nullopt;
  const std::optional<double> value =
      Pick(quantity.readings, column.format.convention);
  return value ? value : AnyOf(quantity.readings);
}

std::string KeyOf(const std::string& text, const Column& column,
                  FittedColumn::Matching matching) {
  if (matching == FittedColumn::EXACT) return text;
  const std::optional<double> number = matching == FittedColumn::BY_NUMBER
                                           ? NumberIn(text, column)
                                           : std::nullopt;
  if (number) return absl::StrFormat("%.15g", *number);
  std::string key = Fold(text);
  if (key.size() > 1 && key.ends_with('.')) key.pop_back();
  return key;
}

}  // namespace

FittedColumn::Matching ChooseMatching(const Column& column, bool exact) {
  if (exact) return FittedColumn::EXACT;
  return std::ranges::all_of(column.spellings,
                             [&](const Spelling& one) {
                               return NumberIn(one.text, column).has_value();
                             })
             ? FittedColumn::BY_NUMBER
             : FittedColumn::FOLDED;
}

std::vector<Category> GroupSpellings(const Column& column,
                                     FittedColumn::Matching matching,
                                     std::span<const std::int64_t> counts,
                                     std::vector<std::string>& warnings) {
  struct Group {
    std::size_t commonest = 0;
    std::int64_t count = 0;
  };
  const bool by_number = matching == FittedColumn::BY_NUMBER;
  std::map<std::pair<double, std::string>, Group> groups;
  bool warned = false;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] == 0) continue;
    const Spelling& spelling = column.spellings[i];
    const double rank = by_number ? *NumberIn(spelling.text, column) : 0;
    Group& group =
        groups
            .try_emplace({rank, KeyOf(spelling.text, column, matching)},
                         Group{i})
            .first->second;
    const std::string& other = column.spellings[group.commonest].text;
    if (other != spelling.text && !std::exchange(warned, true)) {
      warnings.push_back(absl::StrCat(
          spelling.place, ": ", Quoted(spelling.text), " in column ",
          Quoted(column.name), " and ", Quoted(other), " are taken as one",
          "; data.exact_categories=true tells such spellings apart"));
    }
    if (counts[i] > counts[group.commonest]) group.commonest = i;
    group.count += counts[i];
  }
  std::vector<Category> categories;
  for (const auto& [order, group] : groups) {
    const Spelling& commonest = column.spellings[group.commonest];
    const std::string& name =
        commonest.verbatim.empty() ? commonest.text : commonest.verbatim;
    const bool is_respelt =
        by_number && name.find_first_not_of("0123456789") != std::string::npos;
    categories.push_back(
        {order.second, is_respelt ? order.second : name, group.count});
  }
  return categories;
}

std::optional<std::string> FindCommonTwins(
    const Column& column, FittedColumn::Matching matching,
    std::span<const std::int64_t> counts) {
  std::vector<std::size_t> by_count(counts.size());
  std::iota(by_count.begin(), by_count.end(), 0);
  std::ranges::stable_sort(by_count, std::greater(),
                           [&](std::size_t i) { return counts[i]; });
  absl::flat_hash_map<std::string, std::size_t> commonest;
  for (const std::size_t i : by_count) {
    const Spelling& spelling = column.spellings[i];
    const std::size_t usual =
        commonest.try_emplace(KeyOf(spelling.text, column, matching), i)
            .first->second;
    if (spelling.text == column.spellings[usual].text ||
        IsStray(counts[i], counts[usual]))
      continue;
    return absl::StrCat(spelling.place, ": column ", Quoted(column.name),
                        " has ", Quoted(spelling.text), " in ", counts[i],
                        " rows and ", Quoted(column.spellings[usual].text),
                        " in ", counts[usual]);
  }
  return std::nullopt;
}

std::vector<int> PlaceSpellings(const Column& column,
                                const FittedColumn& fitted) {
  absl::flat_hash_map<std::string_view, int> known;
  for (int i = 0; i < fitted.categories_size(); ++i)
    known[fitted.categories(i)] = i;
  std::vector<int> places;
  places.reserve(column.spellings.size());
  for (const Spelling& spelling : column.spellings) {
    const auto found =
        known.find(KeyOf(spelling.text, column, fitted.matching()));
    places.push_back(found == known.end() ? -1 : found->second);
  }
  return places;
}

}  // namespace sconce::internal
