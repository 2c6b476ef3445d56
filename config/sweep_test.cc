#include "sconce/config/sweep.h"

#include <cmath>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"

namespace sconce {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using Metrics = std::map<std::string, double>;

SweepConfig Sweep(const std::vector<std::vector<std::string>>& axes) {
  SweepConfig sweep;
  for (const std::vector<std::string>& words : axes) {
    SweepConfig::Axis& axis = *sweep.add_axis();
    axis.set_path(words.front());
    axis.mutable_values()->Add(words.begin() + 1, words.end());
  }
  return sweep;
}

TEST(SweepTest, ExpandsEveryCombination) {
  const auto sweep = ParseConfig<SweepConfig>(R"(
      axis { path: "optimizer.lr" values: ["0.1", "0.01"] }
      axis { path: "model.hidden" values: ["[8]", "[64,64]"] })");
  ASSERT_OK(sweep);
  const auto runs = ExpandSweep(*sweep);
  ASSERT_OK(runs);
  ASSERT_EQ(runs->size(), 4);
  EXPECT_THAT((*runs)[1].overrides,
              ElementsAre("optimizer.lr=0.1", "model.hidden=[64,64]"));
  // Changing this name would make users' sweeps start again.
  EXPECT_EQ((*runs)[3].folder, "hidden=64_64,lr=0.01-321c3a8e52fe");
}

TEST(SweepTest, AFolderDependsOnlyOnItsCombination) {
  const auto small = ExpandSweep(Sweep({{"a", "1"}, {"b", "2"}}));
  const auto large = ExpandSweep(Sweep({{"b", "0", "2"}, {"a", "0", "1"}}));
  ASSERT_OK(small);
  ASSERT_OK(large);
  EXPECT_EQ(small->front().folder, large->back().folder);
}

TEST(SweepTest, FoldersAreSafeAndDistinct) {
  const std::string long_value(300, 'x');
  const auto runs = ExpandSweep(Sweep({{"data.path", "../a", ".._a", "/", "",
                                        "é *", long_value, long_value + "y"}}));
  ASSERT_OK(runs);
  std::set<std::string> folders;
  for (const SweepRun& run : *runs) {
    EXPECT_THAT(run.folder, MatchesRegex("path=[-a-z0-9._]{1,100}"));
    folders.insert(run.folder);
  }
  EXPECT_EQ(folders.size(), 7);
}

TEST(SweepTest, RefusesBadSweeps) {
  EXPECT_THAT(ExpandSweep(Sweep({})),
              FailsWith(HasSubstr("axis: is required")));
  EXPECT_THAT(ExpandSweep(Sweep({{"a"}})),
              FailsWith(HasSubstr("axis[0].values: is required")));
  EXPECT_THAT(ExpandSweep(Sweep({{"a", "1"}, {"a", "2"}})),
              FailsWith("the sweep over a is listed twice"));
  EXPECT_THAT(ExpandSweep(Sweep({{"a", "1", "1 "}})),
              FailsWith(HasSubstr("twice")));
  EXPECT_THAT(ExpandSweep(Sweep({{"a=b", "1"}})), FailsWith(HasSubstr("'='")));
  EXPECT_THAT(ExpandSweep(Sweep({{"a..b", "1"}})),
              FailsWith(HasSubstr("is not a path")));
  std::vector<std::vector<std::string>> axes(70);
  for (int i = 0; i < 70; ++i) axes[i] = {"a" + std::to_string(i), "1", "2"};
  EXPECT_THAT(ExpandSweep(Sweep(axes)), FailsWith(HasSubstr("limit of 10000")));
}

TEST(SweepTest, RanksRunsWithBadOnesLast) {
  SweepConfig sweep = Sweep({{"lr", "1", "2", "3", "4", "5"}});
  const std::vector<SweepResult> results = {
      {{"a", {"lr=1"}}, absl::InternalError("out of\nmemory")},
      {{"b", {"lr=2"}}, Metrics{{"loss", 0}}},
      {{"c", {"lr=3"}}, Metrics{{"val/loss", std::nan("")}}},
      {{"d", {"lr=4"}}, Metrics{{"val/loss", 0.5}}},
      {{"e", {"lr=5"}}, Metrics{{"val/loss", 0.25}}}};
  EXPECT_EQ(RankedSweepTable(sweep, results), R"(rank  val/loss  lr  folder
1     0.25      5   e
2     0.5       4   d
-     nan       3   c
-     missing   2   b       has loss
-     failed    1   a       out of memory
)");
  sweep.set_mode(SweepConfig::MAX);
  std::string order;
  for (const SweepResult& result : RankSweep(sweep, results))
    order += result.run.folder;
  EXPECT_EQ(order, "decba");
}

TEST(SweepTest, TakesItsDirectionFromAKnownMetricAndGuessesNoOther) {
  const auto best = [](const std::string& metric,
                       const std::string& more = "") {
    const SweepConfig sweep = *ParseConfig<SweepConfig>(
        "axis { path: 'a' values: '1' } metric: '" + metric + "' " + more);
    if (const auto runs = ExpandSweep(sweep); !runs.ok())
      return std::string(runs.status().message());
    return RankSweep(sweep, {{{"nan"}, Metrics{{metric, std::nan("")}}},
                             {{"low"}, Metrics{{metric, 0.25}}},
                             {{"high"}, Metrics{{metric, 0.75}}}})
        .front()
        .run.folder;
  };
  for (const char* name : {"val/accuracy", "test/r2", "val/top_5", "val/f1"})
    EXPECT_EQ(best(name), "high") << name;
  for (const char* name : {"val/loss", "val/rmse", "val/model/kl_loss"})
    EXPECT_EQ(best(name), "low") << name;
  for (const char* name : {"val/return", "val/neg_loss", "val/top_5_error"})
    EXPECT_THAT(best(name), HasSubstr("set sweep.mode")) << name;
  EXPECT_EQ(best("val/return", "mode: MAX"), "high");
  EXPECT_EQ(best("val/accuracy", "mode: MIN"), "low");
}

}  // namespace
}  // namespace sconce
