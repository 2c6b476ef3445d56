#include "sconce/base/testing/faulty_file_system.h"

#include <filesystem>
#include <thread>

#include "sconce/base/files.h"
#include "sconce/base/testing/helpers.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class FaultyFileSystemTest : public ::testing::Test {
 protected:
  std::vector<std::string> Names(const fs::path& below = "") {
    return LocalFileSystem().List(root_ / below).value();
  }

  // Syncs nothing but the first bytes of "log".
  void ChangeThings() {
    WriteTestFile(root_ / "old" / "a", "a");
    WriteTestFile(root_ / "log", "1");
    const auto log = files_.OpenForAppending(root_ / "log").value();
    ASSERT_OK(log->Append("2"));
    ASSERT_OK(log->Sync());
    ASSERT_OK(log->Append("3"));
    ASSERT_OK(files_.Create(root_ / "new").value()->Append("new"));
    ASSERT_OK(files_.Rename(root_ / "old", root_ / "trash"));
    ASSERT_OK(files_.Remove(root_ / "trash"));
    WriteTestFile(root_ / "other", "written past it");
  }

  FaultyFileSystem files_;
  const fs::path root_ = NewTestFolder();
};

TEST_F(FaultyFileSystemTest, FailsTheNthOperationOnceOrFromThenOn) {
  files_.FailOnceAt(2, EACCES);
  EXPECT_OK(files_.KindOf(root_));
  EXPECT_FALSE(files_.triggered());
  EXPECT_TRUE(absl::IsPermissionDenied(files_.MakeFolder(root_ / "a")));
  EXPECT_TRUE(files_.triggered());
  EXPECT_OK(files_.MakeFolder(root_ / "a"));
  EXPECT_EQ(files_.operations(), 3);

  files_.FailFrom(1);
  EXPECT_THAT(files_.List(root_), FailsWith(HasSubstr(root_.string())));
  EXPECT_FALSE(files_.List(root_).ok());
  files_.Heal();
  EXPECT_OK(files_.List(root_));
}

TEST_F(FaultyFileSystemTest, AFullDiskTakesHalfAWriteAndStillRemoves) {
  const auto file = files_.Create(root_ / "a").value();
  files_.FillDiskAt(1);
  EXPECT_TRUE(absl::IsResourceExhausted(file->Append("abcd")));
  EXPECT_TRUE(absl::IsResourceExhausted(file->Append("efgh")));
  EXPECT_EQ(ReadFile(files_, root_ / "a", 10).value(), "ab");
  EXPECT_OK(files_.Remove(root_ / "a"));
}

TEST_F(FaultyFileSystemTest, APowerCutUndoesAllThatWasNotSynced) {
  ChangeThings();
  files_.CutPowerNow();
  EXPECT_THAT(Names(), ElementsAre("log", "old", "other"));
  EXPECT_EQ(ReadTestFile(root_ / "log"), "12");
  EXPECT_EQ(ReadTestFile(root_ / "old" / "a"), "a");
  EXPECT_FALSE(files_.KindOf(root_).ok());
}

TEST_F(FaultyFileSystemTest, RemovalsMaySurviveTheRenameBeforeThem) {
  ChangeThings();
  files_.CutPowerNow(Survives::kRemovals);
  EXPECT_THAT(Names("old"), ElementsAre());
}

TEST_F(FaultyFileSystemTest, FolderChangesMaySurviveWithoutContents) {
  ChangeThings();
  files_.CutPowerNow(Survives::kFolderChanges);
  EXPECT_THAT(Names(), ElementsAre("log", "new", "other"));
  EXPECT_EQ(ReadTestFile(root_ / "log"), "12");
  EXPECT_EQ(ReadTestFile(root_ / "new"), "");
}

TEST_F(FaultyFileSystemTest, AKillLosesNothing) {
  ChangeThings();
  files_.CutPowerNow(Survives::kEverything);
  EXPECT_EQ(ReadTestFile(root_ / "log"), "123");
  EXPECT_EQ(ReadTestFile(root_ / "new"), "new");
}

TEST_F(FaultyFileSystemTest, SyncingAFolderCoversOnlyItsOwnEntries) {
  ASSERT_OK(files_.MakeFolder(root_ / "a"));
  ASSERT_OK(files_.Create(root_ / "a" / "file").value()->Sync());
  ASSERT_OK(files_.Rename(root_ / "a", root_ / "b"));
  ASSERT_OK(files_.SyncFolder(root_));
  files_.CutPowerNow();
  EXPECT_THAT(Names(), ElementsAre("b"));
  EXPECT_THAT(Names("b"), ElementsAre());
}

TEST_F(FaultyFileSystemTest, AnInterruptedRemovalIsHalfDone) {
  WriteTestFile(root_ / "a" / "1", "");
  WriteTestFile(root_ / "a" / "2", "");
  files_.FailOnceAt(1);
  EXPECT_FALSE(files_.Remove(root_ / "a").ok());
  EXPECT_THAT(Names("a"), ElementsAre("2"));
}

TEST_F(FaultyFileSystemTest, AnAtomicWriteSurvivesEveryCut) {
  for (const Survives survives : kEveryPowerCut) {
    for (int n = 1;; ++n) {
      const fs::path path = NewTestFolder() / "a";
      WriteTestFile(path, "old");
      files_.CutPowerAt(n, survives);
      if (WriteFileAtomically(files_, path, "new").ok()) {
        files_.CutPowerNow(survives);
        EXPECT_EQ(ReadTestFile(path), "new");
        break;
      }
      EXPECT_THAT(ReadTestFile(path), ::testing::AnyOf("old", "new"));
    }
  }
}

TEST_F(FaultyFileSystemTest, HoldsTheChosenWriterUntilReleased) {
  files_.Hold("slow.txt");
  std::thread writer(
      [&] { EXPECT_OK(WriteFileAtomically(files_, root_ / "slow.txt", "x")); });
  files_.WaitUntilHeld();
  EXPECT_OK(WriteFileAtomically(files_, root_ / "quick", "y"));
  EXPECT_FALSE(fs::exists(root_ / "slow.txt"));
  files_.Release();
  writer.join();
  EXPECT_EQ(ReadTestFile(root_ / "slow.txt"), "x");
}

}  // namespace
}  // namespace sconce
