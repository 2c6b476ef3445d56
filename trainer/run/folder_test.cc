#include "sconce/trainer/run/folder.h"

#include <filesystem>

#include "sconce/base/testing/faulty_file_system.h"
#include "sconce/base/testing/helpers.h"

namespace sconce::internal {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(RunFolderTest, RefusesAFolderWithAnyNameThatARunWrites) {
  for (const char* name :
       {"train.log", "lr_find.csv", "profile.txt", "trace.json",
        "model_step_7.safetensors", "report.html.partial"}) {
    const fs::path folder = NewTestFolder();
    WriteTestFile(folder / name, "mine");
    EXPECT_THAT(RunFolder::Reopen(LocalFileSystem(), folder),
                FailsWith(HasSubstr(name)));
    EXPECT_THAT(*LocalFileSystem().List(folder), ElementsAre(name));
  }
}

TEST(RunFolderTest, FollowsNoLinkThatLeadsNowhere) {
  for (const char* name : {"lock", "metrics.jsonl"}) {
    const fs::path folder = NewTestFolder();
    fs::create_symlink("target", folder / name);
    EXPECT_THAT(RunFolder::Start(LocalFileSystem(), folder),
                FailsWith(HasSubstr(name)));
    EXPECT_FALSE(fs::exists(folder / "target"));
  }
}

TEST(RunFolderTest, LeavesAUsersOtherFilesAsTheyAre) {
  const fs::path folder = NewTestFolder();
  WriteTestFile(folder / "lock", "mine");
  WriteTestFile(folder / "format_version.partial", "mine");
  ASSERT_OK(RunFolder::Start(LocalFileSystem(), folder));
  EXPECT_EQ(ReadTestFile(folder / "lock"), "mine");
  EXPECT_EQ(ReadTestFile(folder / "format_version.partial"), "mine");
  EXPECT_THAT(*LocalFileSystem().List(folder),
              ElementsAre("format_version", "format_version.partial", "lock"));
}

TEST(RunFolderTest, FindsAFileSystemThatCannotRenameFolders) {
  int refusals = 0;
  for (int n = 1;; ++n) {
    const fs::path folder = NewTestFolder();
    FaultyFileSystem files;
    files.FailOnceAt(n, ENOSYS);
    const absl::Status status = RunFolder::Start(files, folder).status();
    if (!files.triggered()) break;
    if (testing::Value(status, FailsWith(HasSubstr("rename a folder")))) {
      ++refusals;
      EXPECT_THAT(*LocalFileSystem().List(folder), ElementsAre("lock"));
    }
  }
  EXPECT_EQ(refusals, 1);
}

TEST(RunFolderTest, OutputsSpareARunsFilesHoweverTheyAreReached) {
  const fs::path root = NewTestFolder();
  ASSERT_OK(RunFolder::Start(LocalFileSystem(), root / "a"));
  ASSERT_OK(RunFolder::Start(LocalFileSystem(), root / "a/b"));
  fs::create_directories(root / "elsewhere");
  fs::create_directory_symlink(root / "elsewhere", root / "a/checkpoints");
  fs::create_directory_symlink(root / "a", root / "link");
  for (const char* name : {"a/model.safetensors", "link/model.safetensors",
                           "a/checkpoints/best/model.safetensors"}) {
    EXPECT_THAT(CheckSparesRunFiles(root / name),
                FailsWith(HasSubstr("belongs to the run")));
  }
  EXPECT_OK(CheckSparesRunFiles(root / "a/exported.safetensors"));

  EXPECT_OK(CheckSparesOtherRuns(root / "link/checkpoints/best", root / "a"));
  EXPECT_OK(CheckSparesOtherRuns(root / "a/b/checkpoints/best", root / "a/b"));
  EXPECT_OK(CheckSparesOtherRuns(root / "best", root / "a"));
  EXPECT_THAT(CheckSparesOtherRuns(root / "a/checkpoints/best", root / "a/b"),
              FailsWith(HasSubstr("another run's folder")));
}

}  // namespace
}  // namespace sconce::internal
