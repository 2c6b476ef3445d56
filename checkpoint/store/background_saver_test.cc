// The background saver, as a store's user meets it.

#include <atomic>
#include <filesystem>
#include <stdexcept>
#include <thread>

#include "sconce/base/testing/faulty_file_system.h"
#include "sconce/checkpoint/store.h"
#include "sconce/checkpoint/testing/checkpoints.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

void TakeAStep(Checkpoint& live) {
  ++live.step;
  for (auto& [part, content] : live.parts) {
    for (const auto& [name, tensor] : content.tensors) tensor.add_(1);
  }
}

class BackgroundSaverTest : public ::testing::Test {
 protected:
  FaultyFileSystem files_;
  const fs::path folder_ = NewTestFolder();
  CheckpointStore store_{files_, folder_, {.top_k = -1}};
  Checkpoint live_ = MarkedCheckpoint(1, 1);
};

TEST_F(BackgroundSaverTest, AHeldWriterStillWritesTheEarlierValues) {
  files_.Hold();
  ASSERT_OK(store_.Save(live_));
  files_.WaitUntilHeld();
  TakeAStep(live_);
  EXPECT_OK(store_.status());
  EXPECT_THAT(store_.Newest().value(), IsEmpty());
  files_.Release();
  ASSERT_OK(store_.Wait());
  EXPECT_EQ(MarkOf(store_.PathOf(1)), 1);
}

TEST_F(BackgroundSaverTest, ReservingTouchesNoFileAndDisturbsNoSave) {
  const Checkpoint larger = {
      .parts = {{kModelPart, {.tensors = {{"w", at::zeros({1 << 21})}}}}}};
  ASSERT_OK(store_.Reserve(live_));
  EXPECT_EQ(files_.operations(), 0);
  files_.Hold();
  ASSERT_OK(store_.Save(live_));
  files_.WaitUntilHeld();
  EXPECT_OK(store_.Reserve(larger));
  files_.Release();
  ASSERT_OK(store_.Wait());
  EXPECT_EQ(MarkOf(store_.PathOf(1)), 1);

  live_.parts[kModelPart].tensors.Set("hole", {});
  EXPECT_THAT(store_.Reserve(live_), FailsWith(HasSubstr("hole")));
}

TEST_F(BackgroundSaverTest, ASaveWaitsForTheOneBeforeIt) {
  files_.Hold();
  ASSERT_OK(store_.Save(live_));
  TakeAStep(live_);
  std::atomic<bool> released = false;
  const std::jthread releaser([&] {
    files_.WaitUntilHeld();
    released = true;
    files_.Release();
  });
  ASSERT_OK(store_.Save(live_));
  EXPECT_TRUE(released);
  EXPECT_EQ(MarkOf(store_.PathOf(1)), 1);
}

TEST_F(BackgroundSaverTest, EachOfManySavesHasItsOwnStepsValues) {
  for (int i = 0; i < 30; ++i) {
    ASSERT_OK(store_.Save(live_));
    TakeAStep(live_);
    ASSERT_OK(store_.status());
    ASSERT_OK(store_.Best());
  }
  ASSERT_OK(store_.Wait());
  for (int step = 1; step <= 30; ++step) {
    EXPECT_EQ(MarkOf(store_.PathOf(step)), step);
  }
}

TEST_F(BackgroundSaverTest, AnErrorStaysUntilWaitReturnsIt) {
  files_.FillDiskAt(1);
  ASSERT_OK(store_.Save(live_));
  while (store_.status().ok()) std::this_thread::yield();
  EXPECT_THAT(store_.status(), FailsWith(HasSubstr("No space left")));
  EXPECT_THAT(store_.Wait(), FailsWith(HasSubstr("No space left")));
  files_.Heal();
  ASSERT_OK(store_.Save(live_));
  EXPECT_OK(store_.Wait());
}

TEST_F(BackgroundSaverTest, TheNextCallReturnsAnErrorThatNobodyAskedFor) {
  files_.FillDiskAt(1);
  ASSERT_OK(store_.Save(live_));
  EXPECT_TRUE(absl::IsResourceExhausted(store_.Save(live_)));
  ASSERT_OK(store_.Save(live_));
  EXPECT_TRUE(absl::IsResourceExhausted(store_.SaveAs(live_).status()));
  ASSERT_OK(store_.Save(live_));
  EXPECT_TRUE(absl::IsResourceExhausted(store_.LoadNewest().status()));
}

TEST_F(BackgroundSaverTest, TheDestructorFinishesASaveOrLogsItsError) {
  ASSERT_OK(CheckpointStore(files_, folder_).Save(live_));
  EXPECT_EQ(MarkOf(store_.PathOf(1)), 1);
  files_.FillDiskAt(1);
  ::testing::internal::CaptureStderr();
  EXPECT_OK(CheckpointStore(files_, folder_).Save(live_));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              HasSubstr("No space left"));
}

TEST_F(BackgroundSaverTest, TheHookRunsInTheBackgroundBeforePublishing) {
  std::thread::id hook_thread = std::this_thread::get_id();
  const auto hook = [&] {
    hook_thread = std::this_thread::get_id();
    EXPECT_FALSE(fs::exists(store_.PathOf(1)));
    return absl::OkStatus();
  };
  ASSERT_OK(store_.Save(live_, {.before_publish = hook}));
  ASSERT_OK(store_.Wait());
  EXPECT_NE(hook_thread, std::this_thread::get_id());
  EXPECT_THAT(NamesIn(folder_), ElementsAre("step_000000001"));
}

TEST_F(BackgroundSaverTest, AHookThatFailsOrThrowsStopsTheSave) {
  ASSERT_OK(store_.Save(live_, {[] { return absl::UnknownError("no log"); }}));
  EXPECT_THAT(store_.Wait(), FailsWith("no log"));
  const auto thrower = []() -> absl::Status { throw std::runtime_error("ow"); };
  ASSERT_OK(store_.SaveAs(live_, "named", {}, {thrower}));
  EXPECT_THAT(store_.Wait(), FailsWith("ow"));
  EXPECT_THAT(NamesIn(folder_), IsEmpty());
}

}  // namespace
}  // namespace sconce
