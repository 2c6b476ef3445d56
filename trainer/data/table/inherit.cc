#include "sconce/trainer/data/table/inherit.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/table/categories.h"
#include "sconce/trainer/data/table/row_identity.h"
#include "sconce/trainer/data/table/statistics.h"
#include "sconce/trainer/data/table/targets.h"
#include "sconce/trainer/data/table/values/words.h"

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

// Returns false if the table's targets are other ones.
bool KeepTargets(const Table& table, Fit& fit) {
  const std::vector<FittedColumn> targets = TargetsOf(fit.table);
  if (std::ranges::count(table.columns, true, &Column::is_target) !=
      std::ssize(targets))
    return false;
  const Column& first = table.columns[0];
  if (targets.size() > 1 || first.format.kind != ColumnKind::kText) {
    return std::ranges::equal(
        targets, std::span(table.columns).first(targets.size()),
        [](const FittedColumn& target, const Column& column) {
          return target.kind() == static_cast<int>(column.format.kind) &&
                 NameKey(target.name()) == NameKey(column.name);
        });
  }
  if (targets[0].kind() != static_cast<int>(ColumnKind::kText) ||
      std::ranges::max(PlaceSpellings(first, targets[0])) < 0) {
    return false;
  }
  fit.table.mutable_target()->set_name(first.name);
  for (const std::string& name : AddClasses(first, fit))
    fit.notes.push_back("the class " + Quoted(name) + " is new to the weights");
  return true;
}

}  // namespace

std::vector<std::string> AddClasses(const Column& column, Fit& fit) {
  FittedColumn& target = *fit.table.mutable_target();
  std::vector<std::string> names;
  for (const Category& one : NewCategories(
           column, std::vector<std::int64_t>(column.spellings.size(), 1),
           target, fit.warnings)) {
    target.add_categories(one.key);
    fit.spec.class_names.push_back(one.name);
    names.push_back(one.name);
  }
  fit.spec.num_classes = target.categories_size();
  return names;
}

absl::StatusOr<Fit> InheritFit(Fit former, const Table& table,
                               RowFilter is_training,
                               const FitOptions& options) {
  constexpr int kFewCategories = 20;
  Fit fit = std::move(former);
  const std::int64_t former_inputs =
      fit.table.width() - fit.table.extra_targets_size();
  const bool changes_task = fit.table.multi_label() && options.needs_quantities;
  if (changes_task || !KeepTargets(table, fit)) {
    ABSL_ASSIGN_OR_RETURN(const Fit fresh,
                          FitTable(table, is_training, options));
    *fit.table.mutable_target() = fresh.table.target();
    *fit.table.mutable_extra_targets() = fresh.table.extra_targets();
    fit.table.set_multi_label(fresh.table.multi_label());
    if (fit.spec.num_classes > 0 && fresh.spec.num_classes > 0 &&
        !fit.spec.multi_label)
      fit.warnings.emplace_back(
          "has no class in common with the weights' run, so the head starts "
          "afresh");
    fit.spec = fresh.spec;
  }
  const std::vector<ColumnStatistics> statistics = Measure(table, is_training);
  if (const absl::Status differ =
          CheckClassesDiffer(table.columns[0], fit.table.target().matching(),
                             statistics[0].counts, options);
      !differ.ok() && !fit.table.multi_label()) {
    return absl::InvalidArgumentError(
        absl::StrCat(differ.message(), kRefitAdvice));
  }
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
  if (std::cmp_greater(table.width - fit.table.extra_targets_size(),
                       former_inputs))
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
