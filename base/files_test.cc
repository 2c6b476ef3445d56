#include "sconce/base/files.h"

#include "sconce/base/testing/helpers.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(FilesTest, AFailedWriteLeavesTheOldFileAndNothingElse) {
  FileSystem& files = LocalFileSystem();
  const auto folder = NewTestFolder() / "a" / "b";
  ASSERT_OK(MakeFolders(files, folder));
  ASSERT_OK(WriteFileAtomically(files, folder / "f", "old"));
  EXPECT_THAT(WriteFileAtomically(files, folder / "f",
                                  [](WritableFile& file) {
                                    file.Append("ne").IgnoreError();
                                    return absl::UnknownError("full");
                                  }),
              FailsWith("full"));
  EXPECT_EQ(*ReadFile(files, folder / "f", 3), "old");
  EXPECT_THAT(*files.List(folder), ElementsAre("f"));
}

TEST(FilesTest, ErrorsNameThePathAndTheCause) {
  FileSystem& files = LocalFileSystem();
  const auto folder = NewTestFolder();
  WriteTestFile(folder / "f", "four");
  EXPECT_THAT(ReadFile(files, folder / "f", 3),
              FailsWith(HasSubstr("f: has 4 bytes")));
  EXPECT_TRUE(absl::IsNotFound(ReadFile(files, folder / "g", 3).status()));
  EXPECT_THAT(ReadFile(files, folder, 3),
              FailsWith(HasSubstr("not a regular file")));
  EXPECT_THAT(MakeFolders(files, folder / "f" / "g"),
              FailsWith(HasSubstr("f: is a file")));
}

TEST(FilesTest, AReadPastTheEndFails) {
  const auto path = NewTestFolder() / "f";
  WriteTestFile(path, "abc");
  std::string bytes(3, ' ');
  EXPECT_THAT((*LocalFileSystem().OpenForReading(path))->ReadAt(1, bytes),
              FailsWith(HasSubstr("truncated")));
}

TEST(FilesTest, AReplacedFileKeepsItsModeAndIsNeverMorePublic) {
  const auto folder = NewTestFolder();
  WriteTestFile(folder / "f", "old");
  fs::permissions(folder / "f", fs::perms::owner_read);
  ASSERT_OK(WriteFileAtomically(
      LocalFileSystem(), folder / "f", [&](WritableFile& file) {
        for (const auto& entry : fs::directory_iterator(folder)) {
          EXPECT_EQ(entry.status().permissions() & ~fs::perms::owner_all,
                    fs::perms::none);
        }
        return file.Append("new");
      }));
  EXPECT_EQ(fs::status(folder / "f").permissions(), fs::perms::owner_read);
}

TEST(FilesTest, WritingSparesTheFilesBesideIt) {
  const auto folder = NewTestFolder();
  WriteTestFile(folder / "f.partial", "mine");
  ASSERT_OK(WriteFileAtomically(LocalFileSystem(), folder / "f", "new"));
  EXPECT_EQ(ReadTestFile(folder / "f.partial"), "mine");
  EXPECT_OK(WriteFileAtomically(LocalFileSystem(),
                                folder / std::string(255, 'x'), "new"));
}

TEST(FilesTest, NoLinkIsWrittenThrough) {
  FileSystem& files = LocalFileSystem();
  for (const bool hard : {false, true}) {
    const auto folder = NewTestFolder();
    WriteTestFile(folder / "other", "mine");
    for (const char* name : {"a", "b", "c", ".c.sconce-partial"}) {
      hard ? fs::create_hard_link(folder / "other", folder / name)
           : fs::create_symlink("other", folder / name);
    }
    ASSERT_OK((*files.Create(folder / "a"))->Append("new"));
    ASSERT_OK((*files.OpenForAppending(folder / "b"))->Append("+new"));
    ASSERT_OK(WriteFileAtomically(files, folder / "c", "new"));
    EXPECT_EQ(ReadTestFile(folder / "a"), "new");
    EXPECT_EQ(ReadTestFile(folder / "b"), "mine+new");
    EXPECT_EQ(ReadTestFile(folder / "c"), "new");
    EXPECT_EQ(ReadTestFile(folder / "other"), "mine");
  }
}

}  // namespace
}  // namespace sconce
