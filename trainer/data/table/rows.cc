#include "sconce/trainer/data/table/rows.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sconce/trainer/data/table/numbers.h"
#include "sconce/trainer/data/table/words.h"

namespace sconce::internal {

RowReader::RowReader(ByteSource text, const Layout& layout)
    : records_(std::move(text), layout.delimiter), layout_(layout) {}

absl::StatusOr<bool> RowReader::Next() {
  while (true) {
    ABSL_ASSIGN_OR_RETURN(const bool more, records_.Next());
    if (!more) return false;
    Record& row = records_.record();
    if (row.line <= layout_.header_line) continue;
    if (row.cells.size() == 1 && row.cells[0].empty() && layout_.width > 1)
      continue;
    is_totals_ = IsTotals(row);
    if (row.problem.empty()) CheckShape(row);
    return true;
  }
}

bool RowReader::IsTotals(const Record& row) {
  const auto label =
      std::ranges::find_if_not(row.cells, &std::string_view::empty);
  if (label == row.cells.end() || !absl::ascii_isalpha(label->front()) ||
      !IsOneOf(absl::StripSuffix(*label, ":"),
               {"total", "totals", "grand total", "sum"})) {
    return false;
  }
  return !std::exchange(total_is_a_value_, true) && records_.AtEnd() &&
         std::all_of(label + 1, row.cells.end(), [](std::string_view cell) {
           return cell.empty() || AnyOf(ParseQuantity(cell).readings);
         });
}

void RowReader::CheckShape(Record& row) const {
  const std::vector<std::string>& names = layout_.names;
  const std::size_t named = std::min(names.size(), row.cells.size());
  if (row.cells.size() != layout_.width ||
      !std::all_of(row.cells.begin() + named, row.cells.end(),
                   [](std::string_view cell) { return cell.empty(); })) {
    const bool has_extra = row.cells.size() == layout_.width;
    row.problem = absl::StrCat(
        "has ", Counted(row.cells.size(), "cell"), ", but the table has ",
        Counted(has_extra ? names.size() : layout_.width, "column"));
  } else if (layout_.header_line > 0 && named > 1 &&
             std::equal(names.begin(), names.begin() + named,
                        row.cells.begin()) &&
             !ParsePlainNumber(names[named - 1], kDecimalPoint)) {
    row.problem = "repeats the header";
  }
}

}  // namespace sconce::internal
