#include "sconce/trainer/data/table/leaks.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/hash.h"
#include "sconce/trainer/data/hold_out.h"
#include "sconce/trainer/data/table/categories.h"
#include "sconce/trainer/data/table/row_identity.h"
#include "sconce/trainer/data/table/targets.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

// A column's cells in the sampled rows, which are in a random order.
using Sample = std::vector<float>;

std::vector<Sample> SampleRows(const Table& table, RowFilter is_training) {
  RowSampler sampler(
      std::clamp<std::int64_t>(500'000 / table.columns.size(), 256, 4096),
      table.cells.rows());
  std::vector<Sample> columns(table.columns.size());
  for (std::int64_t row = 0; row < table.cells.rows(); ++row) {
    if (!sampler.TakesNext() || !is_training(row)) continue;
    const float* cell = table.cells.row(row);
    const std::size_t place = Mix(0, row) % (columns[0].size() + 1);
    for (Sample& column : columns) {
      // Being missing is a value like another.
      column.push_back(std::isnan(*cell) ? std::numeric_limits<float>::max()
                                         : *cell);
      std::swap(column[place], column.back());
      ++cell;
    }
  }
  return columns;
}

// Sorts the rows by the input, and compares how much the target changes from
// row to row with how much it does in a random order.
bool Decides(const Sample& input, bool is_text, const Sample& target,
             bool has_classes) {
  const auto change = [&](std::size_t a, std::size_t b) -> double {
    return has_classes ? static_cast<double>(target[a] != target[b])
                       : std::abs(static_cast<double>(target[a]) - target[b]);
  };
  std::vector<std::size_t> order(input.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](std::size_t row) { return input[row]; });
  double sorted = 0;
  double random = 0;
  std::size_t pairs = 0;
  for (std::size_t i = 1; i < order.size(); ++i) {
    if (is_text && input[order[i - 1]] != input[order[i]]) continue;
    sorted += change(order[i - 1], order[i]);
    random += change(i - 1, i);
    ++pairs;
  }
  if (pairs < 30 || pairs * 2 < order.size()) return false;
  // Even in the order of the target itself, it changes so much.
  const auto [least, most] = std::ranges::minmax(target);
  const double needed = has_classes
                            ? std::set(target.begin(), target.end()).size() - 1
                            : static_cast<double>(most) - least;
  return random > 8 * needed && sorted - (is_text ? 0 : needed) <=
                                    (has_classes ? 0.02 : 0.05) * random;
}

}  // namespace

std::vector<std::string> FindLeaks(const Table& table,
                                   const FittedTable& fitted,
                                   RowFilter is_training) {
  constexpr std::size_t kMostTargets = 10;
  constexpr std::size_t kMostWarnings = 10;
  std::vector<Sample> samples = SampleRows(table, is_training);
  absl::flat_hash_set<std::string> inputs;
  for (const FittedColumn& input : fitted.inputs()) inputs.insert(input.name());
  const std::vector<FittedColumn> targets = TargetsOf(fitted);
  std::vector<std::string> warnings;
  for (std::size_t i = 0; i < std::min(targets.size(), kMostTargets); ++i) {
    const Column& target = table.columns[i];
    const bool has_classes =
        target.format.kind == ColumnKind::kText || target.is_binary();
    if (target.format.kind == ColumnKind::kText) {
      const std::vector<int> places = PlaceSpellings(target, targets[i]);
      for (float& cell : samples[i])
        cell = places[static_cast<std::size_t>(cell)];
    }
    for (std::size_t j = 0;
         j < samples.size() && warnings.size() < kMostWarnings; ++j) {
      const Column& input = table.columns[j];
      // A series changes little from one date to the next.
      if (!inputs.contains(input.name) ||
          (input.format.kind == ColumnKind::kDate && !has_classes) ||
          !Decides(samples[j], input.format.kind == ColumnKind::kText,
                   samples[i], has_classes)) {
        continue;
      }
      warnings.push_back(absl::StrCat(
          "column ", Quoted(input.name), " alone decides the target ",
          Quoted(target.name),
          "; if it will not be known when you predict, add it to data.drop"));
    }
  }
  return warnings;
}

std::int64_t CountTrainedRows(const Table& held_out, const Table& table,
                              const FittedTable& fitted, RowFilter is_training,
                              const SplitRecord* former) {
  const std::vector<std::string> names = IdentifyingColumns(fitted);
  absl::flat_hash_map<std::uint64_t, std::int64_t> unseen;
  const RowHasher own_key(held_out, names, /*folds=*/true);
  // Of a large file, the first rows are enough to show an overlap.
  const std::int64_t rows =
      std::min<std::int64_t>(held_out.cells.rows(), 1 << 20);
  for (std::int64_t row = 0; row < rows; ++row)
    ++unseen[own_key(held_out.cells.row(row))];
  const RowHasher key(table, names, /*folds=*/true);
  for (std::int64_t row = 0; row < table.cells.rows(); ++row) {
    if (is_training(row)) unseen.erase(key(table.cells.row(row)));
  }
  if (former != nullptr) {
    for (const std::uint64_t one : TrainedKeys(*former)) unseen.erase(one);
  }
  std::int64_t trained = rows;
  for (const auto& [one, count] : unseen) trained -= count;
  return trained;
}

}  // namespace sconce::internal
