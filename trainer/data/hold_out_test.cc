#include "sconce/trainer/data/hold_out.h"

#include <algorithm>
#include <map>
#include <memory>
#include <numeric>
#include <set>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"

namespace sconce::internal {
namespace {

using ::testing::HasSubstr;
using Values = std::vector<std::uint64_t>;
using Splits = std::vector<Split>;

template <typename Function>
Values Made(int count, Function value) {
  Values values;
  for (int i = 0; i < count; ++i) values.push_back(value(i));
  return values;
}

Values Distinct(int count) {
  return Made(count, [](int i) { return i; });
}

// The splits that the samples of each value are in.
std::map<std::uint64_t, std::multiset<Split>> SplitsBy(const Values& values,
                                                       const Splits& splits) {
  std::map<std::uint64_t, std::multiset<Split>> found;
  for (std::size_t i = 0; i < values.size(); ++i)
    found[values[i]].insert(splits[i]);
  return found;
}

bool KeepsTogether(const Values& values, const Splits& splits) {
  return std::ranges::all_of(SplitsBy(values, splits), [](const auto& one) {
    return *one.second.begin() == *one.second.rbegin();
  });
}

SplitHistory After(const Values& keys, const Splits& splits, bool is_own) {
  return {.former = std::make_shared<SplitRecord>(keys, splits),
          .is_own = is_own};
}

TEST(HoldOutTest, GivesEachClassItsShareAndARareOneASampleOfEachSplit) {
  const Values classes =
      Made(203, [](int i) { return i < 3 ? 2 : i % 4 == 0; });
  for (int seed = 0; seed < 20; ++seed) {
    auto found = SplitsBy(
        classes, OrThrow(HoldOut({.keys = Distinct(203), .classes = classes},
                                 {41, 21}, seed, {})));
    for (const Split split : {Split::kTrain, Split::kVal, Split::kTest})
      EXPECT_EQ(found[2].count(split), 1);
    EXPECT_EQ(found[1].count(Split::kTest), 10);
    EXPECT_EQ(found[0].count(Split::kTest), 30);
    EXPECT_EQ(found[1].count(Split::kVal), 5);
  }
}

TEST(HoldOutTest, KeepsIdenticalSamplesTogetherUnlessTheyAreMostOfTheData) {
  const Values pairs = Made(100, [](int i) { return i % 50; });
  const Splits splits = OrThrow(HoldOut({.keys = pairs}, {20, 10}, 1, {}));
  EXPECT_TRUE(KeepsTogether(pairs, splits));
  EXPECT_EQ(std::ranges::count(splits, Split::kTest), 20);

  const Values few = Made(100, [](int i) { return i % 4; });
  for (const auto& [key, found] :
       SplitsBy(few, OrThrow(HoldOut({.keys = few}, {20, 10}, 1, {}))))
    EXPECT_GT(found.count(Split::kTrain), 10);
}

TEST(HoldOutTest, KeepsGroupsTogetherAndNamesTooFewOfThem) {
  const Values groups = Made(100, [](int i) { return i * i % 23; });
  const Splits splits = OrThrow(
      HoldOut({.keys = Distinct(100), .groups = groups}, {20, 10}, 1, {}));
  EXPECT_TRUE(KeepsTogether(groups, splits));
  EXPECT_NEAR(std::ranges::count(splits, Split::kTest), 20, 5);
  EXPECT_THAT(HoldOut({.keys = Distinct(100),
                       .groups = Made(100, [](int i) { return i % 2; })},
                      {20, 10}, 1, {})
                  .status(),
              FailsWith(HasSubstr("val_fraction: the data has 2 groups")));
}

TEST(HoldOutTest, HoldsOutTheLatestTimes) {
  std::vector<double> times(100);
  for (int i = 0; i < 100; ++i) times[i] = i * 37 % 50;
  const Splits splits = OrThrow(
      HoldOut({.keys = Distinct(100), .times = times}, {20, 10}, 1, {}));
  for (int i = 0; i < 100; ++i)
    EXPECT_EQ(splits[i], times[i] >= 40   ? Split::kTest
                         : times[i] >= 35 ? Split::kVal
                                          : Split::kTrain);
}

TEST(HoldOutTest, HoldsOutNoTimeBeforeATrainedOne) {
  std::vector<double> times(150);
  std::iota(times.begin(), times.end(), 0);
  const Splits random =
      OrThrow(HoldOut({.keys = Distinct(100)}, {20, 10}, 1, {}));
  for (const bool is_own : {false, true}) {
    const Splits splits =
        OrThrow(HoldOut({.keys = Distinct(150), .times = times}, {60, 30}, 1,
                        After(Distinct(100), random, is_own)));
    EXPECT_TRUE(std::ranges::is_sorted(splits));
    EXPECT_NEAR(std::ranges::count(splits, Split::kTrain), 98, 2);
  }
}

TEST(HoldOutTest, ARunsSamplesKeepTheirSplitsAsItsDataGrows) {
  for (const int distinct : {1000, 7}) {
    const Values all = Made(150, [&](int i) { return i % distinct; });
    const Values first(all.begin(), all.begin() + 100);
    const Splits before = OrThrow(HoldOut({.keys = first}, {20, 10}, 1, {}));
    const Splits after = OrThrow(
        HoldOut({.keys = all}, {30, 15}, 1, After(first, before, true)));
    EXPECT_TRUE(std::equal(before.begin(), before.end(), after.begin()));
    EXPECT_EQ(std::ranges::count(after, Split::kTest), 30);
    EXPECT_EQ(std::ranges::count(after, Split::kVal), 15);
  }
}

TEST(HoldOutTest, NeverHoldsOutWhatTheWeightsTrainedOn) {
  const Splits before =
      OrThrow(HoldOut({.keys = Distinct(100)}, {20, 10}, 1, {}));
  const Values reversed = Made(105, [](int i) { return 104 - i; });
  for (const HeldOutSizes sizes : {HeldOutSizes{21, 10}, {50, 20}, {5, 5}}) {
    const Splits after = OrThrow(HoldOut({.keys = reversed}, sizes, 2,
                                         After(Distinct(100), before, false)));
    for (int i = 0; i < 100; ++i) {
      if (before[i] == Split::kTrain) EXPECT_EQ(after[104 - i], Split::kTrain);
    }
    EXPECT_EQ(std::ranges::count(after, Split::kTrain),
              std::max<std::int64_t>(105 - sizes.test - sizes.val, 70));
  }
  EXPECT_THAT(HoldOut({.keys = Distinct(100)}, {20, 10}, 1,
                      After(Distinct(100), Splits(100, Split::kTrain), false))
                  .status(),
              FailsWith(HasSubstr("have trained on 100 of these 100")));
}

}  // namespace
}  // namespace sconce::internal
