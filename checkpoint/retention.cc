#include "sconce/checkpoint/retention.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>
#include <utility>

namespace sconce {
namespace {

constexpr std::ptrdiff_t kNewerThanResumed = 2;

}  // namespace

std::vector<std::int64_t> RankSteps(std::span<const ScoredStep> checkpoints,
                                    const RetentionPolicy& policy) {
  // Ascending order of (badness, negated step) is the ranking.
  std::vector<std::pair<double, std::int64_t>> keys;
  for (const auto& [step, score] : checkpoints) {
    if (score && !std::isnan(*score))
      keys.emplace_back(policy.higher_is_better ? -*score : *score, -step);
  }
  std::ranges::sort(keys);
  std::vector<std::int64_t> steps;
  steps.reserve(keys.size());
  for (const auto& [badness, negated] : keys) steps.push_back(-negated);
  return steps;
}

std::vector<std::int64_t> StepsToDelete(std::span<const ScoredStep> checkpoints,
                                        const RetentionPolicy& policy,
                                        const RunPosition& position) {
  if (policy.top_k < 0) return {};
  std::vector<std::int64_t> steps;
  for (const ScoredStep& checkpoint : checkpoints) {
    steps.push_back(checkpoint.step);
  }
  std::ranges::sort(steps);

  const std::vector<std::int64_t> ranked = RankSteps(checkpoints, policy);
  std::set<std::int64_t> kept(
      ranked.begin(),
      std::ranges::next(ranked.begin(), policy.top_k, ranked.end()));

  const auto end_of_run = position.saved
                              ? std::ranges::upper_bound(steps, *position.saved)
                              : steps.end();
  const int newest = std::max(policy.keep_newest, 1);
  for (const auto end : {end_of_run, steps.end()}) {
    kept.insert(std::ranges::prev(end, newest, steps.begin()), end);
  }
  if (position.resumed_from &&
      end_of_run - std::ranges::upper_bound(steps, *position.resumed_from) <
          kNewerThanResumed) {
    kept.insert(*position.resumed_from);
  }
  if (position.result) kept.insert(*position.result);
  std::erase_if(steps, [&](std::int64_t step) { return kept.contains(step); });
  return steps;
}

}  // namespace sconce
