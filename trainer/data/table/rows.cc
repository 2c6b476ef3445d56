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
namespace {

auto LabelOf(const Record& row) {
  return std::ranges::find_if_not(row.cells, &std::string_view::empty);
}

bool NamesTotal(std::string_view label) {
  return IsOneOf(absl::StripSuffix(label, ":"),
                 {"total", "totals", "grand total", "subtotal", "sum",
                  "average", "averages", "avg", "mean"});
}

// These count only next to a total: "Max" may be a name.
bool NamesStatistic(std::string_view label) {
  return IsOneOf(absl::StripSuffix(label, ":"),
                 {"median", "min", "minimum", "max", "maximum", "count", "std",
                  "sd", "stdev", "std dev", "standard deviation", "variance"});
}

// Such as "Source: the census".
bool IsNote(const Record& row) {
  return row.cells.size() - std::ranges::count(row.cells, "") == 1 &&
         absl::ascii_isalpha(LabelOf(row)->front());
}

}  // namespace

RowReader::RowReader(ByteSource text, const Layout& layout)
    : records_(std::move(text), layout.delimiter), layout_(layout) {}

absl::StatusOr<bool> RowReader::Next() {
  if (!held_.empty()) {
    held_.pop_front();
    return !held_.empty() || is_pending_;
  }
  ABSL_ASSIGN_OR_RETURN(const bool more, Read());
  if (more && IsSummary(records_.record())) {
    ABSL_RETURN_IF_ERROR(HoldSummaries());
  }
  return more;
}

absl::StatusOr<bool> RowReader::Read() {
  while (true) {
    ABSL_ASSIGN_OR_RETURN(const bool more, records_.Next());
    if (!more) return false;
    Record& row = records_.record();
    if (row.line <= layout_.header_line) {
      records_.empty_rows() = {};
      continue;
    }
    if (row.cells.size() == 1 && row.cells[0].empty() && layout_.width > 1)
      continue;
    if (row.problem.empty()) CheckShape(row);
    return true;
  }
}

// Reads on from a summary, up to the next row of data or the end.
absl::Status RowReader::HoldSummaries() {
  constexpr std::size_t kMostRows = 32;
  const Record& row = records_.record();
  bool has_total = false;
  do {
    has_total = has_total || NamesTotal(*LabelOf(row));
    HeldRow& held =
        held_.emplace_back(HeldRow{{row.cells.begin(), row.cells.end()}, row});
    held.record.cells.assign(held.cells.begin(), held.cells.end());
    ABSL_ASSIGN_OR_RETURN(is_pending_, Read());
  } while (is_pending_ && held_.size() < kMostRows &&
           (IsSummary(row) || (layout_.width > 1 && IsNote(row))));
  is_totals_ = has_total && !is_pending_;
  return absl::OkStatus();
}

bool RowReader::IsSummary(const Record& row) {
  const auto label = LabelOf(row);
  return label != row.cells.end() && absl::ascii_isalpha(label->front()) &&
         (NamesTotal(*label) || NamesStatistic(*label)) &&
         labels_.insert(absl::AsciiStrToLower(*label)).second &&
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
