#include "sconce/trainer/data/table/layout.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/config/spelling.h"
#include "sconce/trainer/data/table/numbers.h"
#include "sconce/trainer/data/table/records.h"
#include "sconce/trainer/data/table/words.h"

namespace sconce::internal {
namespace {

using Keys = absl::flat_hash_set<std::string>;

struct HeadRow {
  std::vector<std::string> cells;
  std::int64_t line = 0;
  // Up to the last cell that is not empty.
  std::size_t reach = 0;
};

// The first rows, or those before an error.
absl::Status ReadHead(ByteSource text, char delimiter,
                      std::vector<HeadRow>& rows) {
  constexpr std::size_t kMostRows = 200;
  constexpr std::size_t kEnoughBytes = 1 << 18;

  RecordReader reader(std::move(text), delimiter);
  for (std::size_t bytes = 0;
       rows.size() < kMostRows && (rows.size() < 4 || bytes < kEnoughBytes);) {
    ABSL_ASSIGN_OR_RETURN(const bool more, reader.Next());
    if (!more) break;
    HeadRow& row = rows.emplace_back(HeadRow{.line = reader.record().line});
    for (const std::string_view cell : reader.record().cells) {
      bytes += cell.size() + 1;
      row.cells.push_back(Tidy(cell));
      if (!row.cells.back().empty()) row.reach = row.cells.size();
    }
  }
  return absl::OkStatus();
}

// Numbers are names only if they count the columns.
bool IsData(const HeadRow& row) {
  std::optional<double> before;
  bool counts = true;
  for (const std::string& cell : row.cells) {
    if (cell.empty()) continue;
    const std::optional<double> value = ParsePlainNumber(cell, kDecimalPoint);
    if (!value) return false;
    counts = counts && (!before || *value == *before + 1);
    before = value;
  }
  return !counts;
}

std::size_t CountMatches(const HeadRow& row, const Keys& wanted) {
  if (IsData(row)) return 0;
  Keys found;
  for (const std::string& cell : row.cells) {
    std::string key = NameKey(cell);
    if (wanted.contains(key)) found.insert(std::move(key));
  }
  return found.size();
}

struct Candidate {
  Layout layout;
  std::size_t matches = 0;
  // As wide as the data, which a title is not.
  bool is_full = false;
  bool rows_agree = false;
  // Every row has one cell more than the header.
  bool lacks_a_name = false;

  auto score() const {
    return std::tuple(matches, is_full, rows_agree, layout.width > 1);
  }
};

std::size_t WidthOf(const HeadRow& header, std::span<const HeadRow> rows) {
  const auto is_like_first = [&](const HeadRow& row) {
    return row.cells.size() == rows[0].cells.size() &&
           row.cells.size() >= header.reach && row.reach <= header.cells.size();
  };
  return !rows.empty() && std::ranges::all_of(rows, is_like_first)
             ? rows[0].cells.size()
             : header.cells.size();
}

Candidate BestHeader(std::span<const HeadRow> rows, const Keys& wanted,
                     bool has_header) {
  std::vector<std::size_t> reaches;
  for (const HeadRow& row : rows) reaches.push_back(row.reach);
  std::ranges::sort(reaches);
  const std::size_t usual = reaches[(reaches.size() - 1) / 2];
  Candidate best;
  std::size_t chosen = 0;
  for (std::size_t i = 0; i < (has_header ? rows.size() : 1); ++i) {
    const HeadRow& row = rows[i];
    const std::size_t named =
        row.cells.size() - std::ranges::count(row.cells, "");
    Candidate next = {.matches = has_header ? CountMatches(row, wanted) : 0};
    next.is_full = row.reach >= usual && named * 2 > usual &&
                   (next.matches > 0 || named > 1);
    if (i > 0 && next.score() <= best.score()) continue;
    best = next;
    chosen = i;
  }
  const std::span<const HeadRow> below = rows.subspan(chosen + 1);
  best.layout = {.header_line = has_header ? rows[chosen].line : 0,
                 .has_title = chosen > 0,
                 .names = rows[chosen].cells,
                 .width = WidthOf(rows[chosen], below)};
  const std::size_t agreeing = std::ranges::count_if(
      below,
      [&](const auto& row) { return row.cells.size() == best.layout.width; });
  best.rows_agree = agreeing * 10 >= below.size() * 9;
  best.lacks_a_name = has_header && below.size() > 1 &&
                      std::ranges::all_of(below, [&](const HeadRow& row) {
                        return row.cells.size() == best.layout.width + 1;
                      });
  return best;
}

// Inputs to predict for may lack the target's column.
absl::Status NumberColumns(const TableRequest& request, Layout& layout) {
  const auto& trained = request.trained;
  const bool lacks_target = trained && layout.width + 1 == trained->width;
  if (trained && !lacks_target && layout.width != trained->width) {
    return absl::InvalidArgumentError(absl::StrCat(
        "has ", Counted(layout.width, "column"),
        " and no header, but the model was trained on ", trained->width));
  }
  layout.names.clear();
  for (int number = 1; layout.names.size() < layout.width; ++number) {
    std::string name = absl::StrCat(number);
    if (!lacks_target || name != trained->target) {
      layout.names.push_back(std::move(name));
    }
  }
  return absl::OkStatus();
}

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
    return ErrorAt(layout_.header_line,
                   absl::StrCat("columns ", found[0] + 1, " and ", found[1] + 1,
                                " are both named ", Quoted(name),
                                "; rename one, or add the name to data.drop"));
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
    if (layout_.header_line == 0) {
      return absl::StrCat("; its columns are numbered from 1 to ",
                          names.size());
    }
    std::string list = absl::StrCat("; line ", layout_.header_line, " has ");
    for (std::size_t i = 0; i < std::min(names.size(), kMostShown); ++i) {
      absl::StrAppend(&list, i == 0 ? "" : ", ", Quoted(names[i]));
    }
    if (names.size() > kMostShown) list += " and more";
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

absl::StatusOr<Layout> FindLayout(const SourceOpener& open_text,
                                  const TableRequest& request) {
  std::string delimiters = ",;\t|";
  if (request.delimiter != 0) {
    // A run's config may describe its training file, and not this one.
    delimiters = request.delimiter + (request.trained ? delimiters : "");
  }
  Keys wanted;
  for (const auto& column : request.columns)
    wanted.insert(NameKey(column.name));
  std::optional<Candidate> best;
  absl::Status error;
  for (const char delimiter : delimiters) {
    std::vector<HeadRow> rows;
    ABSL_ASSIGN_OR_RETURN(ByteSource text, open_text());
    error.Update(ReadHead(std::move(text), delimiter, rows));
    if (rows.empty()) continue;
    Candidate next = BestHeader(rows, wanted, request.header);
    next.layout.delimiter = delimiter;
    if (!best || next.score() > best->score()) best = std::move(next);
  }
  if (!best || (best->matches == 0 && !best->is_full))
    ABSL_RETURN_IF_ERROR(error);
  if (!best) return absl::InvalidArgumentError("is empty");
  if (best->lacks_a_name && best->matches > 0) {
    return ErrorAt(
        best->layout.header_line,
        "the header has one cell fewer than the rows. If they start with row "
        "names, as from R's write.table, put a delimiter before the header, or "
        "save with row.names=FALSE; otherwise quote cells that hold a "
        "delimiter");
  }
  if (!request.header)
    ABSL_RETURN_IF_ERROR(NumberColumns(request, best->layout));
  return std::move(best->layout);
}

absl::StatusOr<std::vector<SelectedColumn>> SelectColumns(
    const Layout& layout, const TableRequest& request) {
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
    if (found.empty() && !column.required) continue;
    if (found.empty()) return index.NotFound(column.name, column.field);
    ABSL_RETURN_IF_ERROR(index.CheckUnique(column.name));
    ABSL_RETURN_IF_ERROR(claim(found[0], column.field));
    selected.push_back({column, found[0]});
    if (!request.trained) selected.back().name = layout.names[found[0]];
  }
  if (request.trained) return selected;
  for (const std::string& name : request.drop) {
    if (index.Find(name).empty()) return index.NotFound(name, "data.drop");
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
