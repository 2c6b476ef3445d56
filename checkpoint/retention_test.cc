#include "sconce/checkpoint/retention.h"

#include <algorithm>
#include <limits>
#include <random>

#include "sconce/base/testing/helpers.h"

namespace sconce {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Steps = std::vector<ScoredStep>;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();

TEST(RetentionTest, NanNeverRanks) {
  const Steps steps = {{1, kNan}, {2, 0.5}, {3, 0.4}, {4, kInf}, {5, -kInf}};
  EXPECT_THAT(RankSteps(steps, {}), ElementsAre(5, 3, 2, 4));
  EXPECT_THAT(RankSteps(steps, {.higher_is_better = true}),
              ElementsAre(4, 2, 3, 5));
}

TEST(RetentionTest, TheLaterOfEqualScoresWins) {
  const Steps steps = {{2, -0.0}, {1, 0.0}, {3, 0.0}, {4, 0.0}};
  EXPECT_THAT(RankSteps(steps, {}), ElementsAre(4, 3, 2, 1));
}

TEST(RetentionTest, KeepsTheResultWhateverItsScore) {
  const Steps steps = {{1, 0.9}, {2, 0.1}, {3, 0.8}, {4}, {5}};
  EXPECT_THAT(StepsToDelete(steps, {}, {.result = 1}), ElementsAre(3));
}

TEST(RetentionTest, OneWithoutAScoreIsNotRanked) {
  const Steps steps = {{1}, {2, 9}, {3}, {4}, {5}};
  EXPECT_THAT(RankSteps(steps, {}), ElementsAre(2));
  EXPECT_THAT(StepsToDelete(steps, {.top_k = 3}), ElementsAre(1, 3));
}

TEST(RetentionTest, TopKOfAllAndOfNone) {
  const Steps steps = {{100, 3}, {9, 1}, {10, 2}, {8}};
  EXPECT_THAT(StepsToDelete(steps, {.top_k = -1}), IsEmpty());
  EXPECT_THAT(StepsToDelete(steps, {.top_k = 0}), ElementsAre(8, 9));
  EXPECT_THAT(StepsToDelete(steps, {.top_k = 0, .keep_newest = 0}),
              ElementsAre(8, 9, 10));
  EXPECT_THAT(StepsToDelete({}, {}), IsEmpty());
}

TEST(RetentionTest, KeepsTheResumedOneUntilTheRunHasTwoNewer) {
  const RetentionPolicy policy = {.top_k = 0, .keep_newest = 1};
  EXPECT_THAT(StepsToDelete(Steps{{9}, {10}, {100}}, policy,
                            {.saved = 10, .resumed_from = 9}),
              IsEmpty());
  EXPECT_THAT(StepsToDelete(Steps{{9}, {10}, {11}, {100}}, policy,
                            {.saved = 11, .resumed_from = 9}),
              ElementsAre(9, 10));
}

TEST(RetentionTest, KeepsTheRunsOwnNewestBelowAnEarlierRuns) {
  EXPECT_THAT(
      StepsToDelete(Steps{{1}, {2}, {3}, {9}, {10}, {100}}, {}, {.saved = 3}),
      ElementsAre(1, 9));
}

TEST(RetentionTest, DeletingAfterEachSaveLosesNoneOfTheBest) {
  std::mt19937 random(1);
  for (int top_k = 0; top_k < 5; ++top_k) {
    const RetentionPolicy policy = {.top_k = top_k};
    Steps all;
    Steps kept;
    for (int step = 0; step < 100; ++step) {
      const double score = random() % 5 == 0 ? kNan : random() % 20;
      all.push_back({step, score});
      kept.push_back({step, score});
      for (const std::int64_t deleted : StepsToDelete(kept, policy)) {
        std::erase_if(kept, [&](auto& one) { return one.step == deleted; });
      }
      ASSERT_LE(kept.size(), top_k + 2);
      auto expected = RankSteps(all, policy);
      auto actual = RankSteps(kept, policy);
      expected.resize(top_k);
      actual.resize(top_k);
      ASSERT_EQ(actual, expected);
    }
  }
}

}  // namespace
}  // namespace sconce
