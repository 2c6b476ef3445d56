#include "sconce/trainer/data/table/fit.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/table/categories.h"
#include "sconce/trainer/data/table/statistics.h"
#include "sconce/trainer/data/table/targets.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

constexpr std::size_t kFewCategories = 20;

// By quantiles, which a few extreme values cannot move. A normal distribution
// gets its mean and deviation.
void FitScale(const ColumnStatistics& statistics, FittedColumn& fitted) {
  const std::vector<float> extremes = {statistics.least, statistics.most};
  const std::vector<float>& sample =
      statistics.sample.empty() ? extremes : statistics.sample;
  const auto quantile = [&](double share) -> double {
    return sample[std::lround(share * (sample.size() - 1))];
  };
  const double center = quantile(0.5);
  double scale = (quantile(0.9) - quantile(0.1)) / 2.563;
  if (scale == 0) {  // Nearly all are equal, so the others set the scale.
    std::vector<double> distances;
    for (const float value : sample) {
      if (value != center) distances.push_back(std::abs(value - center));
    }
    std::ranges::sort(distances);
    scale = distances.empty()
                ? static_cast<double>(statistics.most) - statistics.least
                : distances[distances.size() / 2];
  }
  fitted.set_center(center);
  fitted.set_scale(scale > 0 ? scale : 1);
}

// The cycles that the dates resolve, and go through at least once.
void FitPeriods(const ColumnStatistics& statistics, FittedColumn& fitted) {
  const double span = statistics.most - statistics.least;
  const bool has_times = std::ranges::any_of(
      statistics.sample, [](float day) { return day != std::floor(day); });
  if (has_times) fitted.add_periods(1);
  if (span >= 7) fitted.add_periods(7);
  if (span >= 365) fitted.add_periods(365.2425);
}

// In a long vocabulary, those seen once are left to stand for the unseen.
void KeepFrequent(std::vector<Category> categories, std::size_t most,
                  FittedColumn& fitted) {
  const auto is_single = [](const Category& one) { return one.count == 1; };
  if (categories.size() > kFewCategories &&
      !std::ranges::all_of(categories, is_single)) {
    std::erase_if(categories, is_single);
  }
  if (categories.size() > most) {
    std::ranges::stable_sort(categories, std::greater(), &Category::count);
    categories.resize(most);
  }
  for (const Category& category : categories)
    fitted.add_categories(category.key);
}

// By name, with "x2" before "x10", so that the file's order does not matter.
std::vector<std::size_t> InputOrder(const Table& table) {
  std::vector<std::tuple<std::string, std::size_t, std::string, std::string,
                         std::size_t>>
      keys;
  for (std::size_t i = 1; i < table.columns.size(); ++i) {
    if (table.columns[i].is_target) continue;
    const std::string key = NameKey(table.columns[i].name);
    keys.emplace_back(key.substr(0, key.find_last_not_of("0123456789") + 1),
                      key.size(), key, table.columns[i].name, i);
  }
  std::ranges::sort(keys);
  std::vector<std::size_t> order;
  order.reserve(keys.size());
  for (const auto& key : keys) order.push_back(std::get<4>(key));
  return order;
}

class Fitter {
 public:
  Fitter(const Table& table, RowFilter is_training, FitOptions options)
      : table_(table),
        options_(std::move(options)),
        statistics_(Measure(table, is_training)) {}

  absl::StatusOr<Fit> Run() {
    fit_.table.set_delimiter(table_.delimiter);
    fit_.table.set_width(table_.width);
    ABSL_RETURN_IF_ERROR(FitTargets(table_, statistics_, options_, fit_));
    for (const std::size_t index : InputOrder(table_)) {
      FittedColumn fitted = Describe(table_.columns[index]);
      const bool is_used = FitInput(index, fitted);
      *(is_used ? fit_.table.add_inputs() : fit_.table.add_unused()) =
          std::move(fitted);
    }
    NoteInputs(ColumnKind::kNumber, "numbers");
    NoteInputs(ColumnKind::kText, "categories");
    NoteInputs(ColumnKind::kDate, "dates");
    const char* const remedy =
        "; data.categorical or data.numeric keeps a column";
    WarnOf(identifiers_, "as identifiers", remedy);
    WarnOf(free_texts_, "as free text", "; data.categorical keeps a column");
    WarnOf(constants_, "as empty or constant in the training rows", "");
    if (!fit_.table.inputs().empty()) return std::move(fit_);
    return absl::InvalidArgumentError(absl::StrCat(
        "has no column to learn from", fit_.warnings.empty() ? "" : ": ",
        fit_.warnings.empty() ? "" : fit_.warnings.back()));
  }

 private:
  // False if the column is of no use.
  bool FitInput(std::size_t index, FittedColumn& fitted) {
    const Column& column = table_.columns[index];
    const ColumnStatistics& statistics = statistics_[index];
    const auto leave_out = [&](std::vector<std::string>& names) {
      names.push_back(column.name);
      return false;
    };
    if (statistics.least > statistics.most) return leave_out(constants_);
    if (const auto why = options_.left_out.find(index);
        why != options_.left_out.end()) {
      if (why->second == LeftOut::kOnlyToSplitBy) return false;
      return leave_out(why->second == LeftOut::kFreeText ? free_texts_
                                                         : identifiers_);
    }
    if (statistics.missing > 0) fitted.set_marks_missing(true);
    if (column.format.kind == ColumnKind::kText) {
      fitted.set_matching(ChooseMatching(column, options_.exact_categories));
      const auto twins =
          FindCommonTwins(column, fitted.matching(), statistics.counts);
      if (twins && !options_.merge_spellings) {
        fitted.set_matching(FittedColumn::EXACT);
        fit_.warnings.push_back(*twins +
                                ", so its spellings are told apart; "
                                "data.merge_spellings=true joins them");
      }
      auto categories = GroupSpellings(column, fitted.matching(),
                                       statistics.counts, fit_.warnings);
      if (categories.size() == 1 && statistics.missing == 0)
        return leave_out(constants_);
      KeepFrequent(std::move(categories), options_.max_categories, fitted);
      return true;
    }
    if (statistics.least == statistics.most && statistics.missing == 0) {
      return leave_out(constants_);
    }
    FitScale(statistics, fitted);
    if (column.format.kind == ColumnKind::kDate) FitPeriods(statistics, fitted);
    return true;
  }

  void NoteInputs(ColumnKind kind, const char* noun) {
    std::vector<std::string> names;
    for (const FittedColumn& input : fit_.table.inputs()) {
      if (input.kind() == static_cast<int>(kind)) names.push_back(input.name());
    }
    if (!names.empty())
      fit_.notes.push_back(
          absl::StrCat("read as ", noun, ": ", QuotedList(names)));
  }

  void WarnOf(const std::vector<std::string>& names, const char* reason,
              const char* remedy) {
    if (names.empty()) return;
    fit_.warnings.push_back(
        absl::StrCat("left out ", reason, ": ", QuotedList(names), remedy));
  }

  const Table& table_;
  FitOptions options_;
  std::vector<ColumnStatistics> statistics_;
  Fit fit_;
  std::vector<std::string> identifiers_;
  std::vector<std::string> free_texts_;
  std::vector<std::string> constants_;
};

}  // namespace

std::map<std::size_t, LeftOut> ColumnsToLeaveOut(const Table& table) {
  const std::int64_t rows = table.cells.rows();
  const std::vector<ColumnStatistics> statistics = MeasureAll(table);
  std::map<std::size_t, LeftOut> left_out;
  for (std::size_t i = 1; i < table.columns.size(); ++i) {
    const Column& column = table.columns[i];
    if (column.is_declared || column.is_target) continue;
    if (LooksLikeFreeText(column, statistics[i])) {
      left_out[i] = LeftOut::kFreeText;
    } else if (LooksLikeIdentifier(column, statistics[i], rows)) {
      left_out[i] = LeftOut::kIdentifier;
    }
  }
  return left_out;
}

absl::StatusOr<Fit> FitTable(const Table& table, RowFilter is_training,
                             const FitOptions& options) {
  return Fitter(table, is_training, options).Run();
}

FittedColumn Describe(const Column& column) {
  FittedColumn fitted;
  fitted.set_name(column.name);
  fitted.set_kind(static_cast<int>(column.format.kind));
  fitted.set_convention(column.format.convention);
  if (!column.format.unit.empty()) fitted.set_unit(column.format.unit);
  if (column.format.origin != 0) fitted.set_origin(column.format.origin);
  return fitted;
}

ColumnRequest RequestFor(const FittedColumn& column) {
  return {.name = column.name(),
          .field = "the model",
          .format = {.kind = static_cast<ColumnKind>(column.kind()),
                     .convention = std::clamp(column.convention(), kUnsettled,
                                              kYearFirst),
                     .unit = column.unit(),
                     .origin = column.origin()},
          .is_fitted = true};
}

}  // namespace sconce::internal
