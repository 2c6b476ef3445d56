#include "sconce/checkpoint/store.h"

#include <ATen/ATen.h>

#include <cerrno>
#include <cmath>
#include <filesystem>
#include <functional>
#include <string>

#include "sconce/base/testing/faulty_file_system.h"
#include "sconce/checkpoint/formats/assign.h"
#include "sconce/checkpoint/testing/checkpoints.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::MatchesRegex;

absl::Status SaveAndWait(CheckpointStore& store, std::int64_t step,
                         std::optional<double> score = std::nullopt) {
  absl::Status saved = store.Save(MarkedCheckpoint(step, step % 1000, score));
  saved.Update(store.Wait());
  return saved;
}

std::vector<std::int64_t> StepsOf(const std::vector<fs::path>& paths) {
  std::vector<std::int64_t> steps;
  steps.reserve(paths.size());
  for (const fs::path& path : paths) {
    steps.push_back(std::stoll(path.filename().string().substr(5)));
  }
  return steps;
}

class StoreTest : public ::testing::Test {
 protected:
  void Save(std::initializer_list<std::int64_t> steps) {
    for (const std::int64_t step : steps) ASSERT_OK(SaveAndWait(store_, step));
  }
  std::vector<std::int64_t> Steps() { return StepsOf(store_.Newest().value()); }
  fs::path ModelOf(std::int64_t step) {
    return store_.PathOf(step) / "model.safetensors";
  }

  FaultyFileSystem files_;
  const fs::path folder_ = NewTestFolder() / "checkpoints";
  CheckpointStore store_{files_, folder_};
};

TEST_F(StoreTest, LookingAtANewFolderMakesNothing) {
  EXPECT_FALSE(store_.LoadNewest().value().checkpoint.has_value());
  EXPECT_THAT(store_.Best().value().paths, IsEmpty());
  EXPECT_THAT(Steps(), IsEmpty());
  EXPECT_FALSE(fs::exists(folder_));
}

TEST_F(StoreTest, OrdersStepsAsNumbers) {
  Save({9, 10, 100});
  EXPECT_THAT(NamesIn(folder_),
              ElementsAre("step_000000010", "step_000000100"));
  Save({999'999'999, 1'000'000'000});
  EXPECT_THAT(Steps(), ElementsAre(1'000'000'000, 999'999'999));
  EXPECT_EQ(store_.LoadNewest().value().checkpoint->step, 1'000'000'000);
}

TEST_F(StoreTest, AReusedFolderLosesNeitherTheNewestNorTheResumed) {
  CheckpointStore earlier(files_, folder_, {.top_k = -1});
  for (const int step : {8, 9, 100}) ASSERT_OK(SaveAndWait(earlier, step));

  CheckpointStore later(files_, folder_, {.top_k = 0, .keep_newest = 1});
  later.MarkResumedFrom(9);
  ASSERT_OK(SaveAndWait(later, 10));
  EXPECT_THAT(Steps(), ElementsAre(100, 10, 9));
  ASSERT_OK(SaveAndWait(later, 11));
  EXPECT_THAT(Steps(), ElementsAre(100, 11));

  EXPECT_EQ(later.LoadNewest().value().path, later.PathOf(100));
  ASSERT_OK(SaveAndWait(later, 101));
  EXPECT_THAT(Steps(), ElementsAre(101, 100));
}

TEST_F(StoreTest, AFirstNanDoesNotStayBest) {
  ASSERT_OK(SaveAndWait(store_, 1, std::nan("")));
  ASSERT_OK(SaveAndWait(store_, 2, 0.5));
  EXPECT_THAT(StepsOf(store_.Best().value().paths), ElementsAre(2));
  ASSERT_OK(SaveAndWait(store_, 3, 0.4));
  EXPECT_THAT(Steps(), ElementsAre(3, 2));

  // The scores are in the folder, so a later process ranks with them.
  CheckpointStore later(files_, folder_);
  for (const int step : {4, 5, 6}) ASSERT_OK(SaveAndWait(later, step, 0.45));
  EXPECT_THAT(StepsOf(later.Best().value().paths), ElementsAre(3, 6, 5));
}

TEST_F(StoreTest, KeepsACheckpointThatSomeonePutAFileIn) {
  ASSERT_OK(SaveAndWait(store_, 1));
  ASSERT_OK(files_.Create(store_.PathOf(1) / "notes.txt"));
  for (const int step : {2, 3, 4, 5}) ASSERT_OK(SaveAndWait(store_, step));
  EXPECT_THAT(Steps(), ElementsAre(5, 4, 1));
}

TEST_F(StoreTest, ASaveCostsNoMoreWithManyCheckpointsKept) {
  CheckpointStore store(files_, folder_, {.top_k = 1000});
  std::vector<std::int64_t> costs;
  for (int step = 1; step <= 40; ++step) {
    const std::int64_t before = files_.operations();
    ASSERT_OK(SaveAndWait(store, step, 1.0 / step));
    costs.push_back(files_.operations() - before);
  }
  EXPECT_EQ(Steps().size(), 40);
  EXPECT_EQ(costs[39], costs[19]);
}

TEST_F(StoreTest, BestNamesOneWhoseScoreIsLostAndChangesNothing) {
  ASSERT_OK(SaveAndWait(store_, 1, 0.1));
  ASSERT_OK(SaveAndWait(store_, 2, 0.2));
  ChangeLastByte(store_.PathOf(1) / "manifest.json");
  WriteTestFile(folder_ / ".step_000000003.partial" / "model.safetensors", "");
  const auto before = NamesIn(folder_);
  const RankedCheckpoints best = store_.Best().value();
  EXPECT_THAT(StepsOf(best.paths), ElementsAre(2));
  ASSERT_EQ(best.damaged.size(), 1);
  EXPECT_EQ(best.damaged[0].path, store_.PathOf(1));
  EXPECT_THAT(Steps(), ElementsAre(2, 1));
  EXPECT_EQ(NamesIn(folder_), before);
}

TEST_F(StoreTest, NamedCheckpointsAndStrangersAreNeverRotated) {
  const fs::path elsewhere = NewTestFolder() / "a" / "b";
  const Checkpoint checkpoint = MarkedCheckpoint(500, 7, -1);
  EXPECT_EQ(store_.SaveAs(checkpoint, "keep me").value(), folder_ / "keep me");
  EXPECT_EQ(store_.SaveAs(checkpoint, "x", elsewhere).value(), elsewhere / "x");
  const fs::path first = store_.SaveAs(checkpoint).value();
  const fs::path second = store_.SaveAs(checkpoint).value();
  EXPECT_NE(first, second);
  EXPECT_THAT(first.filename().string(), MatchesRegex("[-0-9]{10}T[-0-9]{8}Z"));
  WriteTestFile(folder_ / "step_1" / "notes", "mine");
  WriteTestFile(folder_ / ".notes.partial", "mine");
  Save({1, 2, 3});
  for (const fs::path& path :
       {folder_ / "keep me", elsewhere / "x", first, second}) {
    EXPECT_EQ(MarkOf(path), 7);
  }
  EXPECT_EQ(ReadTestFile(folder_ / "step_1" / "notes"), "mine");
  EXPECT_EQ(ReadTestFile(folder_ / ".notes.partial"), "mine");
  EXPECT_THAT(Steps(), ElementsAre(3, 2));
}

TEST_F(StoreTest, RefusesBadInputAtOnce) {
  const Checkpoint good = MarkedCheckpoint(1, 1);
  for (const std::string& name :
       std::vector<std::string>{"..", "../x", "/x", "a/b", ".x.partial", "a\n",
                                std::string("a\0", 2), "step_000000001",
                                "damaged_step_1", std::string(201, 'x')}) {
    EXPECT_THAT(store_.SaveAs(good, name), FailsWith(HasSubstr("cannot name")));
  }
  EXPECT_THAT(store_.Save({.step = -1}), FailsWith(HasSubstr("step -1")));
  EXPECT_THAT(store_.Save({.parts = {{"a/b", {}}}}),
              FailsWith(HasSubstr("cannot name a part")));
  EXPECT_THAT(CheckpointStore(files_, folder_, {.top_k = -2}).Save(good),
              FailsWith(HasSubstr("top_k")));
  EXPECT_OK(store_.Wait());
  EXPECT_FALSE(fs::exists(folder_));
}

TEST_F(StoreTest, ADamagedNewestIsNamedAndSetAside) {
  Save({1});
  std::string suffix;
  int count = 0;
  for (const std::string& name : NamesIn(store_.PathOf(1))) {
    Save({2});
    const fs::path damaged = store_.PathOf(2) / name;
    ChangeLastByte(damaged);
    const std::string bytes = ReadTestFile(damaged);

    const auto newest = store_.LoadNewest();
    ASSERT_OK(newest);
    EXPECT_EQ(MarkOf(*newest->checkpoint), 1);
    EXPECT_EQ(newest->path, store_.PathOf(1));
    ASSERT_EQ(newest->set_aside.size(), 1);
    const auto& [path, cause] = newest->set_aside[0];
    EXPECT_THAT(cause, FailsWith(HasSubstr(damaged.string())));
    EXPECT_EQ(path, folder_ / ("damaged_step_000000002" + suffix));
    EXPECT_EQ(ReadTestFile(path / name), bytes);
    suffix = "_" + std::to_string(++count + 1);
  }
  Save({2, 3, 4});
  EXPECT_EQ(NamesIn(folder_).size(), count + 2);
}

TEST_F(StoreTest, AnOldOneUnderAHigherNameIsNotTheNewest) {
  Save({1, 2});
  fs::copy(store_.PathOf(1), store_.PathOf(9));
  EXPECT_EQ(store_.Best().value().damaged.size(), 1);
  Save({3});
  EXPECT_THAT(Steps(), ElementsAre(9, 3, 2));

  const NewestCheckpoint newest = store_.LoadNewest().value();
  EXPECT_EQ(newest.path, store_.PathOf(3));
  ASSERT_EQ(newest.set_aside.size(), 1);
  EXPECT_THAT(newest.set_aside[0].cause,
              FailsWith(HasSubstr("its name must be step_000000001")));
  EXPECT_EQ(MarkOf(newest.set_aside[0].path), 1);
}

TEST_F(StoreTest, ATiedWeightLoadsUnderEitherName) {
  const at::Tensor tied = at::arange(6.0).view({2, 3});
  const TensorDict weights = {{"embed", tied}, {"head", tied}};
  ASSERT_OK(store_.Save({.parts = {{kModelPart, {.tensors = weights}}}}));
  const TensorDict saved =
      store_.LoadNewest().value().checkpoint.value().parts[kModelPart].tensors;
  for (const std::string name : {"embed", "head"}) {
    const at::Tensor target = at::zeros_like(tied);
    EXPECT_OK(AssignTensors({{name, saved.at(name)}},
                            {{"embed", target}, {"head", target}}));
    EXPECT_TRUE(target.equal(tied)) << name;
  }
}

TEST_F(StoreTest, IfNoneIsWholeItFailsEveryTime) {
  Save({1, 2});
  ChangeLastByte(ModelOf(1));
  fs::remove(ModelOf(2));
  for (int i = 0; i < 2; ++i) {
    const auto newest = store_.LoadNewest();
    EXPECT_TRUE(absl::IsDataLoss(newest.status()));
    EXPECT_THAT(newest, FailsWith(AllOf(HasSubstr("no checkpoint is whole"),
                                        HasSubstr(ModelOf(2).string()))));
    EXPECT_THAT(NamesIn(folder_),
                ElementsAre("step_000000001", "step_000000002"));
  }
}

TEST_F(StoreTest, AFolderWithOnlyDamagedOnesDoesNotLookNew) {
  fs::create_directories(folder_ / "damaged_step_000000002");
  EXPECT_THAT(store_.LoadNewest(), FailsWith(HasSubstr("set aside earlier")));
}

TEST_F(StoreTest, ANewerVersionIsNeitherSetAsideNorDeleted) {
  Save({1, 2});
  EditManifest(store_.PathOf(2), "\"version\": 1", "\"version\": 3");
  EXPECT_TRUE(absl::IsUnimplemented(store_.LoadNewest().status()));
  EXPECT_TRUE(absl::IsUnimplemented(store_.Best().status()));
  EXPECT_TRUE(absl::IsUnimplemented(SaveAndWait(store_, 2)));
  Save({3, 4, 5});
  EXPECT_THAT(Steps(), ElementsAre(5, 4, 2));
}

TEST_F(StoreTest, APassingErrorSetsNothingAside) {
  Save({1, 2});
  for (int n = 1;; ++n) {
    files_.FailOnceAt(n, EACCES);
    const absl::Status status = store_.LoadNewest().status();
    if (!files_.triggered()) break;
    EXPECT_TRUE(absl::IsPermissionDenied(status)) << n << ": " << status;
    EXPECT_THAT(NamesIn(folder_),
                ElementsAre("step_000000001", "step_000000002"));
  }
}

TEST_F(StoreTest, ADamagedOneTakesNoWholeOnesPlace) {
  Save({1, 2});
  fs::resize_file(ModelOf(2), 10);
  Save({3});
  EXPECT_THAT(Steps(), ElementsAre(3, 2, 1));
}

TEST_F(StoreTest, WhatIsInASavesWayIsSetAside) {
  WriteTestFile(ModelOf(1), "half");
  WriteTestFile(store_.PathOf(2), "a file");
  Save({1, 2});
  EXPECT_EQ(MarkOf(store_.PathOf(1)), 1);
  EXPECT_EQ(MarkOf(store_.PathOf(2)), 2);
  EXPECT_EQ(ReadTestFile(folder_ / "damaged_step_000000001/model.safetensors"),
            "half");
  EXPECT_EQ(ReadTestFile(folder_ / "damaged_step_000000002"), "a file");
}

// With steps 1 and 2 on disk, saves `step` under a fault at each operation in
// turn. A new process must then find only whole checkpoints, and get on.
void ExpectEveryFaultIsSurvived(
    int step, const std::function<void(FaultyFileSystem&, int)>& set_fault,
    const std::function<void(const fs::path&)>& check = nullptr) {
  constexpr int kNewMark = 77;
  for (int n = 1;; ++n) {
    SCOPED_TRACE(n);
    const fs::path folder = NewTestFolder();
    FaultyFileSystem files;
    CheckpointStore store(files, folder);
    ASSERT_OK(SaveAndWait(store, 1));
    ASSERT_OK(SaveAndWait(store, 2));
    set_fault(files, n);
    ASSERT_OK(store.Save(MarkedCheckpoint(step, kNewMark)));
    const absl::Status saved = store.Wait();
    ASSERT_EQ(saved.ok(), !files.triggered()) << saved;
    if (check) check(folder);

    FaultyFileSystem healthy;
    CheckpointStore next(healthy, folder);
    const std::vector<fs::path> paths = next.Newest().value();
    EXPECT_GE(paths.size(), 2);
    for (const fs::path& path : paths) {
      EXPECT_OK(VerifyCheckpoint(healthy, path));
    }
    const auto newest = next.LoadNewest();
    ASSERT_OK(newest);
    const int mark = MarkOf(newest->checkpoint.value());
    EXPECT_TRUE(mark == kNewMark || (mark == 2 && !saved.ok())) << mark;
    ASSERT_OK(SaveAndWait(next, 3));
    ASSERT_OK(SaveAndWait(next, 4));
    EXPECT_THAT(NamesIn(folder),
                ElementsAre("step_000000003", "step_000000004"));
    if (saved.ok()) {
      EXPECT_GT(n, 15);
      return;
    }
  }
}

// Step 2 replaces a checkpoint, and step 3 rotates one away.
class FaultTest : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Steps, FaultTest, ::testing::Values(2, 3));

TEST_P(FaultTest, PowerCut) {
  for (const Survives survives : kEveryPowerCut) {
    SCOPED_TRACE(static_cast<int>(survives));
    ExpectEveryFaultIsSurvived(GetParam(), [&](FaultyFileSystem& files, int n) {
      files.CutPowerAt(n, survives);
    });
  }
}

TEST_P(FaultTest, OneFailure) {
  ExpectEveryFaultIsSurvived(
      GetParam(), [](FaultyFileSystem& files, int n) { files.FailOnceAt(n); });
}

TEST_P(FaultTest, AFullDiskLeavesNoPartialFolder) {
  ExpectEveryFaultIsSurvived(
      GetParam(), [](FaultyFileSystem& files, int n) { files.FillDiskAt(n); },
      [](const fs::path& folder) { EXPECT_EQ(NamesIn(folder).size(), 2); });
}

}  // namespace
}  // namespace sconce
