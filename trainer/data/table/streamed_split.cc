#include "sconce/trainer/data/table/streamed_split.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/trainer/data/hash.h"
#include "sconce/trainer/data/hold_out.h"
#include "sconce/trainer/data/table/statistics.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A rule, applied to one table.
class Ranking {
 public:
  static absl::StatusOr<Ranking> Of(const SplitRule& rule, const Table& table) {
    const std::vector<std::string> names(rule.identifying().begin(),
                                         rule.identifying().end());
    Ranking ranking(rule, table, names);
    if (!rule.has_column() || ranking.column_) return ranking;
    return absl::InvalidArgumentError(absl::StrCat(
        "the weights' run was split by ", Quoted(rule.column()),
        ", which must be read to know the rows that it trained on; set data.",
        rule.kind() == SplitRule::TIME ? "split_by_time" : "split_by_group"));
  }

  // It is NaN for a row that lacks its time.
  double RankOf(const float* cells, std::int64_t row) const {
    if (kind_ == SplitRule::TIME) return -(origin_ + cells[*column_]);
    // A row without a group is one of its own.
    std::uint64_t unit =
        kind_ == SplitRule::GROUP && !std::isnan(cells[*column_])
            ? group_(cells)
            : key_(cells);
    if (kind_ == SplitRule::POSITION) unit = Mix(unit, row);
    return static_cast<double>(Mix(seed_, unit) >> 11) * 0x1p-53;
  }

  Split SplitOf(double rank) const {
    // Without a branch, which would often be mispredicted.
    static_assert(Split::kVal == Split{1} && Split::kTest == Split{2});
    return static_cast<Split>(static_cast<int>(rank < test_end_) +
                              static_cast<int>(rank < val_end_));
  }

 private:
  Ranking(const SplitRule& rule, const Table& table,
          const std::vector<std::string>& identifying)
      : kind_(rule.kind()),
        seed_(rule.seed()),
        test_end_(rule.test_end()),
        val_end_(rule.val_end()),
        column_(FindColumn(table, rule.column())),
        origin_(column_ ? table.columns[*column_].format.origin : 0),
        key_(table, identifying, /*folds=*/true),
        group_(table, {rule.column()}, /*folds=*/true) {}

  SplitRule::Kind kind_;
  std::uint64_t seed_;
  double test_end_;
  double val_end_;
  std::optional<std::size_t> column_;
  double origin_;
  RowHasher key_;
  RowHasher group_;
};

// The rows that the weights may have trained on.
struct Trained {
  bool Has(const float* cells, std::int64_t row) const {
    return (!keys.empty() && (keys.contains(key(cells)) ||
                              keys.contains(KeyOfGroup(group(cells))))) ||
           std::ranges::any_of(rankings, [&](const Ranking& one) {
             return one.SplitOf(one.RankOf(cells, row)) == Split::kTrain;
           });
  }

  RowHasher key;
  RowHasher group;
  absl::flat_hash_set<std::uint64_t> keys;
  std::vector<Ranking> rankings;
};

absl::StatusOr<Trained> TrainedRows(const Table& table,
                                    const RowIdentityOptions& options,
                                    std::span<const SplitRule> rules,
                                    const SplitRecord* record) {
  Trained trained = {
      .key = RowHasher(table, options.identifying, /*folds=*/true),
      .group = RowHasher(table, {options.by.group}, /*folds=*/true)};
  for (const SplitRule& rule : rules) {
    ABSL_ASSIGN_OR_RETURN(Ranking ranking, Ranking::Of(rule, table));
    trained.rankings.push_back(std::move(ranking));
  }
  if (record == nullptr) return trained;
  for (const std::uint64_t key : TrainedKeys(*record)) trained.keys.insert(key);
  return trained;
}

// Estimates the number of distinct rows from those whose keys are the lowest.
bool IsMostlyRepeats(const Table& table, const RowHasher& key) {
  const std::int64_t rows = table.cells.rows();
  const std::int64_t one_in = rows / (1 << 16) + 1;
  const std::uint64_t highest = UINT64_MAX / one_in;
  absl::flat_hash_set<std::uint64_t> distinct;
  OrThrow(table.cells.ForEachRun([&](std::int64_t /*first*/, std::int64_t count,
                                     const float* cells) {
    std::vector<std::uint64_t> keys;
    for (std::int64_t i = 0; i < count; ++i) {
      const std::uint64_t one = Mix(0, key(cells + i * table.cells.width()));
      if (one <= highest) keys.push_back(one);
    }
    return SerialPart([&distinct, keys = std::move(keys)] {
      distinct.insert(keys.begin(), keys.end());
      return absl::OkStatus();
    });
  }));
  return std::ssize(distinct) * one_in * 2 < rows;
}

// Returns the Split of each of these rows, or NaN for one that lacks its time.
std::vector<float> SplitsOf(std::int64_t first, std::int64_t count,
                            const float* cells, std::size_t width,
                            const Ranking& ranking, const Trained& trained) {
  const bool is_warm = !trained.keys.empty() || !trained.rankings.empty();
  std::vector<float> splits(count);
  for (std::int64_t i = 0; i < count; ++i, cells += width) {
    const double rank = ranking.RankOf(cells, first + i);
    const Split split = is_warm && trained.Has(cells, first + i)
                            ? Split::kTrain
                            : ranking.SplitOf(rank);
    splits[i] = std::isnan(rank) ? std::numeric_limits<float>::quiet_NaN()
                                 : static_cast<float>(split);
  }
  return splits;
}

absl::StatusOr<SplitRule> RuleFor(const Table& table,
                                  const RowIdentityOptions& options,
                                  const RowHasher& key,
                                  std::vector<std::string>& notes) {
  if (!options.by.group.empty() && !options.by.time.empty()) {
    return absl::InvalidArgumentError(
        "a table that streams is split by group or by time, and not by both; "
        "unset one, or raise data.max_memory_bytes");
  }
  SplitRule rule;
  rule.mutable_identifying()->Assign(options.identifying.begin(),
                                     options.identifying.end());
  ABSL_ASSIGN_OR_RETURN(const auto time, TimeColumn(table, options, notes));
  if (time) {
    rule.set_kind(SplitRule::TIME);
    rule.set_column(table.columns[*time].name);
  } else if (!options.by.group.empty()) {
    rule.set_kind(SplitRule::GROUP);
    rule.set_column(options.by.group);
  } else {
    rule.set_kind(IsMostlyRepeats(table, key) ? SplitRule::POSITION
                                              : SplitRule::INPUTS);
  }
  return rule;
}

// Sets the rule's ends from a sample of the rows.
absl::Status ChooseEnds(const Table& table, const Trained& trained,
                        HeldOutSizes sizes, SplitRule& rule) {
  ABSL_ASSIGN_OR_RETURN(const Ranking ranking, Ranking::Of(rule, table));
  const std::int64_t rows = table.cells.rows();
  std::vector<double> ranks;
  std::int64_t sampled = 0;
  RowSampler sampler(1 << 18, rows);
  for (std::int64_t row = 0; row < rows; ++row) {
    if (!sampler.TakesNext()) continue;
    ++sampled;
    const float* const cells = table.cells.row(row);
    const double rank = ranking.RankOf(cells, row);
    if (!std::isnan(rank) && !trained.Has(cells, row)) ranks.push_back(rank);
  }
  std::ranges::sort(ranks);
  // Both shrink alike, if too few rows are new to the weights.
  const double scale =
      std::min(static_cast<double>(sampled) / rows,
               ranks.size() / std::max<double>(sizes.test + sizes.val, 1));
  auto next = ranks.begin();
  const auto end_after = [&](std::int64_t size, double otherwise) {
    if (size == 0 || next == ranks.end()) return otherwise;
    const auto count = std::clamp<std::int64_t>(std::llround(size * scale), 1,
                                                ranks.end() - next);
    next = std::upper_bound(next, ranks.end(), next[count - 1]);
    return std::nextafter(next[-1], kInfinity);
  };
  rule.set_test_end(end_after(sizes.test, -kInfinity));
  rule.set_val_end(end_after(sizes.val, rule.test_end()));
  return absl::OkStatus();
}

absl::Status CheckCounts(const std::array<std::int64_t, 3>& counts,
                         HeldOutSizes sizes) {
  const auto lacks = [&](Split split) {
    return counts[static_cast<int>(split)] == 0;
  };
  if (!lacks(Split::kTrain) && !(sizes.val > 0 && lacks(Split::kVal)) &&
      !(sizes.test > 0 && lacks(Split::kTest))) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "val_fraction, test_fraction: too few groups, times or rows are new to "
      "the weights to fill each split; add more, or set 0");
}

}  // namespace

absl::StatusOr<Cells> DrawStreamedSplits(const Table& table,
                                         const RowIdentityOptions& options,
                                         const SplitPlan& plan, OwnSplits own,
                                         bool has_own_rule,
                                         std::vector<SplitRule>& rules,
                                         std::vector<std::string>& notes) {
  const std::int64_t rows = table.cells.rows();
  ABSL_ASSIGN_OR_RETURN(const HeldOutSizes sizes, SizesFor(plan, rows, own));
  ABSL_ASSIGN_OR_RETURN(
      const Trained trained,
      TrainedRows(table, options,
                  std::span(rules).first(rules.size() - (has_own_rule ? 1 : 0)),
                  plan.history.former.get()));
  if (!has_own_rule) {
    ABSL_ASSIGN_OR_RETURN(SplitRule rule,
                          RuleFor(table, options, trained.key, notes));
    // With the same seed, the rows of a former test come first again.
    rule.set_seed(rules.empty() ? plan.seed : rules.back().seed());
    ABSL_RETURN_IF_ERROR(ChooseEnds(table, trained, sizes, rule));
    rules.push_back(std::move(rule));
  }
  ABSL_ASSIGN_OR_RETURN(const Ranking ranking,
                        Ranking::Of(rules.back(), table));
  Cells splits(1, /*most_bytes_in_memory=*/0, table.cells.folder());
  std::array<std::int64_t, 3> counts = {};
  const auto append = [&](const std::vector<float>& run) {
    for (const float split : run) {
      if (std::isnan(split)) {
        return absl::InvalidArgumentError(absl::StrCat(
            "split_by_time: a row lacks its ", Quoted(rules.back().column())));
      }
      *splits.Append() = split;
      ++counts[static_cast<int>(split)];
    }
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(table.cells.ForEachRun(
      [&](std::int64_t first, std::int64_t count, const float* cells) {
        return SerialPart(std::bind_front(
            append, SplitsOf(first, count, cells, table.cells.width(), ranking,
                             trained)));
      }));
  ABSL_RETURN_IF_ERROR(CheckCounts(counts, sizes));
  // One entry, which no row has, says in the run's record that a split was
  // drawn.
  if (SplitRecord* const drawn = plan.history.drawn.get()) {
    drawn->keys.push_back(0);
    drawn->splits.push_back(Split::kTest);
  }
  return splits;
}

absl::StatusOr<SplitPlan> WithRowsTrainedUnder(
    const std::vector<SplitRule>& rules, const Table& table,
    const std::vector<std::uint64_t>& keys, SplitPlan plan) {
  if (rules.empty()) return plan;
  ABSL_ASSIGN_OR_RETURN(const Trained trained,
                        TrainedRows(table, {}, rules, nullptr));
  const auto record = std::make_shared<SplitRecord>(
      plan.history.former != nullptr ? *plan.history.former : SplitRecord());
  for (std::int64_t row = 0; row < table.cells.rows(); ++row) {
    if (trained.Has(table.cells.row(row), row))
      record->trained_before.push_back(keys[row]);
  }
  plan.history.former = record;
  return plan;
}

}  // namespace sconce::internal
