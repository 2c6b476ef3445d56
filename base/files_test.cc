#include "sconce/base/files.h"

#include "sconce/base/testing.h"

namespace sconce {
namespace {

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

}  // namespace
}  // namespace sconce
