#include "sconce/trainer/data/table/inherit.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/table/categories.h"
#include "sconce/trainer/data/table/row_identity.h"
#include "sconce/trainer/data/table/statistics.h"
#include "sconce/trainer/data/table/words.h"

namespace sconce::internal {
namespace {

// Those of the column that `fitted` lacks, given how often each spelling
// occurs.
std::vector<Category> NewCategories(const Column& column,
                                    const std::vector<std::int64_t>& counts,
                                    const FittedColumn& fitted,
                                    std::vector<std::string>& warnings) {
  const std::vector<int> places = PlaceSpellings(column, fitted);
  Column unknown = {.name = column.name, .format = column.format};
  std::vector<std::int64_t> unknown_counts;
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (places[i] >= 0) continue;
    unknown.spellings.push_back(column.spellings[i]);
    unknown_counts.push_back(counts[i]);
  }
  const FittedColumn::Matching matching =
      fitted.matching() == FittedColumn::BY_NUMBER
          ? ChooseMatching(unknown, /*exact=*/false)
          : fitted.matching();
  return GroupSpellings(unknown, matching, unknown_counts, warnings);
}

// False if the table's target is another one.
bool InheritTarget(const Column& column, Fit& fit) {
  FittedColumn& target = *fit.table.mutable_target();
  if (target.kind() != static_cast<int>(column.format.kind)) return false;
  if (column.format.kind != ColumnKind::kText)
    return NameKey(target.name()) == NameKey(column.name);
  const std::vector<int> places = PlaceSpellings(column, target);
  if (std::ranges::max(places) < 0) return false;
  target.set_name(column.name);
  for (const Category& one :
       NewCategories(column, std::vector<std::int64_t>(places.size(), 1),
                     target, fit.warnings)) {
    target.add_categories(one.key);
    fit.spec.class_names.push_back(one.name);
    fit.notes.push_back("the class " + Quoted(one.name) +
                        " is new to the weights");
  }
  fit.spec.num_classes = target.categories_size();
  return true;
}

}  // namespace

absl::StatusOr<Fit> InheritFit(Fit former, const Table& table,
                               const std::vector<bool>& is_training,
                               const FitOptions& options) {
  constexpr int kFewCategories = 20;
  Fit fit = std::move(former);
  if (!InheritTarget(table.columns[0], fit)) {
    ABSL_ASSIGN_OR_RETURN(const Fit fresh,
                          FitTable(table, is_training, options));
    *fit.table.mutable_target() = fresh.table.target();
    fit.spec = fresh.spec;
  }
  const std::vector<ColumnStatistics> statistics = Measure(table, is_training);
  for (FittedColumn& input : *fit.table.mutable_inputs()) {
    const std::size_t index = FindColumn(table, input.name()).value_or(0);
    if (statistics[index].missing > 0) input.set_marks_missing(true);
    if (table.columns[index].format.kind != ColumnKind::kText) continue;
    // In a long vocabulary, those seen once stand for the unseen.
    const std::int64_t least = input.categories_size() > kFewCategories ? 2 : 1;
    for (const Category& one :
         NewCategories(table.columns[index], statistics[index].counts, input,
                       fit.warnings)) {
      if (one.count >= least &&
          input.categories_size() < options.max_categories)
        input.add_categories(one.key);
    }
  }
  if (std::cmp_greater(table.width, fit.table.width()))
    fit.warnings.emplace_back(
        "has columns that the weights' run lacked, which are left out; "
        "data.refit_preprocessing=true uses them");
  fit.table.set_delimiter(table.delimiter);
  fit.table.set_width(table.width);
  return fit;
}

std::vector<std::string> EncodedNames(const FittedTable& fitted) {
  std::vector<std::string> names;
  for (const FittedColumn& input : fitted.inputs()) {
    const std::string column = NameKey(input.name());
    if (input.kind() != static_cast<int>(ColumnKind::kText))
      names.push_back(column);
    for (const std::string& category : input.categories())
      names.push_back(absl::StrCat(column, " = ", category));
    for (const double period : input.periods()) {
      for (const char* const wave : {" sin ", " cos "})
        names.push_back(absl::StrCat(column, wave, period));
    }
    if (input.marks_missing()) names.push_back(column + " missing");
  }
  return names;
}

}  // namespace sconce::internal
