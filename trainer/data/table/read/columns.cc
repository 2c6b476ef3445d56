#include "sconce/trainer/data/table/read/columns.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/config/schema/spelling.h"
#include "sconce/trainer/data/table/values/numbers.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

class NameIndex {
 public:
  explicit NameIndex(const Layout& layout) : layout_(layout) {
    for (std::size_t i = 0; i < layout.names.size(); ++i) {
      if (layout.names[i].empty()) continue;
      exact_[layout.names[i]].push_back(i);
      loose_[NameKey(layout.names[i])].push_back(i);
    }
  }

  // Those of just this spelling or, failing that, of a like one.
  std::span<const std::size_t> Find(std::string_view name) const {
    if (const auto it = exact_.find(Tidy(name)); it != exact_.end())
      return it->second;
    if (const auto it = loose_.find(NameKey(name)); it != loose_.end())
      return it->second;
    return {};
  }

  absl::Status NotFound(const std::string& name, std::string_view field) const {
    std::vector<std::string> names = layout_.names;
    std::erase_if(names,
                  [](const std::string& one) { return one.size() > 100; });
    std::string hint = SuggestSpelling(name, names);
    if (hint.empty() || HasNumbersForNames()) hint = ListNames();
    return absl::InvalidArgumentError(absl::StrCat(
        "has no column ", Quoted(name), ", which ", field, " needs", hint));
  }

  absl::Status CheckUnique(std::string_view name) const {
    const std::span<const std::size_t> found = Find(name);
    if (found.size() < 2) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat(
        "columns ", found[0] + 1, " and ", found[1] + 1, " are both named ",
        Quoted(name), "; rename one, or add the name to data.drop"));
  }

 private:
  bool HasNumbersForNames() const {
    return ParsePlainNumber(layout_.names[layout_.names.size() / 2],
                            kDecimalPoint)
        .has_value();
  }

  std::string ListNames() const {
    constexpr std::size_t kMostShown = 12;
    const auto& names = layout_.names;
    const bool has_header = layout_.header_line > 0;
    if (!has_header && names.size() == 1 && names[0] == "1") {
      return "; each line was read as one cell, so set data.delimiter, for "
             "spaces to \"space\"";
    }
    if (!has_header && HasNumbersForNames())
      return absl::StrCat("; its columns are numbered from 1 to ",
                          names.size());
    std::string list =
        has_header ? absl::StrCat("; line ", layout_.header_line, " has ")
                   : "; it has ";
    for (std::size_t i = 0; i < std::min(names.size(), kMostShown); ++i) {
      absl::StrAppend(&list, i == 0 ? "" : ", ", Quoted(names[i]));
    }
    if (names.size() > kMostShown) list += " and more";
    if (!has_header) return list;
    if (names.size() == 1)
      return list + ". If that is several names, set data.delimiter";
    if (!HasNumbersForNames()) return list;
    return list +
           ". If that is data, set data.header=false and name columns by "
           "number";
  }

  const Layout& layout_;
  absl::flat_hash_map<std::string, std::vector<std::size_t>> exact_;
  absl::flat_hash_map<std::string, std::vector<std::size_t>> loose_;
};

}  // namespace

absl::Status NumberColumns(const TableRequest& request, Layout& layout) {
  const auto& trained = request.trained;
  const bool lacks_targets = trained && layout.width != trained->width;
  if (lacks_targets &&
      layout.width + trained->targets.size() != trained->width) {
    return absl::InvalidArgumentError(absl::StrCat(
        "has ", Counted(layout.width, "column"),
        " and no header, but the model was trained on ", trained->width));
  }
  for (int number = 1; layout.names.size() < layout.width; ++number) {
    std::string name = absl::StrCat(number);
    if (!lacks_targets || std::ranges::count(trained->targets, name) == 0)
      layout.names.push_back(std::move(name));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<SelectedColumn>> SelectColumns(
    const Layout& layout, const TableRequest& request, bool is_shard) {
  const NameIndex index(layout);
  std::vector<SelectedColumn> selected;
  // The field that names each column.
  std::vector<std::string_view> claims(layout.names.size());
  const auto claim = [&](std::size_t position, std::string_view field) {
    const std::string_view former = std::exchange(claims[position], field);
    if (former.empty()) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("column ", Quoted(layout.names[position]),
                     " is named twice: by ", former, " and by ", field));
  };
  for (const ColumnRequest& column : request.columns) {
    const std::span<const std::size_t> found = index.Find(column.name);
    if (found.empty() && !column.required) {
      selected.push_back({column, SelectedColumn::kAbsent});
      continue;
    }
    if (found.empty()) return index.NotFound(column.name, column.field);
    ABSL_RETURN_IF_ERROR(index.CheckUnique(column.name));
    ABSL_RETURN_IF_ERROR(claim(found[0], column.field));
    selected.push_back({column, found[0]});
    if (!request.trained) selected.back().name = layout.names[found[0]];
  }
  if (request.trained) return selected;
  for (const std::string& name : request.drop) {
    if (index.Find(name).empty() && !is_shard)
      return index.NotFound(name, "data.drop");
    for (const std::size_t position : index.Find(name)) {
      ABSL_RETURN_IF_ERROR(claim(position, "data.drop"));
    }
  }
  for (std::size_t i = 0; i < layout.names.size(); ++i) {
    if (!claims[i].empty() || layout.names[i].empty()) continue;
    ABSL_RETURN_IF_ERROR(index.CheckUnique(layout.names[i]));
    selected.push_back({{.name = layout.names[i]}, i});
  }
  return selected;
}

}  // namespace sconce::internal
