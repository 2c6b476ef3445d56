// What several ranks keep of their own, and of their run's data.

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/distributed/distributed.h"
#include "sconce/trainer/testing/ranks.h"
#include "sconce/trainer/testing/table_runs.h"
#include "sconce/trainer/testing/table_runs.pb.h"

namespace sconce {
namespace {

using ::testing::Each;

// Counts in steps of its rank's number, and fails if it resumes another count.
class RankCounter : public Callback {
 public:
  using Config = test::RankCounterConfig;

  explicit RankCounter(const Config& /*config*/) {}

  void OnStepEnd(RunHandle& run) override {
    count_ += ThisRank().rank;
    TORCH_CHECK(count_ == run.progress().step * ThisRank().rank,
                "the count is ", count_);
  }
  void DeclareState(StateRegistry& state) override {
    state.Add("count", &count_);
  }

 private:
  std::int64_t count_ = 0;
};

SCONCE_REGISTER(Callback, RankCounter);

class RankStateTest : public TableRunTest {
 public:
  std::vector<absl::Status> FitOnTwo(const std::string& run,
                                     const Overrides& overrides) const {
    return OnRanks(2,
                   [&](int /*rank*/) { return Fit(run, overrides).status(); });
  }

  void WriteRows(int begin, int end) const {
    WriteTestFile(data, CsvOf("a,y", begin, end, [](int i) {
                    return absl::StrCat(Noise(i), ",", i);
                  }));
  }
};

TEST_F(RankStateTest, EachRankResumesItsOwnCallbacks) {
  WriteRows(0, 200);
  for (const std::string epochs : {"1", "2"}) {
    EXPECT_THAT(FitOnTwo("run", {"trainer.callbacks=[{rank_counter {}}]",
                                 "trainer.max_epochs=" + epochs}),
                Each(absl::OkStatus()));
  }
}

TEST_F(RankStateTest, AWarmStartResumesWithOneSplitOnEveryRank) {
  WriteRows(0, 200);
  ASSERT_THAT(FitOnTwo("first", {"trainer.max_epochs=1"}),
              Each(absl::OkStatus()));
  WriteRows(20, 260);
  for (const std::string epochs : {"1", "2"})
    EXPECT_THAT(FitOnTwo("second", {From("first"), "seed=2",
                                    "trainer.max_epochs=" + epochs}),
                Each(absl::OkStatus()));
  WriteRows(21, 261);
  EXPECT_THAT(FitOnTwo("second", {From("first"), "seed=2"}),
              Each(FailsWith(testing::HasSubstr("other samples"))));
}

}  // namespace
}  // namespace sconce
