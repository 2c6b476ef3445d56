#include "sconce/trainer/data/table/targets.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/table/categories.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

constexpr std::size_t kFewClasses = 20;
constexpr std::size_t kMostClasses = 1 << 16;

// Every row's class gets an output, or held-out rows could not be scored.
absl::Status FitClasses(const Table& table, const ColumnStatistics& statistics,
                        const FitOptions& options, Fit& fit) {
  const Column& column = table.columns[0];
  const std::int64_t rows = table.cells.rows();
  std::vector<std::int64_t> counts(column.spellings.size());
  for (std::int64_t row = 0; row < rows; ++row) {
    ++counts[static_cast<std::size_t>(*table.cells.row(row))];
  }
  FittedColumn& target = *fit.table.mutable_target();
  target.set_matching(ChooseMatching(column, options.exact_categories));
  const std::vector<Category> classes =
      GroupSpellings(column, target.matching(), counts, fit.warnings);
  if (classes.size() > kMostClasses ||
      (classes.size() > kFewClasses &&
       std::cmp_greater(classes.size() * 2, rows))) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the target ", Quoted(column.name), " has ", classes.size(),
        " different values in ", rows, " rows, such as ",
        Quoted(classes[0].name),
        ", which are too many for classes; check data.target and data.task"));
  }
  ABSL_RETURN_IF_ERROR(
      CheckClassesDiffer(column, target.matching(), counts, options));
  if (classes.size() < 2) {
    return absl::InvalidArgumentError(
        absl::StrCat("the target ", Quoted(column.name),
                     " has only one class, ", Quoted(classes[0].name)));
  }
  for (const Category& one : classes) {
    target.add_categories(one.key);
    fit.spec.class_names.push_back(one.name);
  }
  fit.spec.num_classes = std::ssize(classes);
  const std::vector<int> places = PlaceSpellings(column, target);
  std::vector<std::string> untrained = fit.spec.class_names;
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (statistics.counts[i] > 0) untrained[places[i]].clear();
  }
  std::erase(untrained, "");
  if (!untrained.empty()) {
    fit.warnings.push_back(
        "these classes have no training rows, and cannot be learnt: " +
        QuotedList(untrained));
  }
  return absl::OkStatus();
}

void FitQuantity(const Column& column, const ColumnStatistics& statistics,
                 Fit& fit) {
  if (statistics.variance <= 0) {
    fit.warnings.push_back(absl::StrCat("the target ", Quoted(column.name),
                                        " is constant in the training rows"));
  }
  fit.spec.target_names.push_back(column.name);
  fit.spec.target_means.push_back(statistics.mean);
  fit.spec.target_deviations.push_back(
      statistics.variance > 0 ? std::sqrt(statistics.variance) : 1);
}

// Returns whether the column says if a label applies. A column of words then
// gets the one for 0 and the one for 1.
bool FitLabel(const Column& column, FittedColumn& fitted) {
  if (column.format.kind != ColumnKind::kText)
    return column.summary.binary == column.summary.count &&
           column.format.origin == 0;
  for (const auto& [no, yes] : {std::pair("false", "true"), {"no", "yes"}}) {
    fitted.clear_categories();
    fitted.add_categories(no);
    fitted.add_categories(yes);
    if (std::ranges::count(PlaceSpellings(column, fitted), -1) == 0)
      return true;
  }
  return false;
}

}  // namespace

std::vector<FittedColumn> TargetsOf(const FittedTable& fitted) {
  std::vector<FittedColumn> targets = {fitted.target()};
  targets.insert(targets.end(), fitted.extra_targets().begin(),
                 fitted.extra_targets().end());
  return targets;
}

absl::Status FitTargets(const Table& table,
                        std::span<const ColumnStatistics> statistics,
                        const FitOptions& options, Fit& fit) {
  const auto targets =
      std::span(table.columns)
          .first(std::ranges::count(table.columns, true, &Column::is_target));
  const Column* no_label = nullptr;
  const Column* text = nullptr;
  for (const Column& column : targets) {
    FittedColumn& fitted = &column == targets.data()
                               ? *fit.table.mutable_target()
                               : *fit.table.add_extra_targets();
    fitted = Describe(column);
    if (targets.size() > 1 && !FitLabel(column, fitted)) no_label = &column;
    if (column.format.kind == ColumnKind::kText) text = &column;
  }
  if (targets.size() == 1 && text != nullptr)
    return FitClasses(table, statistics[0], options, fit);
  if (targets.size() > 1 && no_label == nullptr && !options.needs_quantities) {
    fit.table.set_multi_label(true);
    fit.spec.multi_label = true;
    fit.spec.num_classes = std::ssize(targets);
    for (const Column& column : targets)
      fit.spec.class_names.push_back(column.name);
    return absl::OkStatus();
  }
  if (text != nullptr || options.needs_classes) {
    return absl::InvalidArgumentError(absl::StrCat(
        "several targets must all be quantities, or all be labels of 0 and 1, "
        "true and false, or yes and no, but ",
        Quoted((no_label != nullptr ? no_label : text)->name), " is no label",
        text != nullptr ? " and " + Quoted(text->name) + " no quantity" : ""));
  }
  for (std::size_t i = 0; i < targets.size(); ++i)
    FitQuantity(targets[i], statistics[i], fit);
  return absl::OkStatus();
}

absl::Status CheckClassesDiffer(const Column& column,
                                FittedColumn::Matching matching,
                                std::span<const std::int64_t> counts,
                                const FitOptions& options) {
  const std::optional<std::string> twins =
      FindCommonTwins(column, matching, counts);
  if (!twins || options.merge_spellings) return absl::OkStatus();
  return absl::InvalidArgumentError(
      *twins +
      "; if they are two classes, set data.exact_categories=true, and if they "
      "are one, data.merge_spellings=true");
}

}  // namespace sconce::internal
